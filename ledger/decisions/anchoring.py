"""Brings decisions to the chain. Deciding never waits for it."""

import math
from collections.abc import Callable

from scoretrail.ledger.home import Home
from scoretrail.ledger.store import outbox
from scoretrail.ledger.store.decision_batches import batch_decisions, unbatched


def anchor(
    home: Home, waiting: Callable[[int], None] = lambda _: None, patience: float = math.inf
) -> None:
    """Return once every decision made so far, and all else in the outbox, is on chain."""
    with home.database.reading() as db:
        due, own = unbatched(db), set[str]()
    if due:
        home.relay.check()
        with home.database.writing() as db, outbox.added(db) as own:
            batch_decisions(db)
    home.relay.flush(own, waiting, patience)
