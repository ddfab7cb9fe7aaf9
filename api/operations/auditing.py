"""Lineage, a server's audit of itself, and the bundles that an auditor takes away."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import operation
from scoretrail.ledger.activity.bundles import reads_of
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.formats.bundle import MAX_SAMPLE, Bundle, Sample
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.notes import Note
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.queries import lineage
from scoretrail.ledger.shown import Shown
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.verdict import Audit
from scoretrail.ledger.verify.witnesses import TrustedKeys

if TYPE_CHECKING:
    from scoretrail.ledger.audit.past_audits import PastAudit


class AuditChecks(Frozen):
    deep: bool = False
    """Execute the chain, and score each decision again."""
    log: Annotated[str | None, Shown(form="KEY")] = None
    """The log's public key."""
    witnesses: Annotated[tuple[str, ...], Shown(form="KEY", option="witness")] = ()
    """The public key of a witness that must have cosigned."""

    def options(self, subject: str | None, kept: Sequence[Checkpoint | Note]) -> AuditOptions:
        keys = TrustedKeys.parse(self.log, self.witnesses)
        return AuditOptions(subject, kept, self.deep, keys=keys)


class AuditRequest(AuditChecks):
    subject: str | None = None
    """Any ID or portfolio. By default, the whole ledger."""
    checkpoints: tuple[Checkpoint, ...] = ()
    """Those that you have kept."""


class BundleRequest(Frozen):
    sample: Annotated[int, Shown("Records")] = Field(0, ge=0, le=MAX_SAMPLE)
    """Add so many of a model's records."""
    seed: int = Field(0, ge=0, lt=2**53)
    """It picks the sample, so the auditor should choose it."""
    without_model: bool = False
    """Leave a decision's model out. The decision then cannot be replayed."""

    @property
    def wanted(self) -> Sample | None:
        return Sample(size=self.sample, seed=self.seed) if self.sample else None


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
    """An audit against checkpoints, or a deep one."""
    call.require_subject(request.subject)
    return audited(call, request.options(request.subject, request.checkpoints)).audit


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

    Save the body byte for byte.
    """
    from scoretrail.ledger.audit.bundles import pack

    packed = pack(call.home, id, request.wanted, with_model=not request.without_model)
    call.note(*reads_of(packed))
    return packed
