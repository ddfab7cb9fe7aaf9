"""Brings decisions to the chain. Deciding never waits for it."""

import math
from collections.abc import Callable
from time import monotonic

from scoretrail.ledger.evidence import ANCHOR_WANTED
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import outbox
from scoretrail.ledger.store.decision_batches import batch_decisions, unbatched
from scoretrail.ledger.transparency.following import keep_up

_BURST = 3
"""How many batches may follow each other closely after a quiet spell."""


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
    if due:
        keep_up(home)


class Schedule:
    """A server's anchoring: at once while it is quiet, and once an interval while it is busy.

    Each batch takes a block, so one for every second would be most of what a busy year stores.
    """

    def __init__(self, home: Home, interval: float) -> None:
        self._home, self._interval = home, interval
        self._due = monotonic() - _BURST * interval
        """When the next batch may go. Each one puts this an interval later."""

    def tick(self, waiting: Callable[[int], None]) -> None:
        """Call it about once a second. Whatever else waits in the outbox is always sent."""
        asked = self._home.path / ANCHOR_WANTED
        with self._home.database.reading() as db:
            has_decisions = bool(unbatched(db))
        if has_decisions and (monotonic() >= self._due or asked.exists()):
            asked.unlink(missing_ok=True)
            # A quiet spell saves up a few intervals at most, and an early batch borrows none.
            time = monotonic()
            self._due = min(max(self._due, time - _BURST * self._interval), time) + self._interval
            anchor(self._home, waiting)
        else:
            self._home.relay.flush((), waiting)
