"""Where a recent period starts among a portfolio's decisions."""

import datetime
from collections.abc import Sequence

from sqlalchemy import Connection

from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.moments import EPOCH, SKEW_SECONDS
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import decisions, entries, outbox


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


def first_of_last(home: Home, approvals: Sequence[Entry[Review]], count: int) -> int:
    """Where a model's `count` newest decisions start. `approvals` are its own, oldest first."""
    if not approvals:
        return 1
    portfolio_id, model_id = approvals[0].manifest.portfolio_id, approvals[0].manifest.model_id
    with home.database.reading() as db:
        first = _first_after(db, portfolio_id, approvals[0].number)
        return decisions.nth_newest(db, portfolio_id, model_id, first, count) or first


def _first_after(db: Connection, portfolio_id: str, entry_number: int) -> int:
    before = entries.last_before(db, DecisionBatch, portfolio_id, entry_number)
    return before.manifest.numbers.stop if before else 1
