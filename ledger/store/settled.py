"""Calls in a node's newest blocks, kept so that a reorganisation cannot lose them."""

from collections.abc import Iterator, Sequence

from sqlalchemy import BigInteger, Connection, delete, insert, literal, select, update

from scoretrail.ledger.store.outbox import Call, voided
from scoretrail.ledger.store.tables import manifests, outbox, settled

DEPTH = 10_000
"""In blocks, before the one that was settled last."""

_CALL = [column.name for column in outbox.c if column.name != "refusal"]


def keep(db: Connection, call: Call, block: int, block_hash: bytes, *, succeeded: bool) -> None:
    """Copy a call from the outbox. One that was refused must never succeed, but took a nonce."""
    place = literal(block, BigInteger), literal(block_hash)
    row = select(*(outbox.c[name] for name in _CALL), *place).where(outbox.c.number == call.number)
    db.execute(delete(settled).where(settled.c.block < block - DEPTH))
    db.execute(insert(settled).from_select([*_CALL, "block", "block_hash"], row))
    if not succeeded:
        db.execute(update(settled).where(settled.c.number == call.number).values(voided(db, call)))


def blocks(db: Connection) -> Iterator[tuple[int, bytes]]:
    """The numbers and hashes, newest first. Callers seldom need more than one."""
    newest = select(settled.c.block, settled.c.block_hash).order_by(settled.c.block.desc()).limit(1)
    row = db.execute(newest).first()
    while row:
        yield row.block, row.block_hash
        row = db.execute(newest.where(settled.c.block < row.block)).first()


def reopen(db: Connection, undone: Sequence[tuple[int, bytes]]) -> None:
    """Put the calls of these blocks back into the outbox, with their nonces and signatures."""
    for block, block_hash in undone:
        within = settled.c.block == block, settled.c.block_hash == block_hash
        numbers = select(settled.c.number).where(*within)
        calls = select(*(settled.c[name] for name in _CALL)).where(*within)
        db.execute(delete(outbox).where(outbox.c.number.in_(numbers)))
        db.execute(insert(outbox).from_select(_CALL, calls))
        unanchored = update(manifests).values(block=None, time=None)
        db.execute(unanchored.where(manifests.c.number.in_(numbers)))
        db.execute(delete(settled).where(*within))
