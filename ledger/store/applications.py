"""An index from the applications of records that have no key to the batches that hold them.

A `scope` stands for a portfolio and the columns that make up an application.
"""

from collections.abc import Collection

from sqlalchemy import Connection, delete, insert, select

from scoretrail.ledger.formats.kinds import kinds_of
from scoretrail.ledger.formats.manifests import Batch
from scoretrail.ledger.store.engines import insert_many
from scoretrail.ledger.store.tables import application_scopes, applications, manifests


def unindexed(db: Connection, portfolio_id: str, scope: str) -> dict[int, str]:
    """The kind of each batch that the index has not reached, oldest first."""
    own = manifests.c.kind.in_(kinds_of(Batch)), manifests.c.portfolio_id == portfolio_id
    query = select(manifests.c.number, manifests.c.kind)
    rows = db.execute(query.where(*own, manifests.c.number > _reached(db, scope)))
    return dict(sorted((row.number, row.kind) for row in rows))


def holding(db: Connection, digests: Collection[int]) -> dict[int, str]:
    """The kind of each batch that may hold one of these applications."""
    batches = db.scalars(select(applications.c.batch).where(applications.c.digest.in_(digests)))
    query = select(manifests.c.number, manifests.c.kind)
    rows = db.execute(query.where(manifests.c.number.in_(set(batches))))
    return {row.number: row.kind for row in rows}


def add(db: Connection, scope: str, last: int, rows: Collection[tuple[int, int]]) -> None:
    """Digests with their batches, up to `last`. Another process may have added some of them."""
    if (reached := _reached(db, scope)) < last:
        if new := sorted(row for row in rows if row[1] > reached):
            insert_many(db, applications, new)
        db.execute(delete(application_scopes).where(application_scopes.c.scope == scope))
        db.execute(insert(application_scopes).values(scope=scope, batch=last))


def _reached(db: Connection, scope: str) -> int:
    own = application_scopes.c.scope == scope
    return db.scalar(select(application_scopes.c.batch).where(own)) or 0
