"""Checks enrolments, reviews and rollbacks, as the contract does and further.

Whoever runs a chain can write any receipt into it, so an audit applies the contract's rules again.
A function named `fault_in...` returns what is wrong as a sentence, or None. The service asks the
same ones before it records a review. Who holds an enrolled key is taken on trust. No finding names
a person, since a verdict is filed.
"""

import datetime
from collections.abc import Container
from contextlib import suppress

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.approvals import (
    ApprovalEvent,
    ApprovalState,
    Enrolment,
    Review,
    Rollback,
)
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.encoding import person
from scoretrail.ledger.formats.kinds import kinds_of
from scoretrail.ledger.formats.legacy.decisions import allowed_a_namesake
from scoretrail.ledger.formats.manifests import NOTHING, Model, Run, SchemaVersion
from scoretrail.ledger.formats.moments import spelled
from scoretrail.ledger.formats.row_batches import TableVersion
from scoretrail.ledger.formats.signatures import signer_of
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.policy_provenance import faults_in_parts, policy_provenance
from scoretrail.ledger.verify.provenance import (
    Manifests,
    Provenance,
    provenance_of,
)
from scoretrail.ledger.verify.remarks import Remarks

_NOT_ENROLLED = "The signer was not an enrolled validator."
_OWN_REVIEW = (
    "The validator started this model's run, as a user or as a login. Another must review it."
)


def fault_in_signature(
    review: Review, model: Model, run: Run, enrolment: Enrolment, registry: Registry
) -> str | None:
    """What is wrong with a review, apart from its place in time."""
    if enrolment.validator != review.validator:
        return _NOT_ENROLLED
    if signer_of(review.digest(registry), bytes.fromhex(review.signature)) != review.validator:
        return "The signature is not the validator's for this model, report, policy and expiry."
    if review.report != model.report:
        return "The signature is for another report than the model's."
    if enrolment.actor == run.actor or review.validator == registry.account:
        return _OWN_REVIEW
    if by_namesake(run, enrolment) and not allowed_a_namesake(run, model):
        return _OWN_REVIEW
    return None


def fault_in_line(provenance: Provenance, enrolment: Enrolment) -> str | None:
    """A recalibration by someone else does not make a model's trainer independent of it."""
    for parent in provenance.line[1:]:
        if parent.run.actor == enrolment.actor or by_namesake(parent.run, enrolment):
            return _OWN_REVIEW
    return None


def fault_in_policy(
    manifests: Manifests,
    review: Review,
    enrolment: Enrolment,
    holders: Container[tuple[str, str]] = (),
) -> str | None:
    """The contract knows only the main model, so the policy's others are held to its rules here."""
    if review.policy is None:
        return None
    named = policy_provenance(manifests, review.model_id, review.policy)
    for id in review.policy.other_model_ids:
        for run in (each.run for each in named.models[id].line):
            is_holder = run.actor == enrolment.actor or (review.validator, run.actor) in holders
            if is_holder or by_namesake(run, enrolment):
                return (
                    f"The validator started the run of the model {id[:12]}, as a user or as a "
                    "login. Another must approve a policy that has it."
                )
    return next(faults_in_parts(named), None)


def by_namesake(run: Run, enrolment: Enrolment) -> bool:
    """Whether the run was started under the validator's name, as a user or as a login."""
    return person(run.by) == person(enrolment.name)


def own_review(run: Run) -> str:
    """For the validator who is refused, and not for a verdict."""
    return f"The validator started this model's run, as {run.by}. Another must review it."


