"""The rows of `erased_applications` that are only a keyed hash, which stands in their `uid`.

They have no `columns`, unlike the rows that describe an erased record with no key.
"""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, insert, select

from scoretrail.ledger.store.tables import erased_applications, manifests

_LOOKUP_SIZE = 5000
# Each decision runs these, and building a statement takes longer than running it.
_ANY = (
    select(manifests.c.number)
    .where(manifests.c.kind.in_(bindparam("kinds")), manifests.c.portfolio_id == bindparam("id"))
    .limit(1)
)
_AMONG = select(erased_applications.c.uid).where(erased_applications.c.uid.in_(bindparam("marks")))


def has_erasure(db: Connection, portfolio_id: str, kinds: Collection[str]) -> bool:
    return db.scalar(_ANY, {"kinds": list(kinds), "id": portfolio_id}) is not None


def among(db: Connection, marks: Collection[str]) -> set[str]:
    wanted, found = list(marks), set[str]()
    for start in range(0, len(wanted), _LOOKUP_SIZE):
        found.update(db.scalars(_AMONG, {"marks": wanted[start : start + _LOOKUP_SIZE]}))
    return found


def add(db: Connection, portfolio_id: str, marks: set[str]) -> None:
    if new := sorted(marks - among(db, marks)):
        common = {"portfolio_id": portfolio_id, "columns": "", "digest": ""}
        db.execute(insert(erased_applications), [{"uid": mark, **common} for mark in new])
