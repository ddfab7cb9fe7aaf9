"""Checks a bundle against the auditor's own checkpoint. It does no I/O and opens no model."""

import orjson
from pydantic import JsonValue
from rlp.exceptions import RLPException

from scoretrail.ledger.audit.decisions import made_under
from scoretrail.ledger.audit.report import Audit
from scoretrail.ledger.audit.service import fault_in_signature
from scoretrail.ledger.bundles.anchors import Anchored, refuse
from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats import artefacts, decisions, merkle
from scoretrail.ledger.formats.bundle import Bundle, ProvedDecision, ProvedRecord
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.encoding import commitment, leaf
from scoretrail.ledger.formats.manifests import Batch, Erasure, Model, Run, SchemaVersion, Snapshot
from scoretrail.ledger.formats.service import Enrolment, Review

Facts = dict[str, JsonValue]
_LIMITS = {
    "record": "A bundle cannot show that the record was not amended or erased later. An audit can.",
    "model": "A bundle cannot show that the snapshot left no record out. An audit can.",
    "decision": "A bundle cannot show that no other override followed, and does not replay the "
    "score. An audit of the decision does both.",
}


def verify(bundle: Bundle, trusted: Checkpoint) -> Audit:
    try:
        anchored = Anchored(bundle, trusted)
        if bundle.subject == "decision" and not (
            bundle.artefacts or bundle.records or bundle.sample
        ):
            proved = _decisions(anchored, bundle)
        elif bundle.subject == "record" and not (
            bundle.artefacts or bundle.decisions or bundle.sample
        ):
            proved = _history(anchored, bundle)
        elif bundle.subject == "model" and not bundle.decisions:
            proved = _model(anchored, bundle)
        else:
            refuse(
                "bundle-surplus", bundle.subject_id, "The bundle's parts do not fit its subject."
            )
        anchored.require_all_used()
        if bundle.sealed().digest != bundle.digest:
            refuse("bundle-altered", bundle.subject_id, "The bundle is not as it was made.")
    except IntegrityFailure as failure:
        return Audit.stopped(failure.findings, bundle.subject)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RLPException):
        message = "A proof or manifest in the bundle does not hold, or cannot be read."
        finding = Finding(code="bundle-altered", subject=bundle.subject_id, message=message)
        return Audit.stopped([finding], bundle.subject)
    counts = {
        "block": anchored.blocks,
        "manifest": len(anchored.events),
        "record": len(bundle.records),
    }
    return Audit(
        verdict="verified",
        findings=(),
        finding_count=0,
        subject=bundle.subject,
        subject_id=bundle.subject_id,
        checked={kind: count for kind, count in counts.items() if count},
        head=trusted.head,
        limits=(_LIMITS[bundle.subject],),
        proved=proved,
    )


def _record(anchored: Anchored, record: ProvedRecord) -> tuple[Facts, bytes]:
    """What one version says, and its leaf hash. Its UID and number are the chain's own."""
    batch, event = anchored.take(record.batch_id, Batch).manifest, anchored.events[record.batch_id]
    uid, committed = event.uids[record.index], bytes.fromhex(record.commitment)
    version = event.versions[record.index] if event.versions else 1
    node = merkle.leaf_hash(leaf(uid, version, committed))
    if not _includes(batch.root, batch.size, record.index, node, record.path):
        refuse("batch-altered", uid.hex(), "The record does not hash up to its batch's root.")
    if record.salt is None and record.content is None:
        anchored.take_erasure(Erasure, uid, "record-destroyed")
    elif (
        commitment(bytes.fromhex(record.salt or ""), (record.content or "").encode()) != committed
        or not record.salt
    ):
        refuse(
            "record-altered",
            uid.hex(),
            f"Version {version} of the record is not what was committed.",
        )
    content = orjson.loads(record.content) if record.content else None
    return {
        "uid": uid.hex(),
        "version": version,
        "time": str(event.anchor.time),
        "content": content,
    }, node


def _history(anchored: Anchored, bundle: Bundle) -> Facts:
    versions: list[JsonValue] = []
    for number, record in enumerate(bundle.records, 1):
        facts, _ = _record(anchored, record)
        if (facts.pop("uid"), facts["version"], record.snapshot_path) != (
            bundle.subject_id,
            number,
            None,
        ):
            refuse(
                "record-missing",
                bundle.subject_id,
                f"The bundle lacks version {number} of the record.",
            )
        versions.append(facts)
    if not versions:
        refuse("record-missing", bundle.subject_id, "The bundle holds no version of the record.")
    return {"versions": versions}


