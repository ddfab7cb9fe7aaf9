"""Checks reviews and rollbacks again, since whoever runs a chain can write any receipt into it."""

import datetime
from collections.abc import Container

from scoretrail.ledger.formats.approvals import (
    ApprovalEvent,
    ApprovalState,
    Enrolment,
    Review,
    Rollback,
)
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.encoding import LOCAL, person
from scoretrail.ledger.formats.kinds import kinds_of
from scoretrail.ledger.formats.manifests import NOTHING, Model, Run
from scoretrail.ledger.formats.moments import spelled
from scoretrail.ledger.formats.signatures import signer_of
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import Provenance, provenance_of, sound_provenance
from scoretrail.ledger.verify.remarks import Remarks


def fault_in_signature(
    review: Review, model: Model, run: Run, enrolment: Enrolment, registry: Registry
) -> str | None:
    """What is wrong with a review, apart from its place in time."""
    if enrolment.validator != review.validator:
        return "The signer was not an enrolled validator."
    if signer_of(review.digest(registry), bytes.fromhex(review.signature)) != review.validator:
        return "The signature is not the validator's for this model, report, policy and expiry."
    if review.report != model.report:
        return "The signature is for another report than the model's."
    same = enrolment.actor == run.actor or review.validator == registry.account
    # The first release let a login's model be reviewed by the validator of the same name.
    allowed = run.by.startswith(LOCAL) and run.libraries.get("scoretrail") == "0.1.0"
    allowed &= model.file_format == 1
    return own_review(run) if same or (by_namesake(run, enrolment) and not allowed) else None


def fault_in_line(provenance: Provenance, enrolment: Enrolment) -> str | None:
    """A recalibration by someone else does not make a model's trainer independent of it."""
    runs = (each.run for each in provenance.line[1:])
    own = (run for run in runs if run.actor == enrolment.actor or by_namesake(run, enrolment))
    return next(map(own_review, own), None)


def fault_in_policy(review: Review, provenance: Provenance) -> str | None:
    if review.policy and review.policy.population != provenance.population:
        return "The policy has another population than the loans that the model was trained on."
    if review.policy and review.policy.version < provenance.model.manifest.file_format:
        return "The policy follows the rules of an earlier release than its model's."
    return None


def by_namesake(run: Run, enrolment: Enrolment) -> bool:
    return person(run.by) == person(enrolment.name)


def own_review(run: Run) -> str:
    return f"The validator started this model's run, as {run.by}. Another must review it."


def remark_on(review: Review, run: Run, enrolment: Enrolment, remarks: Remarks) -> None:
    if review.policy and review.policy.despite:
        remarks.add(
            f"{enrolment.name} approved model {review.model_id[:12]} although it had failed a "
            f"check: {review.policy.despite[0][:100]}."
        )
    if review.approved and by_namesake(run, enrolment):
        remarks.add(
            f"Model {review.model_id[:12]} was trained by {run.by} and approved by "
            f"{enrolment.name}, who may be one person."
        )


def fault_in(
    review: Review,
    model: Model,
    run: Run,
    approvals: ApprovalState,
    registry: Registry,
    time: datetime.datetime,
) -> str | None:
    """Why the contract must refuse this review, after these `approvals`."""
    enrolment = approvals.validators.get(review.validator)
    if enrolment is None or enrolment.id != review.enrolment_id:
        return "The signer was not an enrolled validator."
    if (review.validator, run.actor) in approvals.holders:
        return own_review(run)
    if review.sequence != approvals.reviews[review.model_id]:
        return "The signature has been used, or the model was reviewed again since it was made."
    if review.approved and review.expiry <= time.timestamp():
        return (
            f"The approval's expiry is already past: the clock reads {spelled(time.timestamp())}."
        )
    return fault_in_signature(review, model, run, enrolment.manifest, registry)


def check_approvals(inspection: Inspection, portfolio_id: str) -> list[Entry[ApprovalEvent]]:
    """A portfolio's reviews, retirements and rollbacks, each checked in the state it met."""
    approvals, changes = ApprovalState(), []
    for event in inspection.history.of(*kinds_of(ApprovalEvent), DecisionBatch.kind):
        if event.arguments.get("portfolio_id", NOTHING) not in (portfolio_id, NOTHING):
            continue
        if event.kind == DecisionBatch.kind:
            live, claimed = approvals.live_id(portfolio_id), event.arguments["review_id"]
            if live != claimed and not inspection.failed:
                message = "The batch names an approval that was not live."
                inspection.note("decision-unapproved", event.id, message, live, claimed)
        elif entry := inspection.entry(event.id, ApprovalEvent):
            if fault := _fault(inspection, entry.manifest, approvals, event.anchor.time):
                inspection.note("approval-invalid", entry.id, fault)
            approvals.apply(entry)
            changes.append(entry)
    return changes


def verified_approvals(inspection: Inspection, portfolio_id: str) -> list[Entry[ApprovalEvent]]:
    inspection.check_order()
    changes = check_approvals(inspection, portfolio_id)
    inspection.require_sound()
    return changes


def _fault(
    inspection: Inspection, change: ApprovalEvent, approvals: ApprovalState, time: datetime.datetime
) -> str | None:
    if isinstance(change, Rollback):
        expiries = {review.id: review.manifest.expiry for review in approvals.standing.values()}
        if expiries.get(change.review_id, 0) <= time.timestamp():
            return "The approval that it rolls back to no longer stood."
    if isinstance(change, Review):
        model = inspection.entry(change.model_id, Model)
        if model and (run := inspection.entry(model.manifest.run_id, Run)):
            registry = inspection.evidence.registry
            if fault := fault_in(change, model.manifest, run.manifest, approvals, registry, time):
                return fault
            enrolment = approvals.validators[change.validator].manifest
            remark_on(change, run.manifest, enrolment, inspection.remarks)
            if run.manifest.parent_model_id:
                with inspection.noting():
                    return fault_in_line(provenance_of(inspection, model.id), enrolment)
    return None


def check_keys_and_policies(
    inspection: Inspection, changes: list[Entry[ApprovalEvent]], among: Container[str]
) -> None:
    """The contract allows these faults, so each counts only against its own entry."""
    approvals = ApprovalState()
    for entry in changes:
        fault = None
        match change := entry.manifest if entry.id in among else None:
            case Enrolment():
                fault = _second_key(change, approvals)
            case Review() if provenance := sound_provenance(inspection, change.model_id):
                fault = fault_in_policy(change, provenance)
        if fault:
            inspection.note("approval-invalid", entry.id, fault)
        approvals.apply(entry)


def _second_key(enrolment: Enrolment, approvals: ApprovalState) -> str | None:
    for other in (each.manifest for each in approvals.validators.values()):
        if person(other.name) == person(enrolment.name) and other.validator != enrolment.validator:
            return f"It gives {enrolment.name} a second key, while 0x{other.validator} stands."
    return None
