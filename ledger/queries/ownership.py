"""Which portfolios a name or an ID belongs to, for tokens that are limited to some."""

from sqlalchemy import select, union

from scoretrail.ledger.formats import ids
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store.entries import starts_as
from scoretrail.ledger.store.tables import decisions, jobs, manifests, records


def owners_of(home: Home, typed: str) -> set[str] | None:
    """The portfolios of all that the text could name. None if it is no name and no ID."""
    with home.database.reading() as db:
        named = {portfolio.id} if (portfolio := portfolios.find(db, typed)) else set()
        if not ids.is_prefix(typed):
            return named or None
        batches = select(records.c.batch).where(starts_as(records.c.uid, typed))
        is_job = starts_as(jobs.c.id, typed) | starts_as(jobs.c.run_id, typed)
        owners = union(
            select(manifests.c.portfolio_id).where(starts_as(manifests.c.id, typed)),
            select(manifests.c.portfolio_id).where(manifests.c.number.in_(batches)),
            select(decisions.c.portfolio_id).where(starts_as(decisions.c.id, typed)),
            select(jobs.c.portfolio_id).where(is_job),
        )
        own = {p.id for p in portfolios.everything(db) if p.id.startswith(ids.prefix(typed))}
        return named | own | set(db.scalars(owners))
