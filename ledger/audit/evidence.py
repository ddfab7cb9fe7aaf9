"""One consistent view of a home's database and chain, taken while others go on writing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from sqlalchemy import Connection

from scoretrail.ledger.audit.history import History, read_history
from scoretrail.ledger.decisions import anchoring
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.decisions import StoredDecision
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import decisions, entries, outbox, versions

_IDLE_SECONDS = 3


class Evidence:
    """What the store claims, beside the history that it is checked against."""

    def __init__(self, home: Home, db: Connection, due: dict[str, int]) -> None:
        self._db = db
        self.registry = home.registry
        self.artefact = home.artefacts.read
        self.manifests = {row.id: row for row in entries.stored(db)}
        self.pending = outbox.pending_ids(db)
        self.history = History()
        self.issued = decisions.issued(db)
        self.due = due
        """How many decisions each portfolio had as the audit began. Later ones are out of scope."""

    def records(self, batch: int) -> list[StoredRecord]:
        return versions.in_batch(self._db, batch)

    def batch_numbers(self) -> set[int]:
        return versions.batch_numbers(self._db)

    def batches_holding(self, uid_prefix: str) -> dict[str, set[int]]:
        """The stored batches of up to two records whose UID starts so."""
        uids = versions.uids_starting(self._db, uid_prefix)
        found = versions.of_uids(self._db, uids)
        return {uid: {placed.batch for placed in found[uid]} for uid in found}

    def decisions(self, portfolio_id: str, first: int, size: int) -> list[StoredDecision]:
        return decisions.numbered(self._db, portfolio_id, first, size)

    def decisions_starting(self, prefix: str) -> dict[str, StoredDecision]:
        rows = decisions.with_ids(self._db, decisions.ids_starting(self._db, prefix))
        return {row.id: row for row in rows}

    def unissued(self, issued: dict[str, int]) -> list[str]:
        return decisions.unissued(self._db, issued)


@contextmanager
def gather(home: Home, *, wait: bool = False) -> Iterator[Evidence]:
    """With `wait`, what another process is about to send gets the time to arrive."""
    with home.database.reading() as db:
        due = decisions.issued(db)
    if wait:
        _await(home, lambda db: sum(max(0, n - anchoring.batched(db, id)) for id, n in due.items()))
    # A row is stored before it is sent. So the view holds all that the earlier head does, and the
    # later head holds all that the view calls confirmed.
    earlier, _ = home.chain.head()
    with home.database.reading() as db:
        evidence = Evidence(home, db, due)
        if wait:
            _await(home, partial(outbox.waiting, last=outbox.newest(db)))
        history = read_history(home.registry, home.chain.raw_block, home.chain.head())
        history.events = {
            id: event
            for id, event in history.events.items()
            if event.anchor.block <= earlier or id in evidence.manifests
        }
        evidence.history = history
        yield evidence


def _await(home: Home, outstanding: Callable[[Connection], int]) -> None:
    """Wait until nothing is outstanding, or nobody is working on it."""
    before, deadline = None, 0.0
    while True:
        try:
            with home.database.reading() as db:
                left = outstanding(db)
        except (IntegrityFailure, TypeError):
            return  # The audit will say what is wrong.
        if left != before:
            before, deadline = left, time.monotonic() + _IDLE_SECONDS
        if not left or time.monotonic() > deadline:
            return
        time.sleep(0.05)
