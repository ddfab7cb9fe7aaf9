"""The failures that checks have found, and that no audit has passed over since."""

import datetime
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection, select

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.store.tables import failures

_STANDING = select(failures).order_by(failures.c.time.desc(), failures.c.subject)


class StandingFailure(NamedTuple):
    finding: Finding
    entry: str
    """The batch that holds the finding's subject, or else that subject."""
    time: datetime.datetime


def standing(db: Connection) -> list[StandingFailure]:
    """Newest first."""
    found = []
    for row in db.execute(_STANDING):
        finding = Finding.of(row.code, row.subject, "An audit failed here.")
        with suppress(ValueError):
            finding = Finding.model_validate_json(row.finding)
        time = datetime.datetime.fromtimestamp(row.time, datetime.UTC)
        found.append(StandingFailure(finding, row.entry, time))
    return found
