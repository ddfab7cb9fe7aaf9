"""Puts decisions into numbered batches for the chain. Deciding never waits for it."""

import math
from collections.abc import Callable

from sqlalchemy import Connection

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.decisions import DecisionBatch, leaf_hash
from scoretrail.ledger.formats.manifests import NOTHING
from scoretrail.ledger.formats.service import Change, Service
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import decisions, entries, outbox

BATCH_SIZE = 4096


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


def seal(db: Connection) -> None:
    """Queue every decision that is in no batch yet.

    Whatever changes the live model calls this first, so that on the chain each decision stands
    under the approval by which it was made.
    """
    for portfolio_id, span in unbatched(db).items():
        review_id = Service(entries.find(db, Change, portfolio_id=portfolio_id)).live_id(
            portfolio_id
        )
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


def anchor(
    home: Home, waiting: Callable[[int], None] = lambda _: None, patience: float = math.inf
) -> None:
    """Return once every decision made so far, and all else in the outbox, is on chain."""
    with home.database.reading() as db:
        due, own = unbatched(db), set[str]()
    if due:
        home.relay.check()
        with home.database.writing() as db, outbox.added(db) as own:
            seal(db)
    home.relay.flush(own, waiting, patience)
