"""The seal: a keyed sum over the rows of each table that nothing else could confirm.

A write adds the MACs of the rows that it stores, and subtracts those of the rows that it replaces.
It never adds up a whole table. So it costs the same at any size, and a sum that someone else's
edit has made wrong stays wrong. One voucher covers all the sums, so that no table can be put back
to an earlier state without all the others.

A table is sealed unless it is listed here. A migration that changes a sealed table's rows or
columns must bring its sum along.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import orjson
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from scoretrail.ledger.store.tables import decisions, metadata, seal

ALTERED = "table-altered"
Mac = Callable[[str], str]
_UNSEALED = {
    *("manifests", "records", "decisions", "decision_counts"),  # The chain confirms these.
    *("applications", "application_scopes", "leaves", "log_state", "mentions"),  # Derived.
    *("referrals", "tallies", "decision_setbacks", "vintage_counts"),  # Derived.
    "sessions",  # Each has a voucher, so an edit can only sign someone out.
    "seal",
}
TABLES = {name: table for name, table in metadata.tables.items() if name not in _UNSEALED}
RETRY_KEYS = decisions.name
"""Of a decision, the chain confirms everything but the key by which a retry finds it."""
NAMES = (*sorted(TABLES), RETRY_KEYS)

STREAMED = {"yield_per": 1000}
"""For a read of a whole table."""

_MODULUS = 2**256
# Deciding runs these, and building a statement takes longer than running it.
_READ = select(seal.c.body, seal.c.voucher).where(seal.c.number == 1)
_HOLD = _READ.with_for_update()
_WRITE = update(seal).values(body=bindparam("sums"), voucher=bindparam("mac"))


def total(mac: Mac, name: str, rows: Iterable[Sequence[object]]) -> int:
    return sum(int(mac(f"sealed {name} {tuple(row)!a}"), 16) for row in rows) % _MODULUS


def carry(db: Connection, mac: Mac, changes: Mapping[str, int]) -> None:
    """Add a transaction's changes. A seal that was altered stays as it is, for an audit to find."""
    if (sums := _sums(db.execute(_HOLD).first(), mac)) is not None:
        sums |= {name: (sums.get(name, 0) + more) % _MODULUS for name, more in changes.items()}
        db.execute(_WRITE, dict(zip(("sums", "mac"), _cells(mac, sums), strict=True)))


def stored(db: Connection, mac: Mac) -> dict[str, int] | None:
    """None unless this installation wrote it."""
    return _sums(db.execute(_READ).first(), mac)


def observed(db: Connection, mac: Mac, name: str) -> int:
    """The sum over the table as it is now."""
    if name == RETRY_KEYS:
        query = select(decisions.c.id, decisions.c.retry_key)
        rows = db.execute(
            query.where(decisions.c.retry_key.is_not(None)), execution_options=STREAMED
        )
    else:
        rows = db.execute(select(TABLES[name]), execution_options=STREAMED)
    return total(mac, name, rows)


def begin(db: Connection, mac: Mac) -> None:
    """For a database that has never had a seal."""
    if db.execute(_READ).first() is None:
        renew(db, mac, NAMES)


def renew(db: Connection, mac: Mac, names: Collection[str]) -> None:
    """Take these tables as they are now. Call it before the transaction writes to them."""
    sums = (stored(db, mac) or {}) | {name: observed(db, mac, name) for name in names}
    db.execute(delete(seal))
    db.execute(insert(seal).values((1, *_cells(mac, sums))))


def _cells(mac: Mac, sums: Mapping[str, int]) -> tuple[str, str]:
    body = orjson.dumps({str(name): f"{value:x}" for name, value in sums.items()}).decode()
    return body, mac(f"seal {body}")


def _sums(row: Sequence[str] | None, mac: Mac) -> dict[str, int] | None:
    if row is None or row[1] != mac(f"seal {row[0]}"):
        return None
    return {name: int(value, 16) for name, value in orjson.loads(row[0]).items()}
