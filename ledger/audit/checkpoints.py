"""Making a checkpoint, and the proofs that it extends earlier ones."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from scoretrail.ledger.audit import witnesses
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.checkpoint import Checkpoint, Successor
from scoretrail.ledger.formats.membership import Rotation
from scoretrail.ledger.formats.transparency import Link
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries, leaves
from scoretrail.ledger.transparency.following import follow

MAX_HEADERS = 1000


def checkpoint(home: Home, among: Collection[str] | None = None) -> Checkpoint:
    """Of the chain once everything that was acknowledged is on it.

    It is sent to the witnesses whose keys are `among`, by default to all.
    """
    anchor(home)
    state, note = witnesses.publish(home, among)
    assert state.head
    with home.database.reading() as db:
        rotations = [entry.manifest for entry in entries.find(db, Rotation) if entry.anchor]
        key, tail = home.key_of(home.relay.address(db)), leaves.tail(db, state)
    successors = tuple(Successor(key=each.key, endorsement=each.endorsement) for each in rotations)
    return Checkpoint.make(home.registry, successors, state.head, note, tail, key)


def ask_witnesses(home: Home) -> None:
    """Before a server is audited by keys, so that the cosignatures cover what it has just done."""
    with suppress(Unavailable, IntegrityFailure):  # The audit says what is wrong.
        if witnesses.listing(home):
            checkpoint(home)


class HomeLender(NamedTuple):
    """A home, as a source of checkpoints and of the proofs between them."""

    home: Home

    def checkpoint(self) -> Checkpoint:
        return checkpoint(self.home)

    def consistency(self, sizes: Iterable[int]) -> Link:
        size, root = follow(self.home).tree_head
        with self.home.database.reading() as db:
            earlier = [leaves.consistency(db, old, size) for old in sorted({*sizes}) if old < size]
        return Link(size=size, root=root.hex(), earlier=tuple(earlier))

    def headers(self, first: int, last: int) -> list[bytes]:
        last = min(last, first + MAX_HEADERS - 1, self.home.chain.head()[0])
        return [block.header for block in self.home.chain.blocks(first, last, ())]
