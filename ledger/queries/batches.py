"""A portfolio's batches, and the records in one, a page at a time."""

from scoretrail.ledger.formats.manifests import Batch
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries, versions


def listing(home: Home, name: str, limit: int, offset: int = 0) -> list[Entry[Batch]]:
    """Newest first."""
    with home.database.reading() as db:
        return entries.newest(db, Batch, limit, offset, portfolio_id=portfolios.get(db, name).id)


def uids(home: Home, typed: str, limit: int, offset: int = 0) -> list[str]:
    with home.database.reading() as db:
        return versions.uids_in_batch(db, entries.get(db, Batch, typed).number, limit, offset)
