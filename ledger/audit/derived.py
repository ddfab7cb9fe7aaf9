"""What the store derives from the ledger's rows, derived again: to compare it, or to replace it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import application_index, vintage_counts
from scoretrail.ledger.store import (
    applicant_index,
    decided_loans,
    decision_batches,
    referrals,
    setbacks,
    tallies,
    vintages,
)
from scoretrail.ledger.store.applicant_index import ALTERED
from scoretrail.ledger.transparency import following

_ERASE_AGAIN = " Then repeat the erasures since the last audit, which may have missed rows."


class _Index(NamedTuple):
    table: str
    what: str
    is_whole: Callable[[Connection, str | None], bool]
    rebuild: Callable[[Connection], None]


def findings(
    home: Home, db: Connection, portfolio_id: str | None, *, deep: bool = True
) -> Iterator[Finding]:
    """They mean something only where the rows themselves have passed an audit."""
    for index in _indexes(db, deep=deep):
        if not index.is_whole(db, portfolio_id):
            yield _finding(index.table, index.what)
    if not application_index.is_whole(home, db, portfolio_id):
        yield _finding("applications", "The index of loans that have no key", _ERASE_AGAIN)
    for table in sorted(following.altered_tables(home, db)):
        yield _finding(table, "The transparency log's index")


def rebuild(home: Home) -> list[str]:
    """Replace what is altered, and name its tables. Writers wait only for those."""
    with home.database.reading() as db:
        altered, indexes = [each.subject for each in findings(home, db, None)], _indexes(db)
    for index in indexes:
        if index.table in altered:
            with home.database.writing() as db:
                index.rebuild(db)
    if "applications" in altered:
        application_index.rebuild(home)
    if "leaves" in altered or "mentions" in altered:
        following.rebuild(home)
    return altered


def _indexes(db: Connection, *, deep: bool = True) -> list[_Index]:
    applicants = applicant_index.table_name(db), "The index of applicants"
    decided = "decided_loans", "The index of decided loans"
    vouchers = "decisions", "A decision's voucher"
    setback = "decision_setbacks", "The index of decisions' dates"
    counts = "vintage_counts", "A count of outcomes"
    return [
        _Index(*setback, setbacks.is_whole, setbacks.rebuild),
        _Index(*counts, partial(vintage_counts.is_whole, deep=deep), vintages.clear),
        _Index("tallies", "A count of records or decisions", tallies.is_whole, tallies.rebuild),
        _Index("referrals", "The queue of referrals", referrals.is_whole, referrals.rebuild),
        _Index(*applicants, applicant_index.is_whole, applicant_index.rebuild),
        _Index(*decided, decided_loans.is_whole, decided_loans.rebuild),
        _Index(*vouchers, decision_batches.vouchers_are_whole, decision_batches.rebuild_vouchers),
    ]


def _finding(table: str, what: str, advice: str = "") -> Finding:
    message = f"{what} is not what the ledger gives. `scoretrail repair` derives it again.{advice}"
    return Finding.of(ALTERED, table, message)
