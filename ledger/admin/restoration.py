"""Restoring a backup, and telling the operator what that brings back."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from scoretrail.ledger.activity import log
from scoretrail.ledger.admin import backups, users
from scoretrail.ledger.audit import witnesses
from scoretrail.ledger.audit.past_audits import PastAudit
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.decisions import confirmations
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.live_models import by_portfolio
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.moments import spelled
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries
from scoretrail.ledger.verify.verdict import Audit


class LiveModel(Frozen):
    portfolio: str
    model_id: str
    state: str
    validator: str
    expires: datetime.datetime | None


class Restored(Audit):
    backup_time: datetime.datetime
    last_entry_time: datetime.datetime | None
    users: tuple[users.User, ...]
    """Those whose tokens work."""
    live_models: tuple[LiveModel, ...]
    paused_witnesses: tuple[str, ...]


def restore(
    backup: BinaryIO, path: Path, backends: Backends, by: str, audit: Callable[[Home], PastAudit]
) -> Restored:
    made = backups.restore(backup, path, backends)
    with Home(path, backends) as home:
        log.note(home, by, log.Event("restore", detail=f"backup of {spelled(made.timestamp())}"))
        with home.database.reading() as db:
            last = entries.latest_time(db)
        live = []
        # The audit says what is damaged, what a backup that is too old lacks, or what is down.
        with suppress(IntegrityFailure, Unavailable):
            live = [
                LiveModel(
                    portfolio=each.portfolio,
                    state=each.state,
                    **each.approval.model_dump(include={"model_id", "validator", "expires"}),
                )
                for each in by_portfolio(home).values()
                if each.approval
            ]
            home.relay.check()
            anchor(home)
            confirmations.refresh(home)
        return Restored(
            **dict(audit(home).audit),
            backup_time=made,
            last_entry_time=last,
            users=tuple(user for user in users.listing(home) if not user.revoked),
            live_models=tuple(live),
            paused_witnesses=tuple(each.name for each in witnesses.listing(home)),
        )
