"""Where a recent period starts among a portfolio's decisions, found without reading them."""

import datetime
from collections.abc import Collection

from sqlalchemy import Connection

from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.moments import EPOCH, SKEW_SECONDS
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import decisions, entries, outbox
from scoretrail.ledger.store.decision_batches import batched


def first_number(
    home: Home,
    portfolio_id: str,
    since: datetime.datetime,
    review_ids: Collection[str],
    last: int | None = None,
) -> int:
    """No earlier decision is dated from `since` on, or is among the `last` of these approvals."""
    with home.database.reading() as db:
        first = 1 if since <= EPOCH else _first_dated(db, portfolio_id, since)
        if last is None:
            return first
        found = (b for id in review_ids for b in entries.newest(db, DecisionBatch, 1, parent_id=id))
        end = max((each.manifest.first + each.manifest.size - 1 for each in found), default=0)
        if end == batched(db, portfolio_id):  # Those that are in no batch yet may be its own.
            end = decisions.issued(db).get(portfolio_id, 0)
        return max(first, end - last + 1)


def _first_dated(db: Connection, portfolio_id: str, since: datetime.datetime) -> int:
    """An audit holds that no decision is dated later than its block, or than one before that."""
    dated = entries.first_dated(db, since.timestamp() - SKEW_SECONDS)
    number = min([dated or outbox.next_number(db), *outbox.pending(db)])
    before = entries.last_before(db, DecisionBatch, portfolio_id, number)
    return before.manifest.first + before.manifest.size if before else 1
