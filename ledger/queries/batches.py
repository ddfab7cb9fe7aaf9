"""A portfolio's batches, a page at a time."""

from scoretrail.ledger.formats.manifests import Batch
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries


def listing(home: Home, name: str, limit: int, offset: int = 0) -> list[Entry[Batch]]:
    """Newest first."""
    with home.database.reading() as db:
        return entries.newest(db, Batch, limit, offset, portfolio_id=portfolios.get(db, name).id)
