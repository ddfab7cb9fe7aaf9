"""The stored versions of records. The slices of related tables are stored among them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, exists, func, select, update

from scoretrail.ledger.formats.manifests import Amendment, Batch
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.store.engines import as_bytes
from scoretrail.ledger.store.entries import starting
from scoretrail.ledger.store.tables import manifests, outbox, records
from scoretrail.ledger.store.writes import insert_many

_COLUMNS = (
    records.c.position,
    records.c.uid,
    records.c.version,
    as_bytes(records.c.commitment),
    as_bytes(records.c.salt),
    as_bytes(records.c.content),
    records.c.erasure,
)
# Decisions run this, and building a statement takes longer than running it.
_ERASURES = select(records.c.uid, records.c.erasure).where(records.c.uid.in_(bindparam("uids")))
_OF_UIDS = (
    select(records.c.batch, *_COLUMNS)
    .where(records.c.uid.in_(bindparam("uids")))
    .order_by(records.c.uid, records.c.version)
)
_as_record = partial(tuple.__new__, StoredRecord)
_OF_LOANS = manifests.c.kind.in_((Batch.kind, Amendment.kind))
"""The other batches hold slices of related tables."""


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


class Newest(NamedTuple):
    """Of a UID's last version."""

    version: int
    salt: bytes | None
    erasure: int | None


def in_batch(db: Connection, batch: int) -> list[StoredRecord]:
    query = select(*_COLUMNS).where(records.c.batch == batch).order_by(records.c.position)
    with db.execute(query) as result:  # Straight from the driver: an audit reads every row.
        return list(map(_as_record, result.cursor.fetchall()))


def of_uids(db: Connection, uids: Collection[str]) -> dict[str, list[Placed]]:
    """The versions of each UID that has any, oldest first."""
    found = defaultdict(list)
    with db.execute(_OF_UIDS, {"uids": list(uids)}) as result:
        for batch, *row in result.cursor.fetchall():
            record = StoredRecord._make(row)
            found[record.uid].append(Placed(batch, record))
    return dict(found)


def newest(db: Connection, uids: Collection[str]) -> dict[str, Newest]:
    """It reads the index of the earlier versions, and not their content."""
    last = select(records.c.uid, func.max(records.c.version).label("version"))
    own = last.where(records.c.uid.in_(uids)).group_by(records.c.uid).subquery()
    query = select(records.c.uid, records.c.version, as_bytes(records.c.salt), records.c.erasure)
    query = query.join(own, (own.c.uid == records.c.uid) & (own.c.version == records.c.version))
    with db.execute(query) as result:
        return {uid: Newest(*row) for uid, *row in result.cursor.fetchall()}


def erased_or_not(db: Connection, uids: Collection[str]) -> dict[str, bool]:
    """For each UID that has a record, whether it is erased."""
    rows = db.execute(_ERASURES, {"uids": list(uids)}) if uids else ()
    return {uid: erasure is not None for uid, erasure in rows}


def standing_in_batch(db: Connection, batch: int) -> list[str]:
    """The UIDs of its records that are not erased."""
    own = records.c.batch == batch, records.c.erasure.is_(None)
    return list(db.scalars(select(records.c.uid).where(*own)))


def current_of_batch(db: Connection, batch: int, *, amended: bool) -> dict[str, bytes]:
    """The newest content of each record that the batch holds, unless it is erased."""
    within = _among(batch) if amended else records.c.batch == batch  # Four times as fast.
    query = select(records.c.uid, as_bytes(records.c.content)).where(within)
    newest = {row[0]: row[1] for row in db.execute(query.order_by(records.c.version))}
    return {uid: content for uid, content in newest.items() if content}


def uids_starting(db: Connection, typed: str) -> set[str]:
    of_table = exists().where(manifests.c.number == records.c.batch, ~_OF_LOANS)
    return starting(db, records.c.uid, typed, ~of_table)


def batch_numbers(db: Connection) -> set[int]:
    return set(db.scalars(select(records.c.batch).distinct()))


def uids_in_batch(db: Connection, batch: int, limit: int, offset: int) -> list[str]:
    query = select(records.c.uid).where(records.c.batch == batch, records.c.position >= offset)
    return list(db.scalars(query.order_by(records.c.position).limit(limit)))


def count_pending(db: Connection, portfolio_id: str) -> int:
    # Written as a join, this would go through every manifest of the portfolio.
    owner = select(manifests.c.portfolio_id).where(manifests.c.number == outbox.c.number, _OF_LOANS)
    batches = select(outbox.c.number).where(owner.scalar_subquery() == portfolio_id)
    return db.scalar(select(func.count()).where(records.c.batch.in_(batches))) or 0


def erased_uids(db: Connection, portfolio_id: str) -> set[str]:
    erased = _within(portfolio_id), records.c.erasure.is_not(None)
    return set(db.scalars(select(records.c.uid).where(*erased)))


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
        (batch, position, uid, version, commitment, salt, content and content.decode(), erasure)
        for position, uid, version, commitment, salt, content, erasure in rows
    ]
    insert_many(db, records, values)


def destroy(db: Connection, uids: Collection[str], erasure: int) -> None:
    emptied = {"salt": None, "content": None, "erasure": erasure}
    standing = records.c.uid.in_(uids), records.c.erasure.is_(None)
    db.execute(update(records).where(*standing).values(emptied))


def _among(batch: int) -> ColumnElement[bool]:
    own = records.alias()
    return records.c.uid.in_(select(own.c.uid).where(own.c.batch == batch))


def _within(portfolio_id: str) -> ColumnElement[bool]:
    batches = select(manifests.c.number).where(manifests.c.portfolio_id == portfolio_id, _OF_LOANS)
    return records.c.batch.in_(batches)
