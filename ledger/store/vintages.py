"""The rows behind `records.vintage_counts`: what it stores, and the contents that it counts."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import Connection, delete, exists, insert, select

from scoretrail.ledger.store.database import row_mac
from scoretrail.ledger.store.engines import as_bytes
from scoretrail.ledger.store.tables import records, vintage_counts

_C, _FIRST, _LATER = records.c, records.alias().c, records.alias().c
_CONTENT = _C.uid, as_bytes(_C.commitment), as_bytes(_C.salt), as_bytes(_C.content)


class Current(NamedTuple):
    first_batch: int
    """The number of the batch that registered the record."""
    uid: str
    commitment: bytes
    salt: bytes
    content: bytes


def stored(db: Connection, portfolio_id: str | None) -> dict[str, str | None]:
    """By portfolio. None unless this installation wrote it."""
    query = select(vintage_counts)
    if portfolio_id is not None:
        query = query.filter_by(portfolio_id=portfolio_id)
    return {
        owner: body if voucher == _voucher(db, owner, body) else None
        for owner, body, voucher in db.execute(query)
    }


def keep(db: Connection, portfolio_id: str, body: str) -> None:
    db.execute(delete(vintage_counts).filter_by(portfolio_id=portfolio_id))
    row = portfolio_id, body, _voucher(db, portfolio_id, body)
    db.execute(insert(vintage_counts).values(row))


def clear(db: Connection) -> None:
    db.execute(delete(vintage_counts))


def registered_in(db: Connection, batch: int) -> Iterator[Current]:
    """The first versions of a batch's records, but for the erased."""
    query = select(_C.batch, *_CONTENT).where(_C.batch == batch, _C.erasure.is_(None))
    return map(Current._make, db.execute(query).all())


def amended_in(db: Connection, batch: int, *, before: bool) -> Iterator[Current]:
    """The versions that an amendment holds, or those that it replaced, but for the erased."""
    version = _LATER.version - 1 if before else _LATER.version
    query = select(_FIRST.batch, *_CONTENT).where(
        *(_LATER.batch == batch, _C.uid == _LATER.uid, _C.version == version),
        *(_FIRST.uid == _LATER.uid, _FIRST.version == 1, _C.erasure.is_(None)),
    )
    return map(Current._make, db.execute(query).all())


def current_at(db: Connection, uids: Collection[str], batch: int) -> Iterator[Current]:
    """The version that each of these records had after a batch, if it is not erased."""
    later = _LATER.uid == _C.uid, _LATER.version > _C.version, _LATER.batch <= batch
    query = select(_FIRST.batch, *_CONTENT).where(
        *(_C.uid.in_(uids), _C.batch <= batch, _C.erasure.is_(None), ~exists().where(*later)),
        *(_FIRST.uid == _C.uid, _FIRST.version == 1),
    )
    return map(Current._make, db.execute(query).all())


def _voucher(db: Connection, portfolio_id: str, body: str) -> str:
    return row_mac(db, f"vintage counts {portfolio_id} {body}")
