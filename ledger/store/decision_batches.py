"""Puts stored decisions into numbered batches for the chain.

The chain confirms a decision that is in a batch, so its voucher can be derived again.
"""

from collections.abc import Iterator

from sqlalchemy import Connection, select, update

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.approvals import ApprovalEvent, ApprovalState
from scoretrail.ledger.formats.decisions import DecisionBatch, leaf_hash
from scoretrail.ledger.formats.manifests import NOTHING
from scoretrail.ledger.store import decisions, entries, outbox
from scoretrail.ledger.store.database import row_mac
from scoretrail.ledger.store.seals import STREAMED
from scoretrail.ledger.store.tables import decision_rows

BATCH_SIZE = 4096
_C = decision_rows.c


def batched(db: Connection, portfolio_id: str) -> int:
    """The number of the last decision that is in a batch."""
    number = entries.newest_number(db, DecisionBatch, portfolio_id)
    if number is None:
        return 0
    last = entries.linked(db, DecisionBatch, number).manifest
    return last.first + last.size - 1


def unbatched(db: Connection) -> dict[str, range]:
    spans = {id: range(batched(db, id) + 1, last + 1) for id, last in decisions.issued(db).items()}
    return {portfolio_id: span for portfolio_id, span in spans.items() if span}


def batch_decisions(db: Connection) -> None:
    """Queue every decision that is in no batch yet.

    Whatever changes the live model calls this first, so that on the chain each decision stands
    under the approval by which it was made.
    """
    for portfolio_id, span in unbatched(db).items():
        events = entries.find(db, ApprovalEvent, portfolio_id=portfolio_id)
        review_id = ApprovalState(events).live_id(portfolio_id)
        for first in span[::BATCH_SIZE]:
            numbers = range(first, min(first + BATCH_SIZE, span.stop))
            ids = decisions.ids_numbered(db, portfolio_id, first, len(numbers))
            # One that was deleted or put in meanwhile leaves a hole, which fails audits for good.
            tree = merkle.Tree(leaf_hash(ids.get(number, NOTHING)) for number in numbers)
            manifest = DecisionBatch(
                portfolio_id=portfolio_id,
                review_id=review_id,
                first=first,
                size=tree.size,
                root=tree.root().hex(),
                overridden=decisions.overridden(db, portfolio_id, first, len(numbers)),
            )
            decisions.place(db, portfolio_id, first, tree.size, outbox.enqueue(db, manifest).number)


def vouchers_are_whole(db: Connection, portfolio_id: str | None) -> bool:
    return not list(_with_wrong_voucher(db, portfolio_id))


def rebuild_vouchers(db: Connection) -> None:
    for id in list(_with_wrong_voucher(db, None)):
        db.execute(update(decision_rows).where(_C.id == id).values(voucher=row_mac(db, id)))


def _with_wrong_voucher(db: Connection, portfolio_id: str | None) -> Iterator[str]:
    for each in decisions.issued(db) if portfolio_id is None else [portfolio_id]:
        within = _C.portfolio_id == each, _C.number.between(1, batched(db, each))
        rows = db.execute(select(_C.id, _C.voucher).where(*within), execution_options=STREAMED)
        yield from (str(id) for id, voucher in rows if voucher != row_mac(db, str(id)))
