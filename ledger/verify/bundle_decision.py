"""Checks a bundle's decision, its overrides and its approval.

Each decision must hash up to a batch that the bundle proves. The approval must be validly signed,
the decision must follow from its policy, and the model, if the bundle has it, must give the same.
The applicant's values, and who holds the validator's key, are taken on trust.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats.approvals import Enrolment, Review
from scoretrail.ledger.formats.artefacts import REPLAYING, file_name
from scoretrail.ledger.formats.bundle import Bundle, ProvedDecision, ProvedSlice, artefact_key
from scoretrail.ledger.formats.decisions import (
    Decision,
    DecisionBatch,
    DecisionErasure,
    Sealed,
    decision_id,
    leaf_hash,
    open_decision,
)
from scoretrail.ledger.formats.encoding import commitment
from scoretrail.ledger.formats.legacy.decisions import was_bundled_without_model
from scoretrail.ledger.formats.manifests import SchemaVersion
from scoretrail.ledger.formats.row_batches import RowBatch
from scoretrail.ledger.formats.stored import Anchor, Entry
from scoretrail.ledger.messages import Message
from scoretrail.ledger.verify import tables
from scoretrail.ledger.verify.approvals import (
    fault_in_line,
    fault_in_policy,
    fault_in_signature,
    remark_on,
)
from scoretrail.ledger.verify.bundle_proofs import Anchored, Facts, includes, refuse
from scoretrail.ledger.verify.decision_rows import PlacedSlice, TableRows, fault_in_aggregates
from scoretrail.ledger.verify.findings import INCOMPLETE_CODES
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.period import Made
from scoretrail.ledger.verify.policy import DecisionCheck
from scoretrail.ledger.verify.policy_provenance import PolicyProvenance, policy_provenance
from scoretrail.ledger.verify.provenance import provenance_of, require_allowed_inputs
from scoretrail.ledger.verify.remarks import Remarks
from scoretrail.ledger.verify.replay import Replayer, mismatch, models_to_replay
from scoretrail.ledger.verify.timing import BlockSpan, Previous

_NOT_REPLAYED = (
    "The decision was not replayed, so nothing here shows that the model gave this PD, these "
    "reasons and these flags."
)
_ROWS_MAY_LACK = (
    "The aggregates follow from the rows in the bundle. It cannot show that the table had no more "
    "rows of this applicant by then. An audit can."
)


class Approval(NamedTuple):
    """One whose signature and policy have passed their checks."""

    review: Entry[Review]
    enrolment: Enrolment
    named: PolicyProvenance

    def span(self, anchored: Anchored, batch: Anchor) -> BlockSpan:
        approval = anchored.events[self.review.id].anchor
        return BlockSpan(
            times=anchored.times,
            embedded=anchored.registry.embedded,
            approval=approval,
            expiry=self.review.manifest.expiry,
            live=approval,  # A bundle shows no rollback.
            batch=batch,
        )


class _Opened(NamedTuple):
    id: str
    decision: Decision
    sealed: Sealed | None
    batch: DecisionBatch
    event: Event

    @property
    def anchor(self) -> Anchor:
        return self.event.anchor

    def facts(self) -> Facts:
        sealed = self.sealed.model_dump(mode="json") if self.sealed else {"erased": True}
        return {
            "decision_id": self.id,
            **self.decision.model_dump(mode="json", exclude={"sealed", "notice"}),
            **sealed,
            "anchored": self.anchor.model_dump(mode="json", exclude={"transaction"}),
        }


def proved_decision(
    anchored: Anchored, bundle: Bundle, remarks: Remarks, needs_model: bool
) -> tuple[Facts, list[Finding]]:
    """Its facts, and what cannot be settled. Raises IntegrityFailure for a fault."""
    original, *overrides = [_open(anchored, proved) for proved in bundle.decisions]
    _check_overrides(bundle.subject_id, original, overrides)
    approval = approval_of(anchored, original.decision.review_id, remarks)
    named, enrolment = approval.named, approval.enrolment
    unsettled = _check_policy(anchored, [original, *overrides], approval, remarks)
    made = Made(original.id, original.decision, original.sealed, original.event)
    check_sealed(anchored, approval, made, bundle.slices, remarks)
    provenance = named.models[original.decision.model_id]

    model, has_log = provenance.model.manifest, bool(anchored.leaves)
    if bundle.artefacts:
        _replay(bundle, original, named)
    elif original.sealed is None:
        remarks.add(f"{_NOT_REPLAYED} Its inputs are erased.")
    elif not needs_model or was_bundled_without_model(original.decision, model, has_log=has_log):
        remarks.add(f"{_NOT_REPLAYED} The bundle has no model.")
    else:
        message = Message(
            "The bundle has no model, so its PD and reasons cannot be checked. Ask for one with "
            "the model, or accept that with {switch.without_model}."
        )
        unsettled.append(Finding.of("not-replayed", original.id, message))

    facts: Facts = original.facts() | {
        "portfolio": anchored.require(provenance.snapshot.schema_id, SchemaVersion).manifest.name,
        "validator": f"0x{enrolment.validator}",
        "approved_by": f"{enrolment.name} (0x{enrolment.validator})",
        "snapshot_id": provenance.run.snapshot_id,
        "overridden_by": [each.facts() for each in overrides],
    }
    return facts, unsettled


def _open(anchored: Anchored, proved: ProvedDecision) -> _Opened:
    """Read a decision, and prove that its batch holds it."""
    body = proved.body.encode()
    id, is_erased = decision_id(body), proved.salt is None and proved.sealed is None
    if is_erased:
        decision, sealed = open_decision(id, body, salt=None, content=None)
    else:  # If only one of the two is withheld, the other does not hash to the commitment.
        salt, content = bytes.fromhex(proved.salt or ""), (proved.sealed or "").encode()
        decision, sealed = open_decision(id, body, salt, content)
    batch = anchored.require(proved.batch_id, DecisionBatch).manifest
    place = decision.number - batch.first
    is_in_batch = includes(batch.root, batch.size, place, leaf_hash(id), proved.path)
    if decision.portfolio_id != batch.portfolio_id or not is_in_batch:
        refuse("decision-altered", id, "The decision does not hash up to its batch's root.")
    if is_erased:
        anchored.take_erasure(DecisionErasure, bytes.fromhex(id), batch)
    return _Opened(id, decision, sealed, batch, anchored.events[proved.batch_id])


def _check_overrides(subject_id: str, original: _Opened, overrides: Sequence[_Opened]) -> None:
    """The bundle must hold one decision of the model, and then only its overrides, in order."""
    are_its_own = all(
        each.decision.overrides == original.id
        and each.decision.follows(original.decision)
        and original.id in each.batch.overridden
        for each in overrides
    )
    numbers = [each.decision.number for each in overrides]
    are_in_order = numbers == sorted(set(numbers))
    has_subject = any(each.id == subject_id for each in (original, *overrides))
    if not (are_its_own and are_in_order and has_subject):
        refuse("decision-altered", subject_id, "The bundle holds other decisions than this.")
    if original.decision.overrides:
        refuse("decision-unapproved", original.id, "The override comes without its decision.")
    for each in overrides:
        if each.sealed and original.sealed and each.sealed.uid != original.sealed.uid:
            refuse("decision-unapproved", each.id, "The override is of another applicant.")
    if original.id in original.batch.overridden and not overrides:
        refuse("decision-missing", original.id, "Its batch lists an override that is withheld.")


def approval_of(anchored: Anchored, id: str, remarks: Remarks) -> Approval:
    """Check the review that a decision names. Raises IntegrityFailure unless it approves."""
    entry = anchored.require(id, Review)
    review, provenance = entry.manifest, provenance_of(anchored, entry.manifest.model_id)
    enrolment = anchored.require(review.enrolment_id, Enrolment).manifest
    model, run = provenance.model.manifest, provenance.run
    fault = (
        fault_in_signature(review, model, run, enrolment, anchored.registry)
        or fault_in_line(provenance, enrolment)
        or fault_in_policy(anchored, review, enrolment)
    )
    if fault:
        refuse("approval-invalid", id, fault)
    if review.policy is None:
        refuse("decision-unapproved", id, "A decision names this rejection as its approval.")
    remark_on(review, run, enrolment, remarks)
    named = policy_provenance(anchored, review.model_id, review.policy)
    for each in named.models.values():
        require_allowed_inputs(each)
    return Approval(entry, enrolment, named)


def _check_policy(
    anchored: Anchored, decisions: Sequence[_Opened], approval: Approval, remarks: Remarks
) -> list[Finding]:
    """Hold each decision to its approval. Returns the findings that are no failures."""
    review, teller, previous, unsettled = approval.review, approval.named.teller, None, []
    for each in decisions:
        span = approval.span(anchored, each.anchor)
        live_id = each.batch.review_id
        check = DecisionCheck(
            each.id, each.decision, each.sealed, live_id, span, previous, teller=teller
        )
        findings = list(check.findings(review, remarks))
        if any(finding.code not in INCOMPLETE_CODES for finding in findings):
            raise IntegrityFailure(findings)
        unsettled += findings
        previous = Previous(each.decision.time, each.anchor)
    return unsettled


def check_sealed(
    anchored: Anchored,
    approval: Approval,
    made: Made,
    slices: Mapping[str, Sequence[ProvedSlice]],
    remarks: Remarks,
) -> None:
    """The retirements and the aggregates that a decision states. This needs no model file."""
    named, ruling = approval.named, made.sealed.ruling if made.sealed else None
    for id in ruling.retired if ruling else ():
        if not anchored.take_retirement(id, approval.review.id, made.batch.id):
            message = "The decision passes over a segment's model that is not shown to be retired."
            refuse("decision-mismatch", made.id, message)
    related = made.sealed.related if made.sealed else None
    seen = related.tables if related else {}
    if slices.keys() != {name for name in seen if seen[name].slices}:
        refuse("bundle-surplus", made.id, "The bundle holds other tables than its decision took.")
    rows = {
        name: TableRows(
            anchored.require(seen[name].last_batch_id, RowBatch).manifest,
            [
                _proved_slice(anchored, seen[name].uid or "", version, proved)
                for version, proved in enumerate(slices.get(name, ()), 1)
            ],
        )
        for name in seen
    }
    if made.sealed is None:
        return
    found = fault_in_aggregates(
        named, made.decision, made.sealed, lambda name, *_: rows[name], remarks
    )
    if found:
        refuse("decision-mismatch", made.id, found)
    if related:
        remarks.add(_ROWS_MAY_LACK)


def _proved_slice(anchored: Anchored, uid: str, version: int, proved: ProvedSlice) -> PlacedSlice:
    batch, committed = (
        anchored.require(proved.batch_id, RowBatch).manifest,
        bytes.fromhex(proved.commitment),
    )
    node = tables.leaf_hash(uid, version, committed)
    if not includes(batch.root, batch.slices, proved.index, node, proved.path):
        refuse("rows-altered", uid, "The slice does not hash up to its batch's root.")
    if proved.salt is None and proved.content is None:
        anchored.take_row_erasure(uid, batch)
        return PlacedSlice(batch, tables.Slice(uid, version, None))
    content = (proved.content or "").encode()
    if not proved.salt or commitment(bytes.fromhex(proved.salt), content) != committed:
        refuse("rows-altered", uid, "These rows are not what was committed.")
    return PlacedSlice(batch, tables.Slice(uid, version, content))


def _replay(bundle: Bundle, made: _Opened, named: PolicyProvenance) -> None:
    ids = models_to_replay(named, made.decision, made.sealed) if made.sealed else []
    files = {
        artefact_key(field, id, made.decision.model_id): file_name(
            named.models[id].model.manifest, field
        )
        for id in ids
        for field in REPLAYING
    }
    if bundle.artefacts.keys() != files.keys() or made.sealed is None:
        refuse("bundle-surplus", made.id, "The bundle holds other files than replay its decision.")
    by_name = {name: bytes.fromhex(bundle.artefacts[key]) for key, name in files.items()}
    if parts := Replayer(named, by_name.get).departures(made.decision, made.sealed):
        raise IntegrityFailure([mismatch(made.id, parts)])
