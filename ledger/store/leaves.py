"""The stored transparency log. It also says which blocks hold the entries that a check needs."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.kinds import CORE_KINDS
from scoretrail.ledger.formats.transparency import (
    RECENT,
    Consistency,
    Leaf,
    ProvedLeaf,
    Tail,
    hexes,
)
from scoretrail.ledger.store.database import row_mac
from scoretrail.ledger.store.entries import in_pages
from scoretrail.ledger.store.seals import STREAMED
from scoretrail.ledger.store.tables import leaves, log_state, mentions
from scoretrail.ledger.store.writes import insert_many
from scoretrail.ledger.verify.transparency import Appended, LogState, portfolio_of

Named = Mapping[int, Sequence[bytes]]
"""By a leaf's position, the IDs of the records or decisions that its entry names."""
NEWEST = 20
"""How many of the newest leaves one query reads."""
_UNDONE, _C = "undone", leaves.c


def altered(fault: str) -> IntegrityFailure:
    message = f"The stored transparency log {fault}. `scoretrail chain reindex` builds it again."
    return IntegrityFailure.of("log-altered", "log", message)


def state(db: Connection) -> LogState:
    """The empty one, unless this installation wrote another."""
    for body, mac in db.execute(select(log_state).limit(1)):
        with suppress(ValueError):
            if mac == row_mac(db, f"log {body}"):
                return LogState.model_validate_json(body)
    return LogState()


def keep_state(db: Connection, new: LogState) -> None:
    body = new.model_dump_json()
    db.execute(delete(log_state))
    db.execute(insert(log_state).values(body=body, voucher=row_mac(db, f"log {body}")))


def append(db: Connection, new: Sequence[Appended], named: Named) -> None:
    for page in in_pages(new):
        first, last = page[0].leaf.position, page[-1].leaf.position
        db.execute(delete(leaves).where(_C.position.between(first, last)))
        insert_many(db, leaves, list(map(_row, page)))
    for pairs in in_pages(sorted((key, position) for position, key in mentions_of(named))):
        insert_many(db, mentions, pairs)


def mentions_of(named: Named) -> list[tuple[int, int]]:
    """As `every_mention` gives them."""
    found: list[tuple[int, int]] = []
    for position, ids in sorted(named.items()):
        found += zip(repeat(position), sorted(dict.fromkeys(map(_key, ids))))
    return found


def clear(db: Connection, *, keep_undone: bool) -> None:
    db.execute(delete(leaves).where(_C.kind != _UNDONE) if keep_undone else delete(leaves))
    db.execute(delete(mentions))
    keep_state(db, LogState())


def holds(db: Connection, new: Sequence[Appended]) -> bool:
    """Whether these neighbouring leaves are stored as `append` stores them."""
    if not new:
        return True
    query = select(leaves).where(_C.position.between(new[0].leaf.position, new[-1].leaf.position))
    # An undone leaf keeps the portfolio and the first number of its event, which nothing reads.
    stored = [
        (*row[:3], "", row.block, *row[5:]) if row.kind == _UNDONE else tuple(row)
        for row in db.execute(query.order_by(_C.position))
    ]
    return stored == list(map(_row, new))


def has_strays(db: Connection, size: int) -> bool:
    outside = ~_C.position.between(0, size - 1), _C.kind != _UNDONE
    return db.scalar(select(_C.position).where(*outside).limit(1)) is not None


def every_mention(db: Connection) -> Generator[tuple[int, int]]:
    """Each position of a leaf with each of its keys, in order. Undone leaves are left out."""
    gone = select(_C.position).where(_C.kind == _UNDONE)
    pair = mentions.c.position, mentions.c.key
    query = select(*pair).where(mentions.c.position.not_in(gone)).order_by(*pair)
    is_sqlite = db.dialect.name == "sqlite"  # Its driver's own rows come twice as fast.
    with db.execute(query, execution_options={} if is_sqlite else STREAMED) as rows:
        pairs: Any = rows.cursor if is_sqlite else map(tuple, rows)
        yield from pairs


def cut(db: Connection, size: int) -> None:
    """Drop what lies past the state, apart from undone leaves: the chain no longer shows those."""
    if db.scalar(select(_C.position).where(_C.position >= size).limit(1)) is not None:
        db.execute(delete(leaves).where(_C.position >= size, _C.kind != _UNDONE))
        db.execute(delete(mentions).where(mentions.c.position >= size))


def newest_first(db: Connection, size: int) -> Iterator[tuple[Leaf, str, str]]:
    """The leaves that are not undone, with their kinds and portfolios."""
    query = select(leaves).where(_C.kind != _UNDONE).order_by(_C.position.desc()).limit(NEWEST)
    while page := db.execute(query.where(_C.position < size)).all():
        yield from ((_leaf(row), row.kind, row.portfolio_id) for row in page)
        size = page[-1].position


def mark_undone(db: Connection, start: int) -> None:
    db.execute(update(leaves).where(_C.position >= start).values(kind=_UNDONE))


def undone(db: Connection, start: int = 0) -> list[Leaf]:
    return _where(db, _C.kind == _UNDONE, _C.position + 0 >= start)


def core(db: Connection) -> list[Leaf]:
    return _where(db, _C.kind.in_(CORE_KINDS))


