"""One consistent view of a home's database and chain, taken while others go on writing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from scoretrail.ledger.audit.history import History, read_history
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries, outbox, versions

_IDLE_SECONDS = 3


class Evidence:
    """What the store claims, beside the history that it is checked against."""

    def __init__(self, home: Home, db: Connection) -> None:
        self._db = db
        self.artefact = home.artefacts.read
        self.manifests = {row.id: row for row in entries.stored(db)}
        self.pending = outbox.pending_ids(db)
        self.history = History()

    def records(self, batch: int) -> list[StoredRecord]:
        return versions.in_batch(self._db, batch)

    def batch_numbers(self) -> set[int]:
        return versions.batch_numbers(self._db)

    def batches_holding(self, uid_prefix: str) -> dict[str, set[int]]:
        """The stored batches of up to two records whose UID starts so."""
        uids = versions.uids_starting(self._db, uid_prefix)
        found = versions.of_uids(self._db, uids)
        return {uid: {placed.batch for placed in found[uid]} for uid in found}


@contextmanager
def gather(home: Home, *, wait: bool = False) -> Iterator[Evidence]:
    """With `wait`, what another process is sending right now gets the time to arrive."""
    # A row is stored before it is sent. So the view holds all that the earlier head does, and the
    # later head holds all that the view calls confirmed.
    earlier, _ = home.chain.head()
    with home.database.reading() as db:
        evidence = Evidence(home, db)
        if wait:
            _await_relay(home, outbox.newest(db))
        history = read_history(home.registry, home.chain.raw_block, home.chain.head())
        history.events = {
            id: event
            for id, event in history.events.items()
            if event.anchor.block <= earlier or id in evidence.manifests
        }
        evidence.history = history
        yield evidence


def _await_relay(home: Home, last: int) -> None:
    before, deadline = None, 0.0
    while True:
        with home.database.reading() as db:
            left = outbox.waiting(db, last)
        if left != before:
            before, deadline = left, time.monotonic() + _IDLE_SECONDS
        if not left or time.monotonic() > deadline:
            return
        time.sleep(0.05)
