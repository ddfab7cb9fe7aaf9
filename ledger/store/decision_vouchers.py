"""The vouchers of decisions that are in a batch. The chain confirms those decisions themselves."""

from collections.abc import Iterator

from sqlalchemy import Connection, select, update

from scoretrail.ledger.store.database import row_mac
from scoretrail.ledger.store.decision_batches import batched
from scoretrail.ledger.store.decisions import issued
from scoretrail.ledger.store.seals import STREAMED
from scoretrail.ledger.store.tables import decision_rows

_C = decision_rows.c


def is_whole(db: Connection, portfolio_id: str | None) -> bool:
    return not list(_wrong(db, portfolio_id))


def rebuild(db: Connection) -> None:
    for id in list(_wrong(db, None)):
        db.execute(update(decision_rows).where(_C.id == id).values(voucher=row_mac(db, id)))


def _wrong(db: Connection, portfolio_id: str | None) -> Iterator[str]:
    for each in issued(db) if portfolio_id is None else [portfolio_id]:
        within = _C.portfolio_id == each, _C.number.between(1, batched(db, each))
        rows = db.execute(select(_C.id, _C.voucher).where(*within), execution_options=STREAMED)
        yield from (str(id) for id, voucher in rows if voucher != row_mac(db, str(id)))
