"""What audits have found, as a reminder. It is the operator's note, and no evidence.

A failure stands until a check that could have found it passes over the same subject. Nothing else
clears it, and a failed audit takes away every earlier pass.
"""

import datetime
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pydantic import Field
from sqlalchemy import Connection, bindparam, delete, func, insert, select, union

from scoretrail.ledger.errors import Finding, Unavailable
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.moments import moment_at, now
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import KEEP_PARTS
from scoretrail.ledger.store import entries
from scoretrail.ledger.store.failures import StandingFailure as StandingFailure
from scoretrail.ledger.store.failures import standing
from scoretrail.ledger.store.tables import audits, decisions, failures, manifests, passes, records
from scoretrail.ledger.verify.findings import INCOMPLETE_CODES, verdict_of
from scoretrail.ledger.verify.inspection import MAX_FINDINGS
from scoretrail.ledger.verify.signers import UNPINNED
from scoretrail.ledger.verify.verdict import Audit

LEDGER = ""
_KEPT = 100
_PATIENCE_SECONDS = 5
_OF_THE_CHAIN = ("chain-", "checkpoint-", "contract-", "execution-", "log-", "state-")
_UNREPRODUCED = "reproduction-mismatch"


class PastAudit(Frozen):
    subject: str
    """An ID, or LEDGER."""
    time: datetime.datetime
    by: str
    audit: Audit
    overtaken: bool = Field(False, exclude=True)
    """It passed, but its subject is known to have failed, or something else has failed since."""


class Pass(NamedTuple):
    block: int
    time: datetime.datetime


def remember(home: Home, audit: Audit, by: str, typed: str | None = None) -> PastAudit:
    subject = audit.subject_id or typed or LEDGER
    past = PastAudit(subject=subject, time=now(), by=by, audit=audit)
    # A key that one auditor lacks is no fault in the ledger, and must not stop a model.
    faults = tuple(each for each in audit.findings if each.code != UNPINNED)
    has_failed = verdict_of([each.code for each in faults]) == "failed"
    has_failed |= any(code != UNPINNED for _, code in audit.coverage.blamed)  # Past the limit.
    # A pass over the newest entries, or over one period, says nothing of the others.
    is_partial = audit.coverage.is_resumed or audit.subject == "period"
    if has_failed or not (is_partial or audit.verdict == "failed"):
        # Roles that may not read decisions see these notes.
        kept = audit.model_copy(update={"findings": faults, "period": None})
        _write(home, partial(_keep, past.model_copy(update={"audit": kept})), vital=has_failed)
    return past


def remember_failures(
    home: Home, findings: Sequence[Finding], blamed: Mapping[tuple[str, str], str] = {}
) -> None:
    """For what a page finds in a record or a decision, so that every other page shows it too."""
    in_rows = [
        each
        for each in findings
        if each.code.startswith(("record-", "decision-", "batch-", "erasure-"))
    ]
    if in_rows:
        _write(home, lambda db: _add_failures(db, in_rows, blamed), vital=False)


def remember_reproduction(home: Home, model_id: str, findings: Sequence[Finding]) -> None:
    def keep(db: Connection) -> None:
        _clear(db, [(model_id, _UNREPRODUCED)])
        _add_failures(db, findings, {})

    _write(home, keep, vital=bool(findings))


def recent(home: Home) -> list[PastAudit]:
    """The last audit of each of the latest subjects, newest first."""
    found = []
    with home.database.reading() as db:
        for body in db.scalars(select(audits.c.body).order_by(audits.c.time.desc())):
            with suppress(ValueError):  # A damaged note must not hide the page that audits.
                found.append(PastAudit.model_validate_json(body))
        failed = standing(db)
        if not failed:
            return found
        subjects = {id for each in failed for id in (each.finding.subject, each.entry)}
        owners = {row.portfolio_id for row in entries.with_ids(db, subjects)}
    in_doubt = {LEDGER, *subjects, *owners}

    def is_overtaken(past: PastAudit) -> bool:
        has_passed = past.audit.verdict == "verified"
        return has_passed and (past.subject in in_doubt or past.time < failed[0].time)

    return [each.model_copy(update={"overtaken": is_overtaken(each)}) for each in found]


def standing_failures(home: Home) -> list[StandingFailure]:
    with home.database.reading() as db:
        return standing(db)


def passed(db: Connection) -> dict[str, Pass]:
    """By the ID of what passed, of its portfolio, or LEDGER. None counts on a chain in doubt."""
    if any(each.finding.code.startswith(_OF_THE_CHAIN) for each in standing(db)):
        return {}
    return {row.subject: Pass(row.block, moment_at(row.time)) for row in db.execute(select(passes))}


