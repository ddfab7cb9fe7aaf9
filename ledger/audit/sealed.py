"""Compares the tables that cannot be derived with their seal."""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection, select

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.formats.moments import spelled
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Command, Message, Option
from scoretrail.ledger.store import seals
from scoretrail.ledger.store.tables import activity, seal


def findings(home: Home, db: Connection, names: Collection[str] = seals.NAMES) -> Iterator[Finding]:
    if (sums := seals.stored(db, home.mac)) is None:
        yield _finding(seal.name, "The seal was changed or deleted, so any table may have been")
        return
    for name in names:
        if seals.observed(db, home.mac, name) != sums.get(name, 0):
            what = "Its idempotency keys" if name == seals.RETRY_KEYS else "Its rows"
            yield _finding(name, f"{what} were added, changed or deleted")


def remarks(db: Connection) -> Iterator[str]:
    accepted = (
        select(activity).where(activity.c.action == "accept-table").order_by(activity.c.number)
    )
    for row in db.execute(accepted):
        if isinstance(row.time, int):
            yield f"{row.by} accepted an altered table at {spelled(row.time / 1e6)}: {row.detail}"


def _finding(name: str, fault: str) -> Finding:
    accepting = Option("accept", name), Option("reason", placeholder="TEXT")
    message = Message(
        "{fault} by something other than scoretrail. Restore a backup, or go on from what it "
        "holds now with {repair}.",
        fault=fault,
        repair=Command("repair", options=accepting),
    )
    return Finding.of(seals.ALTERED, name, message)
