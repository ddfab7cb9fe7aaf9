"""Lineage, a server's audit of itself, and the bundles that an auditor takes away."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import operation
from scoretrail.ledger.activity.bundles import reads_of
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.bundle import MAX_SAMPLE, Bundle, Sample
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.formats.notes import Note
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.queries import lineage
from scoretrail.ledger.shown import Shown
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.signers import parse_addresses
from scoretrail.ledger.verify.verdict import Audit
from scoretrail.ledger.verify.witnesses import TrustedKeys

if TYPE_CHECKING:
    from scoretrail.ledger.audit.past_audits import PastAudit


_OWN_AUDIT = (
    "The lender's server made this audit, and drew any seed that you did not give. For a verdict "
    "that is not the lender's word, audit from your own machine or verify the period's bundle."
)


class AuditChecks(Frozen):
    deep: bool = False
    """Execute the chain, and score each decision again."""
    log: Annotated[str | None, Shown(form="KEY")] = None
    """The log's public key."""
    witnesses: Annotated[tuple[str, ...], Shown(form="KEY", option="witness")] = ()
    """The public key of a witness that must have cosigned."""
    validators: Annotated[tuple[str, ...], Shown(form="ADDRESS", option="validator")] = ()
    """The address of a validator who may have signed. An approval by any other key fails."""

    def options(self, subject: str | None, kept: Sequence[Checkpoint | Note]) -> AuditOptions:
        keys = TrustedKeys.parse(self.log, self.witnesses)
        return AuditOptions(
            subject, kept, self.deep, keys=keys, validators=parse_addresses(self.validators)
        )


class PeriodChoice(Frozen):
    since: Annotated[str | None, Shown(form="TIME")] = None
    """Of a portfolio, the decisions from this day or moment on. A day is one of UTC."""
    until: Annotated[str | None, Shown(form="TIME")] = None
    """And up to this moment, or to the end of this day."""

    @property
    def period(self) -> DecisionPeriod | None:
        if self.since is None and self.until is None:
            return None
        return DecisionPeriod.parse(self.since, self.until)


class AuditChoices(PeriodChoice, AuditChecks):
    sample: int = Field(0, ge=0, le=MAX_SAMPLE)
    """Replay so many of the period's decisions."""
    seed: int | None = Field(None, ge=0, lt=2**53)
    """It draws the sample. By default, a random one, which the result gives."""
    personal: bool = False
    """Show the sample's values and the names of staff."""

    def options(self, subject: str | None, kept: Sequence[Checkpoint | Note]) -> AuditOptions:
        if self.seed is not None and not self.sample:
            raise BadInput.of("{option.seed} draws a sample, so give {option.sample} too.")
        sample = Sample.of(self.sample, self.seed) if self.sample else None
        period = self.period or (DecisionPeriod.parse(None, None) if sample else None)
        checks = super().options(subject, kept)
        return replace(checks, period=period, sample=sample, personal=self.personal)


class AuditRequest(AuditChoices):
    subject: str | None = None
    """Any ID or portfolio. By default, the whole ledger."""
    checkpoints: tuple[Checkpoint, ...] = ()
    """Those that you have kept."""


class BundleRequest(PeriodChoice):
    sample: int = Field(0, ge=0, le=MAX_SAMPLE)
    """Add so many of a model's records, or of a period's decisions."""
    seed: int | None = Field(None, ge=0, lt=2**53)
    """It draws the sample, so the auditor should choose it. By default, 0 for a model and a random
    one for a period."""
    without_model: bool = False
    """Leave a decision's model out. The decision then cannot be replayed."""

    def require_subject(self, typed: str) -> None:
        """With no period it must be an ID, but the user may have meant a portfolio."""
        if self.period is None:
            try:
                ids.prefix(typed)
            except BadInput as refusal:
                raise BadInput.of(
                    "{refusal} For a portfolio, give a period by {option.since} or {option.until}.",
                    refusal=refusal,
                ) from None

    def seeded(self) -> Self:
        """With its seed settled, which is best done on the auditor's machine."""
        if not (self.period and self.sample):
            return self
        return self.model_copy(update={"seed": Sample.of(self.sample, self.seed).seed})

    @property
    def wanted(self) -> Sample | None:
        return Sample(size=self.sample, seed=self.seed or 0) if self.sample else None


@operation("GET", "/lineage/{id}", "browse")
def show_lineage(call: Call, id: str) -> lineage.Lineage:
    """What something was made from and what used it: for a record, its snapshots and models."""
    with_outcomes = call.user.may("read-decisions")
    found = lineage.lineage(call.home, id, with_outcomes=with_outcomes)
    if with_outcomes and found.kind in ("decision", "override"):
        call.note(Event("read-decision", found.id))
    return found


@operation("GET", "/audit", "examine")
def audit_ledger(call: Call) -> Audit:
    """The server's audit of its whole ledger. The status is 200 for every verdict."""
    return audit_against(call, AuditRequest())


@operation("GET", "/audit/{id}", "examine")
def audit_subject(call: Call, id: str) -> Audit:
    """Audit a record, a model, a decision, a portfolio, or anything else that has an ID."""
    return audit_against(call, AuditRequest(subject=id))


@operation("POST", "/audit", "examine", narrows=True)
def audit_against(call: Call, request: AuditRequest) -> Audit:
    """An audit against checkpoints or validators' keys, a deep one, or one of a period.

    That of a period shows outcomes, and so takes an auditor.
    """
    call.require_subject(request.subject)
    options = request.options(request.subject, request.checkpoints)
    if options.period:
        call.require("read-decisions")
    result = audited(call, options).audit
    return (
        result.model_copy(update={"limits": (_OWN_AUDIT, *result.limits)})
        if options.period
        else result
    )


def audited(call: Call, options: AuditOptions) -> "PastAudit":
    """The server's own audit. Witnesses that must have cosigned are asked to first."""
    from scoretrail.ledger.audit.checkpoints import ask_witnesses
    from scoretrail.pipeline.services import auditing

    if options.keys and options.keys.witnesses:
        ask_witnesses(call.home)
    return auditing.audit(call.home, call.user.name, options)


@operation("GET", "/bundles/{id}", "evidence", "writes")
def bundle(call: Call, id: str, request: BundleRequest) -> Bundle:
    """What proves a record, model, decision or model's export offline.

    For a period, give a portfolio's name or ID. Save the body byte for byte.
    """
    from scoretrail.ledger.audit.bundles import pack
    from scoretrail.ledger.audit.period_bundles import pack_period

    request.require_subject(id)
    if period := request.period:
        if request.without_model:
            raise BadInput("Only a decision's bundle can leave out its model.")
        packed = pack_period(call.home, id, period, request.seeded().wanted)
    else:
        packed = pack(call.home, id, request.wanted, with_model=not request.without_model)
    call.note(*reads_of(packed))
    return packed
