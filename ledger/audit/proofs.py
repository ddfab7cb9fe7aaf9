"""The proofs that bundles and receipts share: a decision in its batch, and an event in the log."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from eth_hash.auto import keccak
from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput, IntegrityFailure, Unavailable
from scoretrail.ledger.formats import ethereum, merkle
from scoretrail.ledger.formats.bundle import Anchoring, Cosigned, Place, ProvedEvent
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.decisions import DecisionBatch, StoredDecision, leaf_hash
from scoretrail.ledger.formats.manifests import NOTHING, Manifest
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.formats.transparency import hexes
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import cosignatures, decisions, entries, leaves
from scoretrail.ledger.verify.history import Event


@contextmanager
def fitting(id: str) -> Iterator[None]:
    """Around the packing of rows that may have been edited in any way."""
    try:
        yield
    except BadInput:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        message = "The stored rows do not fit together. `scoretrail audit` says how."
        raise IntegrityFailure.of("batch-altered", id, message) from error


def in_batch(db: Connection, row: StoredDecision) -> tuple[Entry[DecisionBatch], tuple[str, ...]]:
    """A decision's batch, and its path to that batch's root."""
    if row.batch is None:
        raise Unavailable("The decision is not yet on chain. Try again.")
    batch = entries.linked(db, DecisionBatch, row.batch)
    first, size = batch.manifest.first, batch.manifest.size
    ids = decisions.ids_numbered(db, row.portfolio_id, first, size)
    nodes = [leaf_hash(ids.get(number, NOTHING)) for number in batch.manifest.numbers]
    return batch, hexes(merkle.inclusion_path(nodes, row.number - first))


def anchoring_of(
    home: Home, db: Connection, signed: Checkpoint, wanted: Collection[Entry[Manifest] | Event]
) -> tuple[Anchoring, dict[str, ProvedEvent]]:
    """With the proof of each entry's event, by its ID."""
    size = signed.log_head.size if signed.log_head else 0
    found = leaves.of_manifests(db, (entry.id for entry in wanted))
    proved = leaves.proved(db, [leaf for leaf in found if leaf.position < size], size)
    by_id = {leaf.manifest_id: leaf for leaf in proved}
    numbers = sorted({leaf.block for leaf in proved})
    read = home.chain.numbered(numbers, home.registry.markers)
    blocks, events = dict(zip(numbers, read, strict=True)), {}
    for entry in wanted:
        if entry.anchor is None or (leaf := by_id.get(entry.id)) is None:
            kind = entry.kind if isinstance(entry, Event) else entry.manifest.kind
            raise Unavailable(f"A {kind} is not yet on chain. Try again.")
        _, transactions, receipts = blocks[leaf.block]
        index = [keccak(each).hex() for each in transactions or ()].index(entry.anchor.transaction)
        events[entry.id] = ProvedEvent(
            block=leaf.block,
            index=index,
            receipt_proof=hexes(ethereum.receipt_proof(receipts or (), index)),
            leaf=Place(**leaf.model_dump(include=set(Place.model_fields))),
        )
    notes = cosignatures.first_covering(db, max(leaf.position for leaf in proved) + 1)
    links = ((n, leaves.consistency(db, n.head.size, size)) for n in notes if n.head.size <= size)
    return Anchoring(
        checkpoint=signed,
        headers=hexes([block.header for block in blocks.values()]),
        setbacks=[each for each in leaves.state(db).times.setbacks if each.block <= numbers[-1]],
        cosigned=[Cosigned(note=str(note), proof=link.proof) for note, link in links],
    ), events