def _write(home: Home, keep: Callable[[Connection], None], *, vital: bool) -> None:
    """A store that cannot be written stops no audit. Only a failure waits out a long import."""

    def write() -> None:
        with suppress(Unavailable, ValueError), home.database.writing("no-manifest") as db:
            keep(db)

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    writer.join(None if vital else _PATIENCE_SECONDS)


def _keep(past: PastAudit, db: Connection) -> None:
    audit = past.audit
    newest = select(audits.c.subject).order_by(audits.c.time.desc()).limit(_KEPT)
    old = audits.c.subject.not_in(newest) & (audits.c.subject != LEDGER)
    # The column orders the notes, also after one that was dated by a wrong clock.
    place = max(past.time.timestamp(), (db.scalar(select(func.max(audits.c.time))) or 0) + 0.001)
    db.execute(delete(audits).where(old | (audits.c.subject == past.subject)))
    body = past.model_dump_json(context=KEEP_PARTS)
    db.execute(insert(audits).values(subject=past.subject, time=place, body=body))
    if audit.verdict == "failed":
        db.execute(delete(passes))
        _add_failures(db, audit.findings, audit.coverage.blamed)
    elif audit.verdict == "verified" and audit.head:
        cleared = (each.finding for each in standing(db) if _passes_over(past, each))
        _clear(db, [(finding.subject, finding.code) for finding in cleared])
        wide = audit.subject in ("ledger", "portfolio")
        subjects = [{"id": id} for id in ([past.subject] if wide else audit.coverage.covered)]
        if past.subject == LEDGER:
            db.execute(delete(passes))
        if subjects:
            db.execute(delete(passes).where(passes.c.subject == bindparam("id")), subjects)
            row = {"block": audit.head.block, "time": past.time.timestamp()}
            db.execute(insert(passes), [row | {"subject": each["id"]} for each in subjects])


def _passes_over(past: PastAudit, failure: StandingFailure) -> bool:
    coverage, finding = past.audit.coverage, failure.finding
    if finding.code in (_UNREPRODUCED, "decision-mismatch"):
        return False  # The chain holds these as they are, so an audit passes only by not looking.
    if finding.code in ("execution-differs", "state-altered"):
        return coverage.deep
    if finding.code in ("checkpoint-fork", "checkpoint-rollback"):
        return (finding.subject, finding.expected) in coverage.extended
    if (
        finding.code in ("chain-replaced", "contract-substituted")
        and finding.subject in Registry.model_fields
    ):
        return bool(coverage.extended)  # A checkpoint showed this.
    if finding.code == "log-replaced":
        return coverage.has_keys
    if finding.code == "checkpoint-refused":
        return any(each.witness == finding.subject for each in past.audit.witnessed)
    covered = {finding.subject, failure.entry} & coverage.covered
    return past.subject in (LEDGER, finding.subject) or bool(covered)


def _add_failures(
    db: Connection, findings: Sequence[Finding], blamed: Mapping[tuple[str, str], str]
) -> None:
    listed = {
        (each.subject, each.code): each for each in findings if each.code not in INCOMPLETE_CODES
    }
    unlisted = "The audit had more findings than it lists, and some are in this entry."
    if len(findings) == MAX_FINDINGS:
        others = (key for key in blamed if key[1] != UNPINNED)
        listed = {(id, code): Finding.of(code, id, unlisted) for id, code in others} | listed
    rows = [
        {
            "subject": finding.subject,
            "code": finding.code,
            "entry": _batch_of(db, blamed.get(key, finding.subject)),
            "finding": finding.model_dump_json(),
        }
        for key, finding in listed.items()
    ]
    if rows:
        _clear(db, list(listed))
        db.execute(insert(failures).values(time=now().timestamp()), rows)


def _batch_of(db: Connection, id: str) -> str:
    """The batch in which the store has a record or a decision. Anything else stands for itself."""
    numbers = union(
        select(records.c.batch).where(records.c.uid == id),
        select(decisions.c.batch).where(decisions.c.id == id),
    )
    return db.scalar(select(manifests.c.id).where(manifests.c.number.in_(numbers)).limit(1)) or id


def _clear(db: Connection, keys: Sequence[tuple[str, str]]) -> None:
    one = failures.c.subject == bindparam("id"), failures.c.code == bindparam("fault")
    if keys:
        db.execute(delete(failures).where(*one), [{"id": id, "fault": code} for id, code in keys])
