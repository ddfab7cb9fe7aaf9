"""Finding stored manifests. Each is hashed against its ID as it is read."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice, starmap
from typing import NamedTuple, TypeVar, cast

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Row,
    Select,
    bindparam,
    func,
    literal,
    select,
)

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.kinds import StoredManifest, kinds_of
from scoretrail.ledger.formats.manifests import Manifest
from scoretrail.ledger.formats.stored import Entry, M
from scoretrail.ledger.store.engines import as_bytes
from scoretrail.ledger.store.tables import manifests

T = TypeVar("T")

STORED = select(*(as_bytes(c) if c.name == "body" else c for c in manifests.c))
"""Its rows have the fields of a `StoredManifest`."""
# Schemas and reviews are read for most requests. The key is the whole row, so an edit is a miss.
_parse = lru_cache(maxsize=512)(StoredManifest.parse)
# Each decision runs these, and building a statement takes longer than running it.
_LAST_UNDER = (
    select(manifests.c.number, manifests.c.id)
    .filter_by(kind=bindparam("kind"), parent_id=bindparam("parent"))
    .order_by(manifests.c.number.desc())
    .limit(1)
)
# The sum keeps SQLite to the index of times, in which few entries are that late.
_LATEST = select(func.max(manifests.c.time)).where(
    manifests.c.time >= bindparam("since"), manifests.c.number + 0 > bindparam("after")
)


def stored(
    db: Connection,
    *conditions: ColumnElement[bool],
    limit: int | None = None,
    offset: int = 0,
    reverse: bool = False,
) -> list[StoredManifest]:
    order = manifests.c.number.desc() if reverse else manifests.c.number.asc()
    query = STORED.where(*conditions).order_by(order)
    return _rows(db, query.limit(limit).offset(offset))


def _rows(db: Connection, query: Executable, **values: object) -> list[StoredManifest]:
    with db.execute(query, values) as result:  # Some pages read every row.
        return list(starmap(StoredManifest, result.cursor.fetchall()))


def in_pages(items: Iterable[T], size: int = 5000) -> Iterator[list[T]]:
    """Lists of up to `size` items. Any database takes the default as parameters."""
    rest = iter(items)
    while page := list(islice(rest, size)):
        yield page


def with_ids(db: Connection, ids: Iterable[str]) -> list[StoredManifest]:
    return [row for page in in_pages(ids) for row in stored(db, manifests.c.id.in_(page))]


def readable(db: Connection, ids: Iterable[str]) -> dict[str, Entry[Manifest]]:
    """Those of these entries that the store has, and has not altered."""
    found = {}
    for row in with_ids(db, ids):
        with suppress(IntegrityFailure):
            found[row.id] = _parse(row)
    return found


def find(
    db: Connection,
    cls: type[M] | tuple[type[M], ...],
    *,
    portfolio_id: str | None = None,
    parent_id: str | None = None,
    among: Collection[str] | None = None,
    limit: int | None = None,
    offset: int = 0,
    reverse: bool = False,
) -> list[Entry[M]]:
    """Entries of a class and its subclasses, oldest first. `among` are portfolios' IDs."""
    if portfolio_id and (parent_id, among, limit, offset, reverse) == (None, None, None, 0, False):
        return _parsed(_rows(db, _having(cls, "portfolio_id"), value=portfolio_id), cls)
    conditions = [_is(cls)]
    if portfolio_id is not None:
        conditions.append(manifests.c.portfolio_id == portfolio_id)
    if among is not None:
        conditions.append(manifests.c.portfolio_id.in_(among))
    if parent_id is not None:
        conditions.append(manifests.c.parent_id == parent_id)
    rows = stored(db, *conditions, limit=limit, offset=offset, reverse=reverse)
    return _parsed(rows, cls)


def listed(
    db: Connection, cls: type[M], portfolio_id: str, after: int = 0
) -> list[Row[int, str, str]]:
    """The number, ID and kind of each entry past a number, oldest first, without its body."""
    query = select(manifests.c.number, manifests.c.id, manifests.c.kind).order_by("number")
    own = _is(cls), manifests.c.portfolio_id == portfolio_id, manifests.c.number > after
    return list(db.execute(query.where(*own)))


def newest_number(
    db: Connection, cls: type[Manifest] | tuple[type[Manifest], ...], portfolio_id: str
) -> int | None:
    number: int | None = db.scalar(_newest(cls), {"portfolio": portfolio_id})
    return number


@cache
def _newest(cls: type[Manifest] | tuple[type[Manifest], ...]) -> Select[int]:
    own = manifests.c.portfolio_id == bindparam("portfolio")
    return select(func.max(manifests.c.number)).where(_is(cls), own)