def of_kinds(
    db: Connection, kinds: Collection[str], portfolio_id: str | None, blocks: tuple[int, int]
) -> list[Leaf]:
    """The leaves of these kinds from one block to another, in one portfolio or in all."""
    own = [] if portfolio_id is None else [_C.portfolio_id == portfolio_id]
    return _where(db, _C.kind.in_(kinds), *own, _C.first.between(*blocks))


def of_manifests(db: Connection, ids: Iterable[str]) -> list[Leaf]:
    pages = in_pages(ids)
    return [x for page in pages for x in _where(db, _C.manifest_id.in_(page), _C.kind != _UNDONE)]


def naming(db: Connection, ids: Iterable[str]) -> list[Leaf]:
    """The entries that list these records or decisions, or override them. A few more may come."""
    found = []
    for keys in in_pages(_key(bytes.fromhex(id)) for id in ids):
        positions = select(mentions.c.position).where(mentions.c.key.in_(keys))
        found += _where(db, _C.position.in_(positions), _C.kind != _UNDONE)
    return found


def deciding(db: Connection, portfolio_id: str, first: int, last: int) -> list[Leaf]:
    """The batches that hold these numbers, and the last one if none does."""
    own = _C.kind == "decision-batch", _C.portfolio_id == portfolio_id
    start = db.scalar(select(func.max(_C.first)).where(*own, _C.first <= first)) or 0
    return _where(db, *own, _C.first.between(start, last))


def last_deciding(db: Connection, portfolio_id: str, size: int) -> str | None:
    """The ID of a portfolio's last decision batch among the first `size` leaves."""
    own = _C.kind == "decision-batch", _C.portfolio_id == portfolio_id, _C.position + 0 < size
    id: str | None = db.scalar(
        select(_C.manifest_id).where(*own).order_by(_C.first.desc()).limit(1)
    )
    return id


def following(db: Connection, position: int) -> list[tuple[str, str]]:
    """The ID and kind of each entry from a position on."""
    query = select(_C.manifest_id, _C.kind).where(_C.position >= position, _C.kind != _UNDONE)
    return [(id, kind) for id, kind in db.execute(query)]


def proved(db: Connection, chosen: Sequence[Leaf], size: int) -> list[ProvedLeaf]:
    spans = [merkle.inclusion_spans(leaf.position, size) for leaf in chosen]
    nodes = _nodes(db, {span for path in spans for span in path})
    return [
        ProvedLeaf(**dict(leaf), path=hexes([nodes[span] for span in path]))
        for leaf, path in zip(chosen, spans, strict=True)
    ]


def consistency(db: Connection, old: int, new: int) -> Consistency:
    spans = merkle.consistency_spans(old, new)
    nodes = _nodes(db, [(0, old), *spans])
    return Consistency(size=old, root=nodes[0, old].hex(), proof=hexes([nodes[s] for s in spans]))


def tail(db: Connection, current: LogState) -> Tail:
    start = max(0, current.size - RECENT)
    older = merkle.full_subtrees((0, start))
    recent = [(n, n + 1) for n in range(start, current.size)]
    nodes = _nodes(db, [*older, *recent])
    peaks, newest = (hexes([nodes[span] for span in spans]) for spans in (older, recent))
    found = Tail(start=start, peaks=peaks, leaves=newest)
    if found.tree().peaks != current.tree().peaks:
        raise altered("does not give its own root")
    return found


def _nodes(db: Connection, spans: Collection[merkle.Span]) -> dict[merkle.Span, bytes]:
    parts = {span: merkle.full_subtrees(span) for span in spans}
    ends, stored = {end - 1 for each in parts.values() for _, end in each}, dict[int, object]()
    for page in in_pages(ends):
        query = select(_C.position, _C.nodes).where(_C.position.in_(page))
        stored |= {row.position: row.nodes for row in db.execute(query)}

    def full(start: int, end: int) -> bytes:
        height, nodes = (end - start).bit_length() - 1, stored.get(end - 1)
        if not isinstance(nodes, bytes) or len(nodes) < 32 * (height + 1):
            raise altered(f"lacks its leaf {end - 1:,}")
        return nodes[32 * height :][:32]

    return {span: merkle.joined([full(*part) for part in each]) for span, each in parts.items()}


def _key(id: bytes) -> int:
    return int.from_bytes(id[:6])


def _where(db: Connection, *conditions: ColumnElement[bool]) -> list[Leaf]:
    return list(map(_leaf, db.execute(select(leaves).where(*conditions))))


def _leaf(row: Row[Any]) -> Leaf:
    try:
        plain = {name: getattr(row, name) for name in Leaf.model_fields}
        return Leaf.model_validate(plain | {"block_hash": row.block_hash.hex()})
    except (ValueError, AttributeError):
        raise altered("has a leaf that cannot be read") from None


def _row(appended: Appended) -> tuple[object, ...]:
    leaf, event, nodes = appended
    about: tuple[object, ...] = _UNDONE, "", leaf.block
    if event:
        about = event.kind, portfolio_of(event), event.arguments.get("first", leaf.block)
    place = leaf.block, bytes.fromhex(leaf.block_hash), leaf.general, leaf.records
    return leaf.position, leaf.manifest_id, *about, *place, b"".join(nodes)
