"""Finding stored manifests. Each is hashed against its ID as it is read."""

from typing import cast

from sqlalchemy import ColumnElement, Connection, LargeBinary, func, select

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.manifests import KINDS
from scoretrail.ledger.formats.stored import Entry, M, StoredManifest
from scoretrail.ledger.store.tables import manifests


def stored(
    db: Connection, *conditions: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> list[StoredManifest]:
    columns = [c.cast(LargeBinary) if c.name == "body" else c for c in manifests.c]
    query = select(*columns).where(*conditions).order_by(manifests.c.number)
    return [StoredManifest(*row) for row in db.execute(query.limit(limit).offset(offset))]


def find(
    db: Connection,
    cls: type[M],
    *,
    portfolio_id: str | None = None,
    parent_id: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Entry[M]]:
    """Entries of a class and its subclasses, oldest first."""
    conditions = [_is(cls)]
    if portfolio_id is not None:
        conditions.append(manifests.c.portfolio_id == portfolio_id)
    if parent_id is not None:
        conditions.append(manifests.c.parent_id == parent_id)
    rows = stored(db, *conditions, limit=limit, offset=offset)
    return [cast(Entry[M], row.parse()) for row in rows]


def count(db: Connection, cls: type[M], portfolio_id: str) -> int:
    return (
        db.scalar(select(func.count()).where(_is(cls), manifests.c.portfolio_id == portfolio_id))
        or 0
    )


def exists(db: Connection, id: str) -> bool:
    return db.scalar(select(manifests.c.number).where(manifests.c.id == id)) is not None


def linked(db: Connection, cls: type[M], link: str | int) -> Entry[M]:
    """The entry that another row names by its ID or number, and that must therefore exist."""
    column = manifests.c.number if isinstance(link, int) else manifests.c.id
    for row in stored(db, _is(cls), column == link):
        return cast(Entry[M], row.parse())
    message = f"A stored row refers to this {cls.__name__.lower()}, which the database lacks."
    raise IntegrityFailure([Finding(code="manifest-missing", subject=str(link), message=message)])


def get(db: Connection, cls: type[M], typed: str) -> Entry[M]:
    """The entry whose ID a user typed."""
    matches = starting(db, manifests.c.id, typed, _is(cls))
    return linked(db, cls, ids.only(matches, typed, cls.__name__.lower()))


def starting(
    db: Connection, column: ColumnElement[str], typed: str, *conditions: ColumnElement[bool]
) -> set[str]:
    """Up to two IDs of a column that start as typed: enough to tell whether one is meant."""
    digits = ids.prefix(typed)
    query = select(column).where(column.between(digits, digits.ljust(64, "f")), *conditions)
    return set(db.scalars(query.distinct().limit(2)))


def _is(cls: type[M]) -> ColumnElement[bool]:
    return manifests.c.kind.in_([kind for kind, other in KINDS.items() if issubclass(other, cls)])