@cache
def _having(cls: type[Manifest] | tuple[type[Manifest], ...], column: str) -> Executable:
    """Most requests run it several times, and building a statement takes longer than that."""
    own = manifests.c[column] == bindparam("value")
    return STORED.where(_is(cls), own).order_by(manifests.c.number)


def newest(db: Connection, cls: type[M], limit: int, offset: int = 0, **own: str) -> list[Entry[M]]:
    """Newest first, of a `portfolio_id` or a `parent_id`. Each kind is one look into an index."""
    numbers: list[int] = []
    for kind in kinds_of(cls):
        query = select(manifests.c.number).filter_by(kind=kind, **own)
        numbers += db.scalars(query.order_by(manifests.c.number.desc()).limit(offset + limit))
    rows = stored(db, manifests.c.number.in_(sorted(numbers, reverse=True)[offset:][:limit]))
    return _parsed(reversed(rows), cls)


def last_under(db: Connection, kinds: Iterable[str], parent_id: str) -> Row[int, str] | None:
    """The number and ID of the newest entry under a parent."""
    found = (db.execute(_LAST_UNDER, {"kind": k, "parent": parent_id}).first() for k in kinds)
    return max(filter(None, found), default=None)


def next_of_parent(db: Connection, cls: type[M], entry: Entry[M]) -> str | None:
    """The ID of the entry that follows this one under the same parent."""
    own = _is(cls), manifests.c.parent_id == entry.manifest.parent_id
    query = select(manifests.c.id).where(*own, manifests.c.number > entry.number)
    id: str | None = db.scalar(query.order_by(manifests.c.number).limit(1))
    return id


def first_dated(db: Connection, time: float) -> int | None:
    """The lowest number of an entry whose block is dated from `time` on."""
    # The sum keeps the database to the index of times.
    query = select(func.min(manifests.c.number + 0)).where(manifests.c.time >= int(time))
    number: int | None = db.scalar(query)
    return number


def last_before(db: Connection, cls: type[M], portfolio_id: str, number: int) -> Entry[M] | None:
    own = _is(cls), manifests.c.portfolio_id == portfolio_id, manifests.c.number < number
    found = db.scalar(select(func.max(manifests.c.number)).where(*own))
    return None if found is None else linked(db, cls, found)


def exists(db: Connection, id: str) -> bool:
    return db.scalar(select(manifests.c.number).where(manifests.c.id == id)) is not None


def linked(db: Connection, cls: type[M], link: str | int) -> Entry[M]:
    """The entry that another row names by its ID or number, and that must therefore exist."""
    query = _having(cls, "number" if isinstance(link, int) else "id")
    for entry in _parsed(_rows(db, query, value=link), cls):
        return entry
    message = f"A stored row refers to this {cls.__name__.lower()}, which the database lacks."
    raise IntegrityFailure.of("manifest-missing", link, message)


class Linked(NamedTuple):
    """For following the links from an entry that is trusted. Each link is the hash of the next."""

    db: Connection

    def require(self, id: str, cls: type[M]) -> Entry[M]:
        return linked(self.db, cls, id)

    def lookup(self, id: str, cls: type[M]) -> M:
        return self.require(id, cls).manifest


def latest_time(db: Connection, after: int = 0, since: int = 0) -> int | None:
    """The latest time, from `since` on, of an entry with a higher number than `after`."""
    time: int | None = db.scalar(_LATEST, {"since": since, "after": after})
    return time


def get(db: Connection, cls: type[M], typed: str) -> Entry[M]:
    """The entry whose ID a user typed."""
    matches = starting(db, manifests.c.id, typed, _is(cls))
    return linked(db, cls, ids.only(matches, typed, cls.__name__.lower()))


def starting(
    db: Connection, column: ColumnElement[str], typed: str, *conditions: ColumnElement[bool]
) -> set[str]:
    """Up to two IDs of a column that start as typed: enough to tell whether one is meant."""
    query = select(column).where(starts_as(column, typed), *conditions)
    return set(db.scalars(query.distinct().limit(2)))


def starts_as(column: ColumnElement[str], typed: str) -> ColumnElement[bool]:
    """Written as a range of IDs, for which the database can use its index."""
    digits = ids.prefix(typed)
    return column.between(digits, digits.ljust(64, "f"))


def _parsed(rows: Iterable[StoredManifest], cls: type[M] | tuple[type[M], ...]) -> list[Entry[M]]:
    """A kind may have a second class, for what an earlier release stored under it."""
    return [cast(Entry[M], each) for each in map(_parse, rows) if isinstance(each.manifest, cls)]


@cache
def _is(cls: type[Manifest] | tuple[type[Manifest], ...]) -> ColumnElement[bool]:
    """A list of plain values would be spelled out again each time that a statement runs."""
    return manifests.c.kind.in_([literal(kind) for kind in kinds_of(cls)])
