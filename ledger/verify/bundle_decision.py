"""Checks a bundle's decision, its overrides and its approval."""

from typing import NamedTuple

from pydantic import JsonValue

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats.approvals import Enrolment, Review
from scoretrail.ledger.formats.artefacts import REPLAYING, file_name
from scoretrail.ledger.formats.bundle import Bundle, ProvedDecision
from scoretrail.ledger.formats.decisions import (
    Decision,
    DecisionBatch,
    DecisionErasure,
    Sealed,
    decision_id,
    leaf_hash,
    open_decision,
)
from scoretrail.ledger.formats.manifests import SchemaVersion
from scoretrail.ledger.formats.stored import Anchor
from scoretrail.ledger.messages import Message
from scoretrail.ledger.verify.approvals import (
    fault_in_line,
    fault_in_policy,
    fault_in_signature,
    remark_on,
)
from scoretrail.ledger.verify.bundle_proofs import Anchored, includes, refuse
from scoretrail.ledger.verify.findings import INCOMPLETE_CODES
from scoretrail.ledger.verify.policy import DecisionCheck
from scoretrail.ledger.verify.provenance import Provenance, provenance_of, require_allowed_inputs
from scoretrail.ledger.verify.remarks import Remarks
from scoretrail.ledger.verify.replay import Replayer
from scoretrail.ledger.verify.timing import BlockSpan, Previous

_NOT_REPLAYED = (
    "The decision was not replayed, so nothing here shows that the model gave this PD, these "
    "reasons and these flags."
)


class _Opened(NamedTuple):
    id: str
    decision: Decision
    sealed: Sealed | None
    batch: DecisionBatch
    anchor: Anchor

    def facts(self) -> dict[str, JsonValue]:
        sealed = self.sealed.model_dump(mode="json") if self.sealed else {"erased": True}
        return {
            "decision_id": self.id,
            **self.decision.model_dump(mode="json", exclude={"sealed", "notice"}),
            **sealed,
            "anchored": self.anchor.model_dump(mode="json", exclude={"transaction"}),
        }


def proved_decision(
    anchored: Anchored,
    bundle: Bundle,
    remarks: Remarks,
    undecided: list[Finding],
    needs_model: bool,
) -> tuple[dict[str, JsonValue], bool]:
    """Its facts, and whether it was replayed.

    Raises IntegrityFailure for a fault, and adds to `undecided` what cannot be settled.
    """
    original, *overrides = opened = [_open(anchored, proved) for proved in bundle.decisions]
    decision, numbers = original.decision, [each.decision.number for each in overrides]
    own = all(
        each.decision.overrides == original.id
        and each.decision.follows(decision)
        and original.id in each.batch.overridden
        for each in overrides
    )
    named = bundle.subject_id in [each.id for each in opened]
    if not (own and named and numbers == sorted(set(numbers))):
        refuse("decision-altered", bundle.subject_id, "The bundle holds other decisions than this.")
    if decision.overrides:
        refuse("decision-unapproved", original.id, "The override comes without its decision.")
    for each in overrides:
        if each.sealed and original.sealed and each.sealed.uid != original.sealed.uid:
            refuse("decision-unapproved", each.id, "The override is of another applicant.")
    if original.id in original.batch.overridden and not overrides:
        refuse("decision-missing", original.id, "Its batch lists an override that is withheld.")

    review = anchored.require(decision.review_id, Review)
    provenance = provenance_of(anchored, review.manifest.model_id)
    model, run = provenance.model.manifest, provenance.run
    enrolment = anchored.require(review.manifest.enrolment_id, Enrolment).manifest
    fault = fault_in_signature(review.manifest, model, run, enrolment, anchored.registry)
    fault = fault or fault_in_line(provenance, enrolment)
    if fault := fault or fault_in_policy(review.manifest, provenance):
        refuse("approval-invalid", review.id, fault)
    require_allowed_inputs(provenance)
    remark_on(review.manifest, run, enrolment, remarks)
    approval, previous = anchored.events[review.id].anchor, None
    for each in opened:
        embedded, expiry = anchored.registry.embedded, review.manifest.expiry
        span = BlockSpan(anchored.times, embedded, approval, expiry, approval, each.anchor)
        made = DecisionCheck(
            each.id, each.decision, each.sealed, each.batch.review_id, span, previous
        )
        findings = list(made.findings(review, remarks))
        if any(finding.code not in INCOMPLETE_CODES for finding in findings):
            raise IntegrityFailure(findings)
        undecided += findings
        previous = Previous(each.decision.time, each.anchor)
    if is_replayed := bool(bundle.artefacts):
        _replay(bundle, original, review.manifest, provenance)
    elif original.sealed is None:
        remarks.add(f"{_NOT_REPLAYED} Its inputs are erased.")
    # A release that knew only format 1 packed no model, but had no later model or notice either.
    elif needs_model and (anchored.leaves or model.file_format > 1 or decision.notice):
        message = Message(
            "The bundle has no model, so its PD and reasons cannot be checked. Ask for one with "
            "the model, or accept that with {switch.without_model}."
        )
        undecided.append(Finding.of("not-replayed", original.id, message))
    else:
        remarks.add(f"{_NOT_REPLAYED} The bundle has no model.")
    return original.facts() | {
        "portfolio": anchored.require(provenance.snapshot.schema_id, SchemaVersion).manifest.name,
        "validator": f"0x{enrolment.validator}",
        "approved_by": f"{enrolment.name} (0x{enrolment.validator})",
        "snapshot_id": run.snapshot_id,
        "overridden_by": [each.facts() for each in overrides],
    }, is_replayed


def _replay(bundle: Bundle, made: _Opened, review: Review, provenance: Provenance) -> None:
    if bundle.artefacts.keys() != {*REPLAYING} or made.sealed is None or review.policy is None:
        refuse("bundle-surplus", made.id, "The bundle holds other files than replay its decision.")
    files = {
        file_name(provenance.model.manifest, field): bytes.fromhex(data)
        for field, data in bundle.artefacts.items()
    }
    replayer = Replayer(review.policy, provenance, files.get)
    if parts := replayer.departures(made.decision, made.sealed):
        message = f"For its inputs, the model does not give the decision's {', '.join(parts)}."
        refuse("decision-mismatch", made.id, message)


def _open(anchored: Anchored, proved: ProvedDecision) -> _Opened:
    body = proved.body.encode()
    id, erased = decision_id(body), proved.salt is None and proved.sealed is None
    salt, content = bytes.fromhex(proved.salt or ""), (proved.sealed or "").encode()
    decision, sealed = open_decision(id, body, None if erased else salt, content)
    batch = anchored.require(proved.batch_id, DecisionBatch).manifest
    index = decision.number - batch.first
    included = includes(batch.root, batch.size, index, leaf_hash(id), proved.path)
    if decision.portfolio_id != batch.portfolio_id or not included:
        refuse("decision-altered", id, "The decision does not hash up to its batch's root.")
    if erased:
        anchored.take_erasure(DecisionErasure, bytes.fromhex(id), batch, "decision-destroyed")
    return _Opened(id, decision, sealed, batch, anchored.events[proved.batch_id].anchor)
