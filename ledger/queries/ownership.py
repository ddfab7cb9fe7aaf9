"""Which portfolios a name or an ID belongs to, for tokens that are limited to some."""

from sqlalchemy import Connection, select, union

from scoretrail.ledger.formats import ids
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store.tables import decisions, jobs, manifests, records


def owners_of(home: Home, typed: str) -> set[str] | None:
    """The portfolios of all that the text could name. None if it is no name and no ID."""
    with home.database.reading() as db:
        return _owners(db, typed)


def _owners(db: Connection, typed: str) -> set[str] | None:
    named = {portfolio.id} if (portfolio := portfolios.find(db, typed)) else set()
    if not ids.is_prefix(typed):
        return named or None
    span = ids.prefix(typed), ids.prefix(typed).ljust(64, "f")
    batches = select(records.c.batch).where(records.c.uid.between(*span))
    owners = union(
        select(manifests.c.portfolio_id).where(manifests.c.id.between(*span)),
        select(manifests.c.portfolio_id).where(manifests.c.number.in_(batches)),
        select(decisions.c.portfolio_id).where(decisions.c.id.between(*span)),
        select(jobs.c.portfolio_id).where(jobs.c.id.between(*span) | jobs.c.run_id.between(*span)),
    )
    own = {each.id for each in portfolios.everything(db) if each.id.startswith(span[0])}
    return named | own | set(db.scalars(owners))
