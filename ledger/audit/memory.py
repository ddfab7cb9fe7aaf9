"""The last audit of each subject, as a reminder. It is the operator's note, and no evidence."""

import datetime
import threading
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import delete, insert, select

from scoretrail.ledger.audit.report import Audit
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.store.tables import audits

LEDGER = ""
_KEPT = 100
_PATIENCE_SECONDS = 5


class PastAudit(Frozen):
    subject: str
    """An ID, or LEDGER."""
    time: datetime.datetime
    by: str
    audit: Audit


def remember(home: Home, audit: Audit, by: str, typed: str | None = None) -> PastAudit:
    """A store that cannot be written, or that a long import holds, must not stop an audit."""
    subject = audit.subject_id or typed or LEDGER
    past = PastAudit(subject=subject, time=now(), by=by, audit=audit)
    writer = threading.Thread(target=_write, args=(home, past), daemon=True)
    writer.start()
    writer.join(_PATIENCE_SECONDS)
    return past


def recent(home: Home) -> list[PastAudit]:
    """Newest first."""
    found = []
    with home.database.reading() as db:
        for body in db.scalars(select(audits.c.body).order_by(audits.c.time.desc())):
            with suppress(ValueError):  # A damaged note must not hide the page that audits.
                found.append(PastAudit.model_validate_json(body))
    return found


def unresolved(past: Sequence[PastAudit]) -> list[PastAudit]:
    """The failures since the whole ledger last verified. A narrower pass does not clear them."""
    failures = []
    for each in past:
        if each.subject == LEDGER and each.audit.verdict == "verified":
            break
        if each.audit.verdict == "failed":
            failures.append(each)
    return failures


def _write(home: Home, past: PastAudit) -> None:
    newest = select(audits.c.subject).order_by(audits.c.time.desc()).limit(_KEPT)
    old = audits.c.subject.not_in(newest) & (audits.c.subject != LEDGER)
    with suppress(Unavailable, ValueError), home.database.writing("aside") as db:
        row = {"subject": past.subject, "time": past.time.timestamp()}
        db.execute(delete(audits).where(old | (audits.c.subject == past.subject)))
        db.execute(insert(audits).values(**row, body=past.model_dump_json()))
