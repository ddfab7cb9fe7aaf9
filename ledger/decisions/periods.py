"""Where a period starts and ends among a portfolio's decisions."""

import datetime
from bisect import bisect_left
from collections.abc import Set
from contextlib import suppress

from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.moments import EPOCH, SKEW_SECONDS
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import decisions, entries, outbox, setbacks


def first_number(home: Home, portfolio_id: str, since: datetime.datetime) -> int:
    """A number below which every decision is dated before `since`.

    It is found from the blocks' dates, since an audit fails a decision that is dated after them.
    """
    if since <= EPOCH:
        return 1
    with home.database.reading() as db:
        dated = entries.first_dated(db, since.timestamp() - SKEW_SECONDS)
        number = min([dated or outbox.next_number(db), *outbox.pending(db)])
        return _first_after(db, portfolio_id, number)


def last_number(db: Connection, portfolio_id: str, until: datetime.datetime) -> int:
    """A number above which every decision is dated after `until`."""

    def is_later(number: int) -> bool:
        """Not one that is damaged or missing, which must not hide those before it."""
        for row in decisions.numbered(db, portfolio_id, number, 1):
            with suppress(IntegrityFailure):
                return row.parse()[0].time > until and bool(decisions.ids_vouched(db, [row.id]))
        return False

    last = decisions.issued(db).get(portfolio_id, 0)
    if not is_later(last):
        return last
    start = setbacks.last_to(db, portfolio_id, until) or 1
    return bisect_left(range(last + 1), True, start, key=is_later) - 1


def first_of_last(home: Home, portfolio_id: str, model_ids: Set[str], count: int) -> int:
    """Where the `count` newest decisions of these models start."""
    with home.database.reading() as db:
        first = first_by(db, portfolio_id, model_ids)
        return decisions.nth_newest(db, portfolio_id, model_ids, first, count) or first


def first_by(db: Connection, portfolio_id: str, model_ids: Set[str]) -> int:
    """A number below which no decision was made under an approval that names any of them."""
    for review in entries.find(db, Review, portfolio_id=portfolio_id):
        if review.manifest.approved and not model_ids.isdisjoint(review.manifest.links):
            return _first_after(db, portfolio_id, review.number)
    return decisions.issued(db).get(portfolio_id, 0) + 1


def _first_after(db: Connection, portfolio_id: str, entry_number: int) -> int:
    before = entries.last_before(db, DecisionBatch, portfolio_id, entry_number)
    return before.manifest.numbers.stop if before else 1
