"""Audits a home, or any other source of evidence."""

from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from scoretrail.ledger.audit import derived, sealed
from scoretrail.ledger.audit.indexes import load_index
from scoretrail.ledger.errors import Finding, IntegrityFailure, Unavailable
from scoretrail.ledger.home import CHAIN, REGISTRY, Home
from scoretrail.ledger.store import seals
from scoretrail.ledger.verify.audit import AuditOptions, Opening, run_audit
from scoretrail.ledger.verify.findings import verdict_of
from scoretrail.ledger.verify.inspection import MAX_FINDINGS, Inspection
from scoretrail.ledger.verify.verdict import Audit

# Damage to the ledger's rows would show in these two, and in the indexes, a second time.
_APART_FROM_THE_LEDGER = [name for name in seals.NAMES if name not in ("outbox", seals.RETRY_KEYS)]
_INDEXES_UNCHECKED = "The store's indexes were not checked, since what they follow from has failed."
_TABLES_UNCHECKED = "Only an audit in the server's home checks its indexes, users, jobs and logs."


def audit(home: Home, options: AuditOptions) -> Audit:
    return dated(_audit(home, options), options)


def dated(result: Audit, options: AuditOptions) -> Audit:
    """With what it was asked to check, also if it stopped before it got that far."""
    asked: dict[str, object] = {"validators": options.validators}
    if options.period:
        asked["subject"] = "period"
    return result.model_copy(update=asked).dated(_release(), options.command())


@cache
def _release() -> str:
    return version("scoretrail")


def _audit(home: Home, options: AuditOptions) -> Audit:
    if not (home.path / REGISTRY).exists():
        return Audit.unavailable(Unavailable(f"There is no ledger in {home.path} to audit."))
    result = run_audit(partial(load_index, home), options, partial(_execute, home.path / CHAIN))
    is_wide = options.subject is None or result.subject == "portfolio"
    # These checks read whole tables, which an audit of one subject or of what is new must not.
    if is_wide and not options.resume and result.head:
        return _with_tables(home, result, deep=options.deep)
    return result


def audit_source(opening: Opening, options: AuditOptions) -> Audit:
    """Audit evidence that comes from elsewhere, such as another installation's server."""
    result = dated(run_audit(opening, options, partial(_execute, None)), options)
    if result.head and result.subject in ("ledger", "portfolio"):
        return result.model_copy(update={"limits": (*result.limits, _TABLES_UNCHECKED)})
    return result


def _with_tables(home: Home, result: Audit, *, deep: bool) -> Audit:
    """One view of the store holds each table with all that was written in the same transaction."""
    found: list[Finding] = []
    limits = list(result.limits)
    try:
        with home.database.reading() as db:
            if result.verdict == "failed":
                found += sealed.findings(home, db, _APART_FROM_THE_LEDGER)
                limits.append(_INDEXES_UNCHECKED)
            else:
                found += sealed.findings(home, db)
                found += derived.findings(home, db, result.subject_id, deep=deep)
            limits += sealed.remarks(db)
    except IntegrityFailure as failure:
        found += failure.findings
    except Unavailable as outage:
        found += Audit.unavailable(outage).findings
    findings = (*result.findings, *found)
    verdict = verdict_of([finding.code for finding in findings])
    changes = {
        "verdict": "failed" if result.verdict == "failed" else verdict,
        "findings": findings[:MAX_FINDINGS],
        "finding_count": result.finding_count + len(found),
        "limits": tuple(limits),
        "resume": None if found else result.resume,
    }
    return result.model_copy(update=changes)


def _execute(stored: Path | None, inspection: Inspection) -> None:
    from scoretrail.ledger.audit.execution import execute_again  # Only a deep audit needs an EVM.

    execute_again(inspection, stored)