def _model(anchored: Anchored, bundle: Bundle) -> Facts:
    model = anchored.take(bundle.subject_id, Model)
    run = anchored.take(model.manifest.run_id, Run).manifest
    snapshot = anchored.take(run.snapshot_id, Snapshot).manifest
    schema = anchored.take(snapshot.schema_id, SchemaVersion).manifest
    if bundle.artefacts.keys() != set(artefacts.fields_of(model.manifest)):
        refuse("artefact-missing", model.id, "The bundle does not hold exactly the model's files.")
    for field, data in bundle.artefacts.items():
        artefacts.checked(
            model, field, {artefacts.file_name(model.manifest, field): bytes.fromhex(data)}.get
        )
    sampled: list[JsonValue] = []
    places = bundle.sample.places(snapshot.root, snapshot.rows) if bundle.sample else []
    for place, record in zip(places, bundle.records, strict=True):
        facts, node = _record(anchored, record)
        if record.snapshot_path is None or not _includes(
            snapshot.root, snapshot.rows, place, node, record.snapshot_path
        ):
            refuse(
                "snapshot-mismatch", facts["uid"], f"The record is not row {place} of the snapshot."
            )
        sampled.append(facts)
    return {
        "portfolio": schema.name,
        **run.model_dump(mode="json", include={"snapshot_id", "recipe", "effort", "seed", "by"}),
        "rows": snapshot.rows,
        **model.manifest.model_dump(mode="json", include={"features", "metrics", "file", "report"}),
        **({"sample_seed": bundle.sample.seed, "sample": sampled} if bundle.sample else {}),
    }


def _decision(anchored: Anchored, proved: ProvedDecision) -> tuple[decisions.Decision, Facts]:
    body = proved.body.encode()
    id, decision = decisions.decision_id(body), decisions.Decision.model_validate_json(body)
    batch = anchored.take(proved.batch_id, decisions.DecisionBatch).manifest
    index, node = decision.number - batch.first, decisions.leaf_hash(id)
    included = _includes(batch.root, batch.size, index, node, proved.path)
    if decision.portfolio_id != batch.portfolio_id or not included:
        refuse("decision-altered", id, "The decision does not hash up to its batch's root.")
    salt, sealed = bytes.fromhex(proved.salt or ""), (proved.sealed or "").encode()
    if proved.salt is None and proved.sealed is None:
        anchored.take_erasure(decisions.DecisionErasure, bytes.fromhex(id), "decision-destroyed")
    elif not salt or commitment(salt, sealed).hex() != decision.sealed:
        refuse("decision-altered", id, "The decision's inputs or reasons are not those it sealed.")
    facts = decision.model_dump(mode="json", exclude={"portfolio_id", "sealed"})
    return decision, {
        "decision_id": id,
        **facts,
        **(orjson.loads(sealed) if sealed else {"erased": True}),
    }


def _decisions(anchored: Anchored, bundle: Bundle) -> Facts:
    (decision, facts), *overrides = [_decision(anchored, proved) for proved in bundle.decisions]
    id, numbers = facts["decision_id"], [override.number for override, _ in overrides]
    own = all(override.overrides == id and override.follows(decision) for override, _ in overrides)
    named = bundle.subject_id in (id, *(each["decision_id"] for _, each in overrides))
    if not (own and named and numbers == sorted(set(numbers))):
        refuse("decision-altered", bundle.subject_id, "The bundle holds other decisions than this.")

    review = anchored.take(decision.review_id, Review)
    model = anchored.take(review.manifest.model_id, Model).manifest
    run = anchored.take(model.run_id, Run).manifest
    enrolment = anchored.take(review.manifest.enrolment_id, Enrolment).manifest
    fault = fault_in_signature(review.manifest, model, run, enrolment.actor, anchored.registry)
    if fault or enrolment.validator != review.manifest.validator:
        refuse("approval-invalid", review.id, fault or "The signer was not an enrolled validator.")
    batch = anchored.take(bundle.decisions[0].batch_id, decisions.DecisionBatch).manifest
    live = batch.review_id == review.id and review.manifest.approved
    if decision.overrides or not (live and made_under(decision, review)):
        refuse("decision-unapproved", id, "It was not made by the live model within its approval.")
    return facts | {
        "approved_by": f"{enrolment.name} (0x{enrolment.validator})",
        "snapshot_id": run.snapshot_id,
        "overridden_by": [each for _, each in overrides],
    }


def _includes(root: str, size: int, index: int, node: bytes, path: tuple[str, ...]) -> bool:
    return merkle.includes(
        bytes.fromhex(root), size, index, node, [bytes.fromhex(part) for part in path]
    )
