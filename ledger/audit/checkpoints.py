"""Making a checkpoint, and the headers that link it to an earlier one."""

from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.formats.checkpoint import Checkpoint, Successor
from scoretrail.ledger.formats.membership import Rotation
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries

MAX_HEADERS = 1000


def checkpoint(home: Home) -> Checkpoint:
    """Of the chain once everything that was acknowledged is on it."""
    anchor(home)
    history = home.history()
    with home.database.reading() as db:
        rotations = [entry.manifest for entry in entries.find(db, Rotation) if entry.anchor]
        key = home.key_of(home.relay.address(db))
    successors = tuple(Successor(key=each.key, endorsement=each.endorsement) for each in rotations)
    return Checkpoint.make(home.registry, successors, history.tip, key)


def headers(home: Home, first: int, last: int) -> list[bytes]:
    """Up to MAX_HEADERS of them."""
    last = min(last, first + MAX_HEADERS - 1, home.chain.head()[0])
    return [block.header for block in home.chain.blocks(first, last, ())]
