"""The audit: it compares the store with the chain, and gives one of three verdicts."""

from typing import Literal

from pydantic import Field

from scoretrail.ledger.audit.decisions import Rescore
from scoretrail.ledger.audit.evidence import gather
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.audit.scope import Scope
from scoretrail.ledger.errors import Finding, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.home import Home

Verdict = Literal["verified", "failed", "incomplete"]


class Head(Frozen):
    block: int
    hash: str


class Audit(Frozen):
    verdict: Verdict
    findings: tuple[Finding, ...]
    """The first thousand."""
    finding_count: int
    subject: str = "ledger"
    subject_id: str | None = None
    checked: dict[str, int] = Field(default_factory=dict)
    """How many of each kind were checked; "erased" counts records erased on chain."""
    head: Head | None = None


def audit(
    home: Home, subject: str | None = None, rescore: Rescore | None = None, *, deep: bool = False
) -> Audit:
    """Audit the whole ledger, or the portfolio, record or manifest that `subject` names."""
    try:
        with gather(home, wait=True) as evidence:
            inspection = Inspection(evidence)
            scope = Scope(inspection, rescore, deep=deep)
            if subject is None:
                kind, id = "ledger", None
                scope.check_ledger()
            else:
                kind, id = scope.check_subject(subject)
    except IntegrityFailure as failure:
        findings = failure.findings
        return Audit(verdict="failed", findings=findings, finding_count=len(findings))
    except Unavailable as outage:
        return unavailable(outage)
    hashes = evidence.history.hashes
    return Audit(
        verdict="failed" if inspection.failed else "incomplete" if inspection.codes else "verified",
        findings=tuple(inspection.findings),
        finding_count=inspection.codes.total(),
        subject=kind,
        subject_id=id,
        checked={"block": len(hashes), **+inspection.checked},
        head=Head(block=len(hashes) - 1, hash=hashes[-1].hex()),
    )


def unavailable(outage: Unavailable) -> Audit:
    finding = Finding(code="unavailable", subject="ledger", message=str(outage))
    return Audit(verdict="incomplete", findings=(finding,), finding_count=1)
