"""The items that a portfolio's decisions give.

One item stands for what one user decided within a minute, up to `WINDOW` decisions. The database
does the counting, and the first and the last decision of each item are checked.
"""

import datetime
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, case, func, select

from scoretrail.ledger.activity.items import Item
from scoretrail.ledger.activity.selection import END, Selection
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.decisions import Decision, decision_id, open_decision
from scoretrail.ledger.formats.encoding import canonical
from scoretrail.ledger.formats.moments import EPOCH
from scoretrail.ledger.store.database import row_mac
from scoretrail.ledger.store.engines import as_bytes
from scoretrail.ledger.store.tables import decisions

WINDOW = 10_000
_C = decisions.c
_ROW = select(_C.id, _C.number, _C.voucher, as_bytes(_C.body).label("body"))


def items(db: Connection, selection: Selection, portfolio_id: str, issued: int) -> Generator[Item]:
    """Newest first. Decisions have no column of times, but their numbers rise with time."""
    every, time_of = range(issued + 1), partial(_time, db, portfolio_id)
    first = bisect_left(every, selection.since, 1, key=time_of) if selection.since > EPOCH else 1
    end = bisect_right(every, selection.until, 1, key=time_of) if selection.until < END else None
    for group in _groups(db, selection, portfolio_id, every[first:end]):
        yield _item(db, portfolio_id, *group)


def _groups(
    db: Connection, selection: Selection, portfolio_id: str, numbers: range
) -> Iterator[tuple[int, int, int]]:
    """The first number, the last number and the count of each."""
    if subject := selection.subject:
        own = subject.decisions if subject.portfolio_id == portfolio_id else []
        yield from ((n, n, 1) for n in sorted(own, reverse=True) if n in numbers)
        return
    # A body is canonical JSON, in which `by` comes first and `decision` second.
    find = func.instr if db.dialect.name == "sqlite" else func.strpos
    by = func.substr(_C.body, 1, find(_C.body, ',"decision":"')).label("by")
    minute = func.substr(_C.body, find(_C.body, '"time":"'), len('"time":"2026-03-31T17:00'))
    override = case((_C.overrides.is_not(None), _C.number)).label("override")
    query = select(func.min(_C.number), func.max(_C.number), func.count(), by, override)
    query = query.group_by(by, minute, override).order_by(func.max(_C.number).desc())
    users = {f'{{"by":{canonical(name).decode()},' for name in selection.users or ()}
    for start in reversed(range(numbers.start // WINDOW * WINDOW, numbers.stop, WINDOW)):
        window = max(start, numbers.start), min(start + WINDOW, numbers.stop) - 1
        rows = db.execute(query.where(_C.portfolio_id == portfolio_id, _C.number.between(*window)))
        for index, row in enumerate(rows.all()):
            action = "override" if row.override else "decide"
            # The first is given in any case, so that the merge learns how far back this has come.
            if not index or (action in selection.actions and (not users or row.by in users)):
                yield row[0], row[1], row[2]


def _item(db: Connection, portfolio_id: str, first: int, last: int, count: int) -> Item:
    rows = db.execute(_newest_first(portfolio_id, _C.number.in_([first, last]))).all()
    made = [_decision(row) for row in rows]
    genuine = all(
        each is not None
        and (each.portfolio_id, each.number) == (portfolio_id, row.number)
        and (row.id, row.voucher) == (decision_id(row.body), row_mac(db, str(row.id)))
        for row, each in zip(rows, made, strict=True)
    )
    newest = made[0]
    overrides = newest and newest.overrides
    detail = f"number {last}" if count == 1 else f"numbers {first}-{last}"
    return Item(
        time=newest.time if newest else _time(db, portfolio_id, last),
        user=newest.by if newest else None,
        action="override" if overrides else "decide",
        portfolio_id=portfolio_id,
        subject=str(rows[0].id) if count == 1 else None,
        count=count,
        detail=f"{detail}, in place of {overrides:.12}" if overrides else detail,
        genuine=genuine,
    )


def _time(db: Connection, portfolio_id: str, number: int) -> datetime.datetime:
    """The time of this decision, or else of the last one before it that can be read."""
    while row := db.execute(_newest_first(portfolio_id, _C.number <= number).limit(1)).first():
        if made := _decision(row):
            return made.time
        number = row.number - 1
    return EPOCH


def _newest_first(portfolio_id: str, condition: ColumnElement[bool]) -> Select[Any, Any, Any, Any]:
    return _ROW.where(_C.portfolio_id == portfolio_id, condition).order_by(_C.number.desc())


def _decision(row: Row[*tuple[Any, ...]]) -> Decision | None:
    try:
        return open_decision(row.id, row.body, None, None)[0]
    except IntegrityFailure:
        return None
