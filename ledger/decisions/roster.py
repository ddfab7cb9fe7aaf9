"""Which models are in service, by the store's account. `reviews.live` asks the chain instead."""

from scoretrail.ledger.decisions.reviews import Live, standing
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.service import Change
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries


def roster(home: Home) -> dict[str, Live]:
    """By the portfolio's ID."""
    with home.database.reading() as db:
        return {
            each.id: standing(db, each, entries.find(db, Change, portfolio_id=each.id), now())
            for each in portfolios.everything(db)
        }
