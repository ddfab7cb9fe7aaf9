"""The items that the activity log holds."""

from collections.abc import Generator, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select, true

from scoretrail.ledger.activity import log, numbers
from scoretrail.ledger.activity.items import ACTIONS, Item, merged
from scoretrail.ledger.activity.selection import END, STREAMED, STRIDE, Selection, Subject
from scoretrail.ledger.formats.moments import EPOCH
from scoretrail.ledger.store.tables import activity

_C = activity.c


def items(db: Connection, selection: Selection) -> Generator[Item]:
    """Newest first."""
    earlier, subject = activity.alias(), selection.subject
    # A row whose time is no time is in no period, and so counts as deleted.
    # `coalesce` keeps the database to the index of numbers.
    dated = func.coalesce(earlier.c.time, 0).between(0, (END - EPOCH) // log.MICROSECOND)
    before = select(earlier.c.number).where(earlier.c.number < _C.number, dated)
    previous = before.order_by(earlier.c.number.desc()).limit(1)
    query = select(activity, func.coalesce(previous.scalar_subquery(), 0).label("previous"))
    query = query.where(*_conditions(selection)).order_by(_C.time.desc(), _C.number.desc())
    with db.execute(query.execution_options(**STREAMED)) as rows:
        found = (item for row in rows if _shows(row, subject) for item in _items(db, row))
        yield from found if subject else merged((_repeated_request(i), i) for i in found)


def _conditions(selection: Selection) -> Iterator[ColumnElement[bool]]:
    since, until = ((end - EPOCH) // log.MICROSECOND for end in (selection.since, selection.until))
    wanted: ColumnElement[bool] = true()  # With no filter, also an action that is none of ours.
    if selection.actions != ACTIONS:
        wanted &= _C.action.in_(selection.actions)
    if selection.portfolio_ids is not None:
        wanted &= _C.portfolio_id.in_(selection.portfolio_ids)
    yield _C.time.between(since, until)
    yield wanted | (_C.number % STRIDE == 0)
    if selection.users is not None:
        yield _C.by.in_(selection.users)
    if subject := selection.subject:
        lists = [subject.portfolio_id] if subject.decisions else []
        yield _C.subject.in_([*subject.ids, *lists])


def _shows(row: Row[*tuple[Any, ...]], subject: Subject | None) -> bool:
    if subject is None or row.numbers is None:
        return True
    spans = numbers.parse(str(row.numbers))
    return any(number in span for span in spans for number in subject.decisions)


def _items(db: Connection, row: Row[*tuple[Any, ...]]) -> Iterator[Item]:
    """SQLite lets an edited cell have any type."""
    time, listed = EPOCH + row.time * log.MICROSECOND, row.numbers is not None
    details = ["numbers " + str(row.numbers).replace(",", ", ")] if row.numbers else []
    if row.detail:
        details.append(str(row.detail))
    yield Item(
        time=time,
        user=str(row.by),
        action=str(row.action),
        portfolio_id=None if row.portfolio_id is None else str(row.portfolio_id),
        subject=None if listed or row.subject is None else str(row.subject),
        count=sum(map(len, numbers.parse(str(row.numbers)))) if listed else 1,
        detail=", ".join(details),
        genuine=row.voucher == log.mac(db, row._mapping),
    )
    if isinstance(row.number, int) and (lost := row.number - int(row.previous) - 1) > 0:
        detail = f"rows of the log before number {row.number} were deleted"
        yield Item(time=time, user=None, action="unknown", count=lost, detail=detail, genuine=False)


def _repeated_request(item: Item) -> object:
    """An audit from another machine asks for every batch and block."""
    if item.action == "read-evidence" and item.genuine and item.time:
        return item.user, item.portfolio_id, item.detail, item.time.timestamp() // 60
    return None
