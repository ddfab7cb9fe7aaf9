"""Whether an installation can do its work, and how much of that is waiting."""

import shutil
import tempfile
import time
from weakref import WeakKeyDictionary

from sqlalchemy import text

from scoretrail.ledger.decisions import live_models
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import outbox
from scoretrail.ledger.store.decision_batches import unbatched

MIN_FREE_BYTES = 4 << 20
_PROBE_SECONDS = 5
_probed: WeakKeyDictionary[Home, float] = WeakKeyDictionary()
"""When PostgreSQL last took a write. Anyone may ask, and each probe leaves it rows to vacuum."""


def require_ready(home: Home) -> None:
    """The messages name no portfolio, since anyone may ask."""
    _require_room(home)
    try:
        home.relay.check()
        found = live_models.by_portfolio(home).values()
    except Unavailable:
        raise Unavailable("Not ready: the database or the chain cannot be reached.") from None
    except IntegrityFailure:
        raise Unavailable("Not ready. `scoretrail audit` says why.") from None
    if home.backends.database_url:
        _require_writable_database(home)
    if home.relay.is_stuck():
        raise Unavailable("Not ready: the node answers, but mines no transaction.")
    if stopped := [live.state for live in found if live.approval and not live.model_id]:
        raise Unavailable(f"Not ready: an approval is {stopped[0]}. `scoretrail live` says why.")


def _require_room(home: Home) -> None:
    try:
        if shutil.disk_usage(home.path).free < MIN_FREE_BYTES:
            raise Unavailable("Not ready: the home's disk is full.")
        # Free space shows no quota, no lack of inodes and no disk that has turned read-only.
        with tempfile.TemporaryFile(dir=home.path) as probe:
            probe.write(bytes(1 << 16))
    except OSError as error:
        raise Unavailable(f"Not ready: the home cannot be written: {error.strerror}.") from None


def _require_writable_database(home: Home) -> None:
    """PostgreSQL may have another disk. The probe waits for no writer, and is rolled back."""
    if time.monotonic() < _probed.get(home, -_PROBE_SECONDS) + _PROBE_SECONDS:
        return
    try:
        with home.database.reading() as db:
            db.rollback()  # Out of the read-only transaction.
            if db.scalar(text("SELECT has_database_privilege(current_database(), 'TEMP')")):
                db.execute(text("CREATE TEMP TABLE probe AS SELECT generate_series(1, 1000)"))
    except Unavailable:
        raise Unavailable("Not ready: the database takes no writes. Is its disk full?") from None
    _probed[home] = time.monotonic()


def backlog(home: Home) -> dict[str, int]:
    """What is stored and not yet on chain."""
    with home.database.reading() as db:
        return {
            "transactions": outbox.waiting(db, outbox.newest(db)),
            "decisions": sum(map(len, unbatched(db).values())),
        }
