"""Derives the index of applications again."""

from contextlib import suppress

import orjson
from sqlalchemy import Connection

from scoretrail.ledger.formats.manifests import Batch
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.application_index import ApplicationIndex
from scoretrail.ledger.store import applications, entries, outbox, versions


def is_whole(home: Home, db: Connection, portfolio_id: str | None) -> bool:
    return all(
        _CheckedIndex(home, portfolio).is_whole(db)
        for portfolio in portfolios.everything(db)
        if portfolio_id in (None, portfolio.id) and not portfolio.schema.names("key")
    )


def rebuild(home: Home) -> None:
    with home.database.holding_records():
        with home.database.writing("import") as db:
            applications.clear(db)
            everything = portfolios.everything(db)
        for portfolio in everything:
            ApplicationIndex(home, portfolio).update()


class _CheckedIndex(ApplicationIndex):
    def is_whole(self, db: Connection) -> bool:
        """A row too many, such as that of an erased record, only makes a search read one batch."""
        reached = applications.reached(db, self._scope)
        if not isinstance(reached, int) or reached >= outbox.next_number(db):
            return False
        for number, _, kind in entries.listed(db, Batch, self._portfolio.id):
            if number <= reached and not applications.has(db, self._due(db, number, kind), number):
                return False
        return True

    def _due(self, db: Connection, number: int, kind: str) -> set[int]:
        """An amendment was indexed by the versions that were newest by then."""
        own = versions.current_of_batch(db, number, amended=False)
        newest = own if kind == Batch.kind else versions.current_of_batch(db, number, amended=True)
        digests = set()
        for _, content in own.items() & newest.items():
            with suppress(ValueError, AttributeError):  # The index leaves out a malformed row.
                digests.add(self._digest(orjson.loads(content)))
        return digests
