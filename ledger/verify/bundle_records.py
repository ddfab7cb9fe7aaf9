"""Checks the subject of a record's bundle, and of a model's with its sample of records.

For a record, it proves that each version from the first is in a committed batch. For a model, it
proves that its files are the committed ones, and that the sampled records are the rows of its
snapshot that the seed chooses. It takes the manifests from `bundle_proofs`, which has proved them.
"""

from typing import NamedTuple

from pydantic import JsonValue

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.bundle import Bundle, ProvedRecord
from scoretrail.ledger.formats.encoding import commitment, leaf
from scoretrail.ledger.formats.exact_json import values_in
from scoretrail.ledger.formats.manifests import Batch, Erasure, SchemaVersion, Snapshot
from scoretrail.ledger.verify.bundle_proofs import Anchored, Facts, includes, proved_files, refuse
from scoretrail.ledger.verify.inspection import require_same_figures
from scoretrail.ledger.verify.provenance import declared_model, provenance_of
from scoretrail.ledger.verify.records import FIRST_VERSION

_FACTS_OF_RUN = {"snapshot_id", "recipe", "effort", "seed", "by", "parent_model_id"}
_FACTS_OF_MODEL = {"features", "metrics", "file", "report"}


class _ProvedVersion(NamedTuple):
    """One version of a record. Its UID and number are the chain's, and not the bundle's word."""

    uid: str
    number: int
    portfolio_id: str
    leaf_hash: bytes
    facts: Facts


def proved_record(anchored: Anchored, bundle: Bundle) -> Facts:
    """The record's versions. None may be left out before the last one that is shown."""
    uid = bundle.subject_id
    if not bundle.records:
        refuse("record-missing", uid, "The bundle holds no version of the record.")
    versions: list[JsonValue] = []
    for number, record in enumerate(bundle.records, FIRST_VERSION):
        version = _proved_version(anchored, record)
        if version.uid != uid or version.number != number or record.snapshot_path is not None:
            refuse("record-missing", uid, f"The bundle lacks version {number} of the record.")
        versions.append(version.facts)
    return {"versions": versions}


def proved_model(anchored: Anchored, bundle: Bundle) -> Facts:
    provenance = provenance_of(anchored, bundle.subject_id)
    model, snapshot = provenance.model, provenance.snapshot
    schema = anchored.require(snapshot.schema_id, SchemaVersion).manifest
    files = proved_files(model, bundle)
    require_same_figures(model, snapshot, files["evaluation"])
    declared_model(provenance, files["file"])  # It raises if the file reads undeclared columns.
    sample = _proved_sample(anchored, bundle, snapshot, schema.portfolio_id)
    facts: Facts = {
        "portfolio": schema.name,
        "portfolio_id": schema.portfolio_id,
        "rule": snapshot.rule.model_dump(mode="json"),
        **provenance.run.model_dump(mode="json", include=_FACTS_OF_RUN),
        "rows": snapshot.rows,
        **model.manifest.model_dump(mode="json", include=_FACTS_OF_MODEL),
    }
    if bundle.sample:
        facts |= {"sample_seed": bundle.sample.seed, "sample": sample}
    return facts


def _proved_sample(
    anchored: Anchored, bundle: Bundle, snapshot: Snapshot, portfolio_id: str
) -> list[JsonValue]:
    """The bundle's records are exactly those rows of the snapshot that its seed chooses."""
    places = bundle.sample.places(snapshot.root, snapshot.held) if bundle.sample else []
    sample: list[JsonValue] = []
    for place, record in zip(places, bundle.records, strict=True):
        version = _proved_version(anchored, record)
        path = record.snapshot_path
        if (
            version.portfolio_id != portfolio_id
            or path is None
            or not includes(snapshot.root, snapshot.held, place, version.leaf_hash, path)
        ):
            message = f"The record is not row {place} of the snapshot."
            refuse("snapshot-mismatch", version.uid, message)
        sample.append({"uid": version.uid, **version.facts})
    return sample


def _proved_version(anchored: Anchored, record: ProvedRecord) -> _ProvedVersion:
    """Its commitment is in its batch, and it has either the committed content or an erasure."""
    batch = anchored.require(record.batch_id, Batch).manifest
    event = anchored.events[record.batch_id]
    uid = event.uids[record.index]
    number = event.versions[record.index] if event.versions else FIRST_VERSION
    leaf_hash = merkle.leaf_hash(leaf(uid, number, bytes.fromhex(record.commitment)))
    if not includes(batch.root, batch.size, record.index, leaf_hash, record.path):
        refuse("batch-altered", uid.hex(), "The record does not hash up to its batch's root.")
    content: JsonValue = None
    if record.salt is None and record.content is None:
        anchored.take_erasure(Erasure, uid, batch)
    else:
        content = {**values_in(_committed_content(record, uid, number), uid)}
    facts: Facts = {
        "version": number,
        "time": str(event.anchor.time),
        "erased": content is None,
        "content": content,
    }
    return _ProvedVersion(uid.hex(), number, batch.portfolio_id, leaf_hash, facts)


def _committed_content(record: ProvedRecord, uid: bytes, number: int) -> bytes:
    """The record's content, if it gives the commitment together with the salt."""
    salt, committed = record.salt, bytes.fromhex(record.commitment)
    content = None if record.content is None else record.content.encode()
    if salt is None or content is None or commitment(bytes.fromhex(salt), content) != committed:
        message = f"Version {number} of the record is not what was committed."
        refuse("record-altered", uid.hex(), message)
    return content
