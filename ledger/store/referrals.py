"""Derives the table of open referrals from the decisions."""

from sqlalchemy import Connection, Select, delete, exists, func, insert, select

from scoretrail.ledger.store.tables import decision_rows, referrals


def is_whole(db: Connection, portfolio_id: str | None) -> bool:
    stored, derived = select(referrals), _open()
    if portfolio_id is not None:
        stored = stored.where(referrals.c.portfolio_id == portfolio_id)
        derived = derived.where(decision_rows.c.portfolio_id == portfolio_id)
    return set(db.execute(stored)) == set(db.execute(derived))


def rebuild(db: Connection) -> None:
    db.execute(delete(referrals))
    db.execute(insert(referrals).from_select(referrals.c.keys(), _open()))


def _open() -> Select[str, int]:
    own, later = decision_rows.c, decision_rows.alias().c
    original = func.coalesce(own.overrides, own.id)
    return select(own.portfolio_id, own.number).where(
        own.body.contains('"decision":"refer"'),
        own.erasure.is_(None),
        ~exists().where(later.overrides == original, later.number > own.number),
    )