def remark_on(review: Review, run: Run, enrolment: Enrolment, remarks: Remarks) -> None:
    if review.policy and review.policy.despite:
        remarks.add(
            f"0x{review.validator} approved model {review.model_id[:12]} although it had failed "
            f"a check: {review.policy.despite[0][:100]}."
        )
    if review.approved and by_namesake(run, enrolment):
        remarks.add(
            f"Model {review.model_id[:12]} was trained by a login and approved by a validator of "
            "the same name, who may be one person."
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
        return _NOT_ENROLLED
    if (review.validator, run.actor) in approvals.holders:
        return _OWN_REVIEW
    if review.sequence != approvals.reviews[review.model_id]:
        return "The signature has been used, or the model was reviewed again since it was made."
    if review.approved and review.expiry <= time.timestamp():
        return (
            f"The approval's expiry is already past: the clock reads {spelled(time.timestamp())}."
        )
    return fault_in_signature(review, model, run, enrolment.manifest, registry)


def check_approvals(inspection: Inspection, portfolio_id: str) -> list[Entry[ApprovalEvent]]:
    """Go through a portfolio's changes in the chain's order, and check each in the state it met.

    Each batch of decisions must name the approval that was live then. Returns the changes.
    """
    approvals, changes = ApprovalState(), []
    for event in inspection.history.of(*kinds_of(ApprovalEvent), DecisionBatch.kind):
        if event.arguments.get("portfolio_id", NOTHING) not in (portfolio_id, NOTHING):
            continue  # It is another portfolio's. Enrolments and dismissals belong to none.
        if event.kind == DecisionBatch.kind:
            live, claimed = approvals.live_id(portfolio_id), event.arguments["review_id"]
            if live != claimed and not inspection.failed:
                message = "The batch names an approval that was not live."
                inspection.note("decision-unapproved", event.id, message, live, claimed)
        elif entry := inspection.entry(event.id, ApprovalEvent):
            fault, time = None, event.anchor.time
            if isinstance(entry.manifest, Review):
                fault = _fault_in_review(inspection, entry.manifest, approvals, time)
            elif isinstance(entry.manifest, Rollback):
                fault = _fault_in_rollback(entry.manifest, approvals, time)
            if fault:
                inspection.note("approval-invalid", entry.id, fault)
            approvals.apply(entry)
            changes.append(entry)
    return changes


def verified_approvals(inspection: Inspection, portfolio_id: str) -> list[Entry[ApprovalEvent]]:
    """As `check_approvals`, but any finding is raised."""
    inspection.check_order()
    changes = check_approvals(inspection, portfolio_id)
    inspection.require_sound()
    return changes


def _fault_in_rollback(
    rollback: Rollback, approvals: ApprovalState, time: datetime.datetime
) -> str | None:
    for review in approvals.standing.values():
        if review.id == rollback.review_id and review.manifest.expiry > time.timestamp():
            return None
    return "The approval that it rolls back to no longer stood."


def _fault_in_review(
    inspection: Inspection, review: Review, approvals: ApprovalState, time: datetime.datetime
) -> str | None:
    model = inspection.entry(review.model_id, Model)
    run = inspection.entry(model.manifest.run_id, Run) if model else None
    if model is None or run is None:
        return None  # That entry has its own finding.
    registry = inspection.evidence.registry
    if fault := fault_in(review, model.manifest, run.manifest, approvals, registry, time):
        return fault
    enrolment = approvals.validators[review.validator].manifest
    remark_on(review, run.manifest, enrolment, inspection.remarks)
    if run.manifest.parent_model_id:
        with inspection.noting():
            return fault_in_line(provenance_of(inspection, model.id), enrolment)
    return None


def check_keys_and_policies(
    inspection: Inspection, changes: list[Entry[ApprovalEvent]], among: Container[str]
) -> None:
    """Check the changes with these IDs for the faults that the contract allows.

    Such a fault counts only against its own entry, so an audit of others passes over it.
    """
    approvals = ApprovalState()
    for entry in changes:
        if entry.id in among and (fault := _allowed_fault(inspection, entry, approvals)):
            inspection.note("approval-invalid", entry.id, fault)
        approvals.apply(entry)


def _allowed_fault(
    inspection: Inspection, entry: Entry[ApprovalEvent], approvals: ApprovalState
) -> str | None:
    if isinstance(change := entry.manifest, Enrolment):
        return _second_key(change, approvals)
    if not isinstance(change, Review):
        return None
    with suppress(IntegrityFailure, Unavailable):  # That has its finding where it is checked.
        apart = inspection.apart()
        enrolment = apart.require(change.enrolment_id, Enrolment).manifest
        fault = fault_in_policy(apart, change, enrolment, approvals.holders)
        return fault or _stale_version(apart, entry.id, change)
    return None


def _stale_version(inspection: Inspection, review_id: str, review: Review) -> str | None:
    """Under an earlier schema, a column that is now protected would need no confirmation."""
    if review.policy is None or review.policy.is_plain:
        return None
    history, present = inspection.history, dict[str | None, str]()
    for event in history.of(
        SchemaVersion.kind, TableVersion.kind, portfolio_id=review.portfolio_id
    ):
        if event.order > history.events[review_id].order:
            continue
        if event.kind == SchemaVersion.kind:
            present[None] = event.id
        else:
            present[inspection.require(event.id, TableVersion).manifest.name] = event.id
    if review.policy.schema_id != present.get(None):
        return "The policy names another schema than the portfolio had when it was signed."
    if not {*present.values()}.issuperset(review.policy.table_ids):
        return "The policy names another version of a table than there was when it was signed."
    return None


def _second_key(enrolment: Enrolment, approvals: ApprovalState) -> str | None:
    for other in (each.manifest for each in approvals.validators.values()):
        if person(other.name) == person(enrolment.name) and other.validator != enrolment.validator:
            return f"It gives a validator a second key, while 0x{other.validator} stands."
    return None
