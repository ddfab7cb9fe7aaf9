"""The decisions that are dated before the one that precedes them, since a clock went back.

Between two of them the dates rise with the numbers, so a moment can be found by bisection.
"""

import datetime
from collections.abc import Iterator

import orjson
from sqlalchemy import Connection, bindparam, delete, func, insert, select

from scoretrail.ledger.formats.moments import EPOCH
from scoretrail.ledger.store.engines import as_bytes
from scoretrail.ledger.store.seals import STREAMED
from scoretrail.ledger.store.tables import decision_rows, decision_setbacks

_C, _ROW = decision_setbacks.c, decision_rows.c
# Deciding runs this, and building a statement takes longer than running it.
_BODY = select(as_bytes(_ROW.body)).where(
    _ROW.portfolio_id == bindparam("portfolio"), _ROW.number == bindparam("number")
)


def note(db: Connection, portfolio_id: str, number: int, time: datetime.datetime) -> None:
    """For the first of the decisions that a transaction stores."""
    before = _time_in(db.scalar(_BODY, {"portfolio": portfolio_id, "number": number - 1}))
    if before is not None and _microseconds(time) < before:
        db.execute(insert(decision_setbacks).values((portfolio_id, number, _microseconds(time))))


def last_to(db: Connection, portfolio_id: str, time: datetime.datetime) -> int | None:
    """The number of the last that went back to this moment, or to an earlier one."""
    own = _C.portfolio_id == portfolio_id, _C.time <= _microseconds(time)
    number: int | None = db.scalar(select(func.max(_C.number)).where(*own))
    return number


def is_whole(db: Connection, portfolio_id: str | None) -> bool:
    query = select(decision_setbacks)
    if portfolio_id is not None:
        query = query.where(_C.portfolio_id == portfolio_id)
    return set(map(tuple, db.execute(query))) == set(_derived(db, portfolio_id))


def rebuild(db: Connection) -> None:
    db.execute(delete(decision_setbacks))
    for row in list(_derived(db, None)):
        db.execute(insert(decision_setbacks).values(row))


def _derived(db: Connection, portfolio_id: str | None) -> Iterator[tuple[str, int, int]]:
    query = select(_ROW.portfolio_id, _ROW.number, as_bytes(_ROW.body))
    if portfolio_id is not None:
        query = query.where(_ROW.portfolio_id == portfolio_id)
    last: dict[str, int] = {}
    rows = db.execute(query.order_by(_ROW.portfolio_id, _ROW.number), execution_options=STREAMED)
    for owner, number, body in rows:
        if (time := _time_in(body)) is not None:
            if time < last.get(owner, time):
                yield owner, number, time
            last[owner] = time


def _time_in(body: bytes | None) -> int | None:
    """None for a damaged decision, which is a finding of its own."""
    try:
        return _microseconds(datetime.datetime.fromisoformat(orjson.loads(body or b"")["time"]))
    except (ValueError, TypeError, KeyError):
        return None


def _microseconds(time: datetime.datetime) -> int:
    return (time - EPOCH) // datetime.timedelta(microseconds=1)
