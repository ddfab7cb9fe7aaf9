"""Checks a bundle against the auditor's own checkpoints or keys. It does no I/O.

Each fact that it gives is a named field of a part that was proved, and read by its own type.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial

from eth_abi.exceptions import DecodingError
from pydantic import JsonValue
from rlp.exceptions import RLPException

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats import artefacts, merkle
from scoretrail.ledger.formats.bundle import Bundle, ProvedRecord
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.encoding import commitment, leaf
from scoretrail.ledger.formats.exact_json import values_in
from scoretrail.ledger.formats.manifests import Batch, Erasure, SchemaVersion
from scoretrail.ledger.verify.bundle_decision import proved_decision
from scoretrail.ledger.verify.bundle_proofs import Anchored, includes, proved_entry, refuse
from scoretrail.ledger.verify.inspection import require_same_figures
from scoretrail.ledger.verify.provenance import declared_model, provenance_of
from scoretrail.ledger.verify.remarks import Remarks
from scoretrail.ledger.verify.trust import Trust
from scoretrail.ledger.verify.verdict import Audit

Facts = dict[str, JsonValue]
_LIMITS = {
    "record": (
        "A bundle cannot show that the record was not amended or erased later. An audit can.",
    ),
    "model": (
        "A bundle does not show whether the model was approved, or has been retired or replaced. "
        "`scoretrail live` does.",
        "It cannot show that the snapshot left no record out. An audit can.",
        "The model was not trained again, so its file, report and figures are only known to be "
        "those that were committed. `scoretrail reproduce` shows that its records give them.",
    ),
    "entry": (
        "A bundle shows that the entry and what it follows from were committed. It does not derive "
        "any of them again. An audit does.",
    ),
    "decision": (
        "A bundle cannot show that it holds every override, whether the model has been retired or "
        "replaced since, or whether one of its inputs had been marked protected. An audit and "
        "`scoretrail live` can.",
        "The model's records were not checked, nor whose key signed the approval. "
        "Compare its address with the one that the validator gives you.",
    ),
}
_PERSONAL = {"content", "uid", "values", "reasons", "flags", "note", "by", "approved_by"}
NOT_ON_CHAIN = (
    "Its blocks are those that the lender's log names. Only an audit shows that the log holds the "
    "whole chain and nothing else."
)
_UNNAMED = (
    "Without the UID secret, nothing ties a UID to a loan's key, or a portfolio's ID to its "
    "name. An audit shows whether two portfolios share a name."
)
_NOT_EXECUTED = (
    "The blocks were not executed again, so the operator could have written one that the "
    "contracts would refuse, such as a retired model's decision. An audit can show that."
)


def verify(
    bundle: Bundle, trust: Trust, *, personal: bool = False, needs_model: bool = True
) -> Audit:
    """With `personal`, the facts include what is about borrowers and staff.

    Without `needs_model`, a decision may pass although its bundle has no model to replay it by.
    """
    return judged(
        bundle.subject, bundle.subject_id, partial(_verified, bundle, trust, personal, needs_model)
    )


def judged(subject: str, id: str, check: Callable[[], Audit]) -> Audit:
    """Whatever goes wrong in reading hostile evidence is a finding."""
    try:
        return check()
    except IntegrityFailure as failure:
        return Audit.stopped(failure.findings, subject)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RLPException,
        DecodingError,
    ):
        message = "A proof or manifest in the evidence does not hold, or cannot be read."
        return Audit.stopped([Finding(code="bundle-altered", subject=id, message=message)], subject)


def _verified(bundle: Bundle, trust: Trust, personal: bool, needs_model: bool) -> Audit:
    remarks, undecided, counts = Remarks(), list[Finding](), Counter[str]()
    for each in trust.checkpoints:  # This says more than that the bundle's own proofs fail.
        if isinstance(each, Checkpoint):
            each.require_agreement(bundle.checkpoint)
    anchored = Anchored(bundle)
    vouching = anchored.vouching(bundle, trust)
    if bundle.subject == "decision" and not (bundle.records or bundle.sample):
        proved, is_replayed = proved_decision(anchored, bundle, remarks, undecided, needs_model)
        counts.update(decision=len(bundle.decisions), rescored=is_replayed)
    elif bundle.subject == "record" and not (bundle.artefacts or bundle.decisions or bundle.sample):
        proved = _history(anchored, bundle)
    elif bundle.subject == "model" and not bundle.decisions:
        proved = _model(anchored, bundle)
    elif bundle.subject == "entry" and not (bundle.records or bundle.decisions or bundle.sample):
        proved = proved_entry(anchored, bundle)
    else:
        refuse("bundle-surplus", bundle.subject_id, "The bundle's parts do not fit its subject.")
    anchored.require_all_used()
    if bundle.with_digest().digest != bundle.digest:
        refuse("bundle-altered", bundle.subject_id, "The bundle is not as it was made.")
    if undecided := vouching.open + undecided:
        return Audit.stopped(undecided, bundle.subject)
    counts.update(manifest=len(anchored.events), record=len(bundle.records))
    kept = [each.head for each in trust.checkpoints if isinstance(each, Checkpoint)]
    return Audit(
        verdict="verified",
        findings=(),
        finding_count=0,
        subject=bundle.subject,
        subject_id=bundle.subject_id,
        checked={"block": len(anchored.headers), **+counts},
        head=max(kept, key=lambda head: head.block, default=None),
        witnessed=tuple(vouching.witnessed),
        limits=(
            *vouching.limits,
            *_LIMITS[bundle.subject],
            _UNNAMED,
            *([_NOT_EXECUTED] if anchored.registry.embedded else []),
            *([NOT_ON_CHAIN] if anchored.leaves else []),
            *anchored.times.remarks(),
            *remarks,
        ),
        proved=proved if personal else _impersonal(proved),
    )


def _impersonal(facts: Facts) -> Facts:
    """What stays is pseudonymous, and is what an erasure leaves too."""
    kept: Facts = {}
    for name, value in facts.items():
        if name in ("versions", "sample", "overridden_by") and isinstance(value, list):
            kept[name] = [_impersonal(each) for each in value if isinstance(each, dict)]
        elif name not in _PERSONAL:
            kept[name] = value
    return kept


def _record(anchored: Anchored, record: ProvedRecord) -> tuple[Facts, bytes]:
    """What one version says, and its leaf hash. Its UID and number are the chain's own."""
    batch, event = (
        anchored.require(record.batch_id, Batch).manifest,
        anchored.events[record.batch_id],
    )
    uid, committed = event.uids[record.index], bytes.fromhex(record.commitment)
    version = event.versions[record.index] if event.versions else 1
    node = merkle.leaf_hash(leaf(uid, version, committed))
    if not includes(batch.root, batch.size, record.index, node, record.path):
        refuse("batch-altered", uid.hex(), "The record does not hash up to its batch's root.")
    if record.salt is None and record.content is None:
        anchored.take_erasure(Erasure, uid, batch, "record-destroyed")
    elif (
        commitment(bytes.fromhex(record.salt or ""), (record.content or "").encode()) != committed
        or not record.salt
    ):
        refuse(
            "record-altered",
            uid.hex(),
            f"Version {version} of the record is not what was committed.",
        )
    content: JsonValue = (
        None if record.content is None else {**values_in(record.content.encode(), uid)}
    )
    return {
        "uid": uid.hex(),
        "version": version,
        "time": str(event.anchor.time),
        "erased": content is None,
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
    provenance = provenance_of(anchored, bundle.subject_id)
    model, run, snapshot = provenance.model, provenance.run, provenance.snapshot
    schema = anchored.require(snapshot.schema_id, SchemaVersion).manifest
    if bundle.artefacts.keys() != set(artefacts.fields_of(model.manifest)):
        refuse("artefact-missing", model.id, "The bundle does not hold exactly the model's files.")
    for field, data in bundle.artefacts.items():
        artefacts.checked(
            model, field, {artefacts.file_name(model.manifest, field): bytes.fromhex(data)}.get
        )
    require_same_figures(model, snapshot, bytes.fromhex(bundle.artefacts["evaluation"]))
    declared_model(provenance, bytes.fromhex(bundle.artefacts["file"]))
    sampled: list[JsonValue] = []
    places = bundle.sample.places(snapshot.root, snapshot.rows) if bundle.sample else []
    for place, record in zip(places, bundle.records, strict=True):
        facts, node = _record(anchored, record)
        foreign = (
            anchored.require(record.batch_id, Batch).manifest.portfolio_id != schema.portfolio_id
        )
        if (
            foreign
            or record.snapshot_path is None
            or not includes(snapshot.root, snapshot.rows, place, node, record.snapshot_path)
        ):
            refuse(
                "snapshot-mismatch", facts["uid"], f"The record is not row {place} of the snapshot."
            )
        sampled.append(facts)
    return {
        "portfolio": schema.name,
        "portfolio_id": schema.portfolio_id,
        "rule": snapshot.rule.model_dump(mode="json"),
        **run.model_dump(
            mode="json",
            include={"snapshot_id", "recipe", "effort", "seed", "by", "parent_model_id"},
        ),
        "rows": snapshot.rows,
        **model.manifest.model_dump(mode="json", include={"features", "metrics", "file", "report"}),
        **({"sample_seed": bundle.sample.seed, "sample": sampled} if bundle.sample else {}),
    }
