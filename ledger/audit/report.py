"""What an audit, or the check of a bundle, concludes."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import JsonValue

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.formats.frozen import Frozen

Verdict = Literal["verified", "failed", "incomplete"]
UNDECIDED = {"pending", "unavailable", "checkpoint-too-old", "checkpoint-too-new"}
"""The codes of findings that say what could not be checked, and nothing about tampering."""


class Newer(Frozen):
    """How much the chain has grown since the newest checkpoint."""

    checkpoint: Head
    blocks: int
    entries: int
    records: int
    decisions: int


class Audit(Frozen):
    verdict: Verdict
    findings: tuple[Finding, ...]
    """The first thousand."""
    finding_count: int
    subject: str = "ledger"
    subject_id: str | None = None
    checked: dict[str, int] = {}
    """How many of each kind were checked; "erased" counts records erased on chain."""
    head: Head | None = None
    newer: Newer | None = None
    limits: tuple[str, ...] = ()
    """What this audit could not rule out."""
    proved: dict[str, JsonValue] = {}
    """What a bundle shows."""

    @classmethod
    def stopped(cls, findings: Sequence[Finding], subject: str = "ledger") -> Self:
        """For a check that could not go past these findings."""
        undecided = all(finding.code in UNDECIDED for finding in findings)
        verdict: Verdict = "incomplete" if undecided else "failed"
        return cls(
            verdict=verdict, findings=tuple(findings), finding_count=len(findings), subject=subject
        )

    @classmethod
    def unavailable(cls, outage: Exception) -> Self:
        return cls.stopped([Finding(code="unavailable", subject="ledger", message=str(outage))])
