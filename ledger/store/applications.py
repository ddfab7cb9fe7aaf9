"""An index from the applications of records that have no key to the batches that hold them.

A `scope` stands for a portfolio and the columns that make up an application.
"""

from collections.abc import Collection

from sqlalchemy import Connection, delete, insert, select

from scoretrail.ledger.formats.kinds import kinds_of
from scoretrail.ledger.formats.manifests import Batch
from scoretrail.ledger.store.entries import in_pages
from scoretrail.ledger.store.tables import application_scopes, applications, manifests
from scoretrail.ledger.store.writes import insert_many


def unindexed(db: Connection, portfolio_id: str, scope: str) -> dict[int, str]:
    """The kind of each batch that the index has not reached, oldest first."""
    own = manifests.c.kind.in_(kinds_of(Batch)), manifests.c.portfolio_id == portfolio_id
    query = select(manifests.c.number, manifests.c.kind)
    rows = db.execute(query.where(*own, manifests.c.number > reached(db, scope)))
    return dict(sorted((row.number, row.kind) for row in rows))


def holding(db: Connection, digests: Collection[int]) -> dict[int, str]:
    """The kind of each batch that may hold one of these applications."""
    batches = db.scalars(select(applications.c.batch).where(applications.c.digest.in_(digests)))
    query = select(manifests.c.number, manifests.c.kind)
    rows = db.execute(query.where(manifests.c.number.in_(set(batches))))
    return {row.number: row.kind for row in rows}


def add(db: Connection, scope: str, last: int, rows: Collection[tuple[int, int]]) -> None:
    """Digests with their batches, up to `last`. Another process may have added some of them."""
    if (before := reached(db, scope)) < last:
        new = {row for row in rows if row[1] > before}
        if new := new - _stored(db, {digest for digest, _ in new}):  # Its scope may be lost.
            insert_many(db, applications, sorted(new))
        db.execute(delete(application_scopes).where(application_scopes.c.scope == scope))
        db.execute(insert(application_scopes).values(scope=scope, batch=last))


def has(db: Connection, digests: Collection[int], batch: int) -> bool:
    return _stored(db, digests) >= {(digest, batch) for digest in digests}


def clear(db: Connection) -> None:
    db.execute(delete(applications))
    db.execute(delete(application_scopes))


def reached(db: Connection, scope: str) -> int:
    own = application_scopes.c.scope == scope
    return db.scalar(select(application_scopes.c.batch).where(own)) or 0


def _stored(db: Connection, digests: Collection[int]) -> set[tuple[int, int]]:
    queries = (select(applications).where(applications.c.digest.in_(p)) for p in in_pages(digests))
    return {(row.digest, row.batch) for query in queries for row in db.execute(query)}
