"""Finds the decisions on an applicant. A plain index of UIDs would keep copies of erased ones.

`sqlite_layout` and `postgres_layout` each describe what stands in for it. Neither is keyed, since
that would slow every decision. So an erasure checks what it was told against the rows themselves.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.store import postgres_layout, sqlite_layout
from scoretrail.ledger.store.entries import in_pages

ALTERED = "index-altered"
_asked: ContextVar[set[str] | None] = ContextVar("asked", default=None)


def decisions_about(db: Connection, uids: Collection[str]) -> list[str]:
    """The IDs of the decisions on the applicants who have these UIDs."""
    if (asked := _asked.get()) is not None:
        asked.update(uids)
    layout = sqlite_layout if db.dialect.name == "sqlite" else postgres_layout
    return list(layout.decisions_about(db, uids))


@contextmanager
def noting() -> Iterator[set[str]]:
    """Collects the UIDs that this thread looks up."""
    token = _asked.set(asked := set[str]())
    try:
        yield asked
    finally:
        _asked.reset(token)


def require_complete(db: Connection, uids: Collection[str]) -> None:
    """Reads the UID of every decision, so call it where no writer waits."""
    layout = sqlite_layout if db.dialect.name == "sqlite" else postgres_layout
    missed = set(layout.scan_for(db, uids))
    for page in in_pages(uids):
        missed -= set(layout.decisions_about(db, page))
    if missed:
        message = (
            f"The index of applicants was altered, and hid {len(missed):,} of the decisions to "
            "erase. Those are not erased. Run `scoretrail repair`, and then erase again."
        )
        raise IntegrityFailure.of(ALTERED, table_name(db), message)


def table_name(db: Connection) -> str:
    return "decision_buckets" if db.dialect.name == "sqlite" else "decision_rows"


def is_whole(db: Connection, portfolio_id: str | None) -> bool:
    if db.dialect.name == "sqlite":  # Each of its lists runs through all portfolios.
        return sqlite_layout.lists_are_whole(db)
    return postgres_layout.tags_are_whole(db, portfolio_id)


def rebuild(db: Connection) -> None:
    if db.dialect.name == "sqlite":
        sqlite_layout.rebuild_lists(db)
    else:
        postgres_layout.rebuild_tags(db)
