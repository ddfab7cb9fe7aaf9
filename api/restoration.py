"""Restoring a backup, and telling the operator what that brings back."""

import datetime
from contextlib import suppress
from typing import BinaryIO

from scoretrail.api import users
from scoretrail.api.settings import Settings
from scoretrail.ledger.audit import memory
from scoretrail.ledger.audit.report import Audit
from scoretrail.ledger.audit.verdict import audit
from scoretrail.ledger.decisions import confirmations
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.roster import roster
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries
from scoretrail.ledger.upkeep import backups


class LiveModel(Frozen):
    portfolio: str
    model_id: str
    validator: str
    expires: datetime.datetime | None


class Restored(Audit):
    backup_time: datetime.datetime
    last_entry_time: datetime.datetime | None
    users: tuple[users.User, ...]
    """Those whose tokens work."""
    live_models: tuple[LiveModel, ...]


def restore(backup: BinaryIO, settings: Settings, by: str) -> Restored:
    made = backups.restore(backup, settings.home, settings)
    with Home(settings.home, settings) as home:
        with home.database.reading() as db:
            last = entries.latest_time(db)
        live = []
        # The audit says what is damaged, what a backup that is too old lacks, or what is down.
        with suppress(IntegrityFailure, Unavailable):
            live = [
                LiveModel(
                    portfolio=each.portfolio,
                    **each.approval.model_dump(include={"model_id", "validator", "expires"}),
                )
                for each in roster(home).values()
                if each.approval
            ]
            home.relay.check()
            anchor(home)
            confirmations.refresh(home)
        return Restored(
            **dict(memory.remember(home, audit(home), by).audit),
            backup_time=made,
            last_entry_time=last,
            users=tuple(user for user in users.listing(home) if not user.revoked),
            live_models=tuple(live),
        )
