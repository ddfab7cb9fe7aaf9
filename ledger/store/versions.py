"""The stored versions of records."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, func, insert, select, update

from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.store.engines import as_bytes
from scoretrail.ledger.store.entries import starting
from scoretrail.ledger.store.tables import manifests, outbox, records

_COLUMNS = (
    records.c.position,
    records.c.uid,
    records.c.version,
    as_bytes(records.c.commitment),
    as_bytes(records.c.salt),
    as_bytes(records.c.content),
    records.c.erasure,
)


class Place(NamedTuple):
    """Where a version stands, without its content."""

    batch: int
    position: int
    uid: str
    version: int
    erased: bool


class Placed(NamedTuple):
    batch: int
    record: StoredRecord

    @property
    def place(self) -> Place:
        return Place(self.batch, *self.record[:3], self.record.erasure is not None)


class Counts(NamedTuple):
    records: int
    amendments: int
    erased: int


def in_batch(db: Connection, batch: int) -> list[StoredRecord]:
    query = select(*_COLUMNS).where(records.c.batch == batch).order_by(records.c.position)
    return list(map(StoredRecord._make, db.execute(query).all()))


def of_uids(db: Connection, uids: Collection[str]) -> dict[str, list[Placed]]:
    """The versions of each UID that has any, oldest first."""
    query = select(records.c.batch, *_COLUMNS).where(records.c.uid.in_(uids))
    found = defaultdict(list)
    for batch, *row in db.execute(query.order_by(records.c.uid, records.c.version)):
        record = StoredRecord._make(row)
        found[record.uid].append(Placed(batch, record))
    return dict(found)


def uids_starting(db: Connection, typed: str) -> set[str]:
    return starting(db, records.c.uid, typed)


def batch_numbers(db: Connection) -> set[int]:
    return set(db.scalars(select(records.c.batch).distinct()))


def count(db: Connection, portfolio_id: str) -> Counts:
    first = records.c.version == 1
    query = select(
        func.count().filter(first, records.c.erasure.is_(None)),
        func.count().filter(~first),
        func.count().filter(first, records.c.erasure.is_not(None)),
    )
    return Counts(*db.execute(query.where(_within(portfolio_id))).one())


def count_pending(db: Connection, portfolio_id: str) -> int:
    waiting = records.c.batch.in_(select(outbox.c.number))
    return db.scalar(select(func.count()).where(waiting, _within(portfolio_id))) or 0


def outdated(db: Connection, portfolio_id: str, uid: str | None = None) -> list[Place]:
    """The versions that have been amended or erased."""
    later, erased = records.alias(), records.c.erasure.is_not(None)
    amended = exists().where(later.c.uid == records.c.uid, later.c.version > records.c.version)
    query = select(records.c.batch, *_COLUMNS[:3], erased).where(
        _within(portfolio_id), erased | amended
    )
    if uid is not None:
        query = query.where(records.c.uid == uid)
    return [Place(*row) for row in db.execute(query.order_by(records.c.batch, records.c.position))]


def add(db: Connection, batch: int, rows: Sequence[StoredRecord]) -> None:
    values = [
        row._asdict() | {"batch": batch, "content": row.content and row.content.decode()}
        for row in rows
    ]
    db.execute(insert(records), values)


def destroy(db: Connection, uids: Collection[str], erasure: int) -> None:
    emptied = {"salt": None, "content": None, "erasure": erasure}
    db.execute(update(records).where(records.c.uid.in_(uids)).values(emptied))


def _within(portfolio_id: str) -> ColumnElement[bool]:
    batches = select(manifests.c.number).where(manifests.c.portfolio_id == portfolio_id)
    return records.c.batch.in_(batches)
