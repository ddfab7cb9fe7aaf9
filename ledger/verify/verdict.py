"""The result of an audit, or of the check of a bundle or a receipt.

These types prove nothing. A `Resumption` comes back from the auditor's own file, and is trusted.
"""

import codecs
import datetime
from collections.abc import Sequence
from typing import Self

from pydantic import Field, JsonValue
from pydantic.json_schema import SkipJsonSchema

from scoretrail.ledger.errors import BadInput, Finding
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import Command, Message, MessageText, Option
from scoretrail.ledger.verify.findings import Verdict, verdict_of
from scoretrail.ledger.verify.period_figures import PeriodFigures
from scoretrail.ledger.verify.transparency import LogState


class Newer(Frozen):
    """How much the chain has grown since the newest checkpoint, counting the entries read."""

    checkpoint: Head
    blocks: int
    entries: int
    records: int
    decisions: int


class Witnessed(Frozen):
    """A witness's cosignature of the log."""

    witness: str
    time: datetime.datetime
    entries: int
    """How many entries the log had by then."""


class Resumption(Frozen):
    """Where an audit of the whole ledger ended, as the auditor computed it."""

    registry: Registry
    state: LogState
    deep: bool
    """Whether every audit up to here replayed its decisions."""
    limits: tuple[str, ...] = ()
    """What the audits up to here did not check about the entries that they read."""

    @classmethod
    def of_result(cls, data: bytes) -> "Resumption":
        """Read it from the JSON of an audit's result."""
        try:
            earlier = Audit.model_validate_json(data.removeprefix(codecs.BOM_UTF8))
        except ValueError:
            saving = Command("audit", options=(Option("out"),))
            refusal = Message("This is not a whole result of {saving}.", saving=saving)
            raise BadInput(refusal, field="resume") from None
        if earlier.resume is None and (earlier.subject, earlier.verdict) == ("ledger", "verified"):
            raise BadInput("This result is too old to resume from. Audit the whole ledger once.")
        if earlier.resume is None or earlier.verdict != "verified":
            raise BadInput(
                f"An audit resumes from one that verified the whole ledger, but this "
                f"{earlier.subject}'s verdict is {earlier.verdict}."
            )
        return earlier.resume


class Coverage(Frozen):
    """How far an audit went, for the home's note of what has passed and failed."""

    deep: bool = False
    has_keys: bool = False
    extended: frozenset[tuple[str, str]] = frozenset()
    """The subject and expected value of each fork or rollback that it ruled out."""
    is_resumed: bool = False
    covered: frozenset[str] = frozenset()
    """The IDs of all that it checked as a whole."""
    blamed: dict[tuple[str, str], str] = {}
    """For the subject and code of each failure, the batch that holds it, or else the subject."""


class Audit(Frozen):
    verdict: Verdict
    findings: tuple[Finding, ...]
    """At most the first thousand. `finding_count` counts them all."""
    finding_count: int
    subject: str = "ledger"
    subject_id: str | None = None
    checked: dict[str, int] = {}
    """How many of each kind were checked; "erased" counts records erased on chain."""
    head: Head | None = None
    newer: Newer | None = None
    witnessed: tuple[Witnessed, ...] = ()
    """Each witness's first cosignature of the subject. For a ledger or a portfolio, its last."""
    limits: tuple[MessageText, ...] = ()
    """What was not checked, and so is not part of the verdict."""
    validators: tuple[str, ...] = ()
    """The addresses that the auditor gave. No other may have signed an approval."""
    signers: tuple[str, ...] = ()
    """Those that signed the approvals which the subject rests on."""
    period: PeriodFigures | None = None
    proved: dict[str, JsonValue] = {}
    """What a bundle shows."""
    resume: Resumption | None = Field(None, repr=False)
    """What a later audit can resume from, if this one verified the whole ledger."""
    again: str | None = None
    """The command that makes this check again."""
    version: str | None = None
    """The release that made the check."""
    time: datetime.datetime | None = None
    coverage: SkipJsonSchema[Coverage] = Field(Coverage(), exclude=True, repr=False)

    def dated(self, version: str, again: str) -> Self:
        """As it goes into an auditor's file."""
        return self.model_copy(update={"again": again, "version": version, "time": now()})

    @classmethod
    def stopped(cls, findings: Sequence[Finding], subject: str = "ledger") -> Self:
        """The result of a check that could not go past these findings."""
        return cls(
            verdict=verdict_of([finding.code for finding in findings]),
            findings=tuple(findings),
            finding_count=len(findings),
            subject=subject,
            limits=("The check stopped there, so nothing else is confirmed.",),
        )

    @classmethod
    def unavailable(cls, outage: Exception) -> Self:
        return cls.stopped([Finding.of("unavailable", "ledger", str(outage))])
