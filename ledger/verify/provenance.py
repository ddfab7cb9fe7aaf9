"""A model's line of manifests, checked against the chain before any of its files is opened."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Protocol

from scoretrail.ledger.formats import artefacts
from scoretrail.ledger.formats.manifests import Model, Run, SchemaVersion, Snapshot
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.stored import Entry, M
from scoretrail.ledger.verify.inspection import Inspection


@dataclass(frozen=True)
class Provenance:
    model: Entry[Model]
    run: Run
    schema: Schema
    snapshot: Snapshot


class Manifests(Protocol):
    def require(self, id: str, cls: type[M]) -> Entry[M]: ...


def provenance_of(manifests: Manifests, model_id: str) -> Provenance:
    model = manifests.require(model_id, Model)
    run = manifests.require(model.manifest.run_id, Run).manifest
    snapshot = manifests.require(run.snapshot_id, Snapshot).manifest
    schema = manifests.require(snapshot.schema_id, SchemaVersion).manifest
    return Provenance(model, run, schema.definition, snapshot)


def trained_on(inspection: Inspection, model_id: str, among: Set[bytes]) -> set[bytes]:
    """Those of these UIDs that a model was trained on, whatever has become of them since.

    The history need have only the batches that hold them.
    """
    snapshot = inspection.require(provenance_of(inspection, model_id).run.snapshot_id, Snapshot)
    listed = artefacts.checked(snapshot, "members", inspection.evidence.source.artefact)
    members = Members.decode(listed)
    return {
        uid
        for batch_id in members.counts().keys() & inspection.history.events.keys()
        if not among.isdisjoint(uids := inspection.history.events[batch_id].uids)
        for position, uid in enumerate(uids)
        if uid in among and members.holds(batch_id, position)
    }
