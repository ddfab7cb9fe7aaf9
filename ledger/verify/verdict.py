"""What an audit, or the check of a bundle, concludes."""

from collections.abc import Collection, Sequence
from typing import Literal, Self

from pydantic import Field, JsonValue
from pydantic.json_schema import SkipJsonSchema

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.frozen import Frozen

Verdict = Literal["verified", "failed", "incomplete"]
INCOMPLETE_CODES = {
    "pending",
    "unavailable",
    "checkpoint-too-old",
    "checkpoint-too-new",
    "time-unproved",
}
"""The codes of findings that say what could not be checked, and nothing about tampering."""


class Newer(Frozen):
    """How much the chain has grown since the newest checkpoint."""

    checkpoint: Head
    blocks: int
    entries: int
    records: int
    decisions: int


class Coverage(Frozen):
    """How far an audit went, for the home's note of what has passed and failed."""

    deep: bool = False
    checkpoints: tuple[Head, ...] = ()
    covered: frozenset[str] = frozenset()
    blamed: dict[tuple[str, str], str] = {}
    """For the subject and code of each failure, the entry that it lies in, or itself."""


def verdict_of(codes: Collection[str]) -> Verdict:
    return "failed" if set(codes) - INCOMPLETE_CODES else "incomplete" if codes else "verified"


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
    """What was not checked, and so is not part of the verdict."""
    proved: dict[str, JsonValue] = {}
    """What a bundle shows."""
    coverage: SkipJsonSchema[Coverage] = Field(Coverage(), exclude=True)

    @classmethod
    def stopped(cls, findings: Sequence[Finding], subject: str = "ledger") -> Self:
        """For a check that could not go past these findings."""
        return cls(
            verdict=verdict_of([finding.code for finding in findings]),
            findings=tuple(findings),
            finding_count=len(findings),
            subject=subject,
            limits=("The check stopped there, so nothing else is confirmed.",),
        )

    @classmethod
    def unavailable(cls, outage: Exception) -> Self:
        return cls.stopped([Finding(code="unavailable", subject="ledger", message=str(outage))])
