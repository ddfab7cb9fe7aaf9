"""A model's line of manifests, checked against the chain before any of its files is opened."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats import artefacts
from scoretrail.ledger.formats.manifests import (
    Manifest,
    Model,
    Run,
    SchemaVersion,
    Snapshot,
)
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.model_file import ModelSpec
from scoretrail.ledger.formats.model_reader import read_model
from scoretrail.ledger.formats.population import Condition
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.stored import Entry, M
from scoretrail.ledger.verify.inspection import Inspection

MAX_LINE = 100


@dataclass(frozen=True)
class Provenance:
    model: Entry[Model]
    run: Run
    schema: Schema
    snapshot: Snapshot
    parent: "Provenance | None" = None
    """Of the model that this one recalibrates."""

    @property
    def line(self) -> list["Provenance"]:
        """Itself, and then each model that it follows from."""
        return [self, *(self.parent.line if self.parent else ())]

    @property
    def trained(self) -> "Provenance":
        """Of the model whose ranking this one has."""
        return self.line[-1]

    @property
    def population(self) -> tuple[Condition, ...]:
        """The snapshot's conditions that a policy holds applicants to.

        A limit on dates, or on a column that only marks a sample, says nothing about applicants.
        """
        known = (c for c in self.schema.columns if c.role in ("feature", "protected"))
        columns = {c.name for c in known if c.type != "date"} - self._named_by("exclude")
        return tuple(each for each in self.snapshot.rule.where if each.column in columns)

    def may_read(self, name: str) -> bool:
        """By the schema and the settings under which the model was trained."""
        schema = self.trained.schema
        if name not in schema.names("feature", "excluded"):
            return False
        column = schema.column(name)
        is_forced = name in self._named_by("force") | self._named_by("bins")
        return name not in self._named_by("exclude") and (column.role == "feature" or is_forced)

    def _named_by(self, setting: str) -> set[str]:
        given = self.trained.run.settings.get(setting)
        return set(map(str, given)) if isinstance(given, list | dict) else set()


class Manifests(Protocol):
    def require(self, id: str, cls: type[M]) -> Entry[M]: ...


def provenance_of(manifests: Manifests, model_id: str, place: int = 1) -> Provenance:
    """`place` is the model's in the line of one that follows from it."""
    if place > MAX_LINE:
        message = f"The model is one of a line of over {MAX_LINE} recalibrations."
        raise IntegrityFailure.of("link-broken", model_id, message)
    model = manifests.require(model_id, Model)
    run = manifests.require(model.manifest.run_id, Run).manifest
    snapshot = manifests.require(run.snapshot_id, Snapshot).manifest
    schema = manifests.require(snapshot.schema_id, SchemaVersion).manifest
    parent = (
        provenance_of(manifests, run.parent_model_id, place + 1) if run.parent_model_id else None
    )
    if fault := run.fault(lambda id, cls: manifests.require(id, cls).manifest):
        raise IntegrityFailure.of("link-broken", model.manifest.run_id, fault)
    return Provenance(model, run, schema.definition, snapshot, parent)


def require_declared_inputs(provenance: Provenance, spec: ModelSpec) -> None:
    """People are shown the manifest's inputs, so the file may add only the origination."""
    model, schema = provenance.model, provenance.trained.schema
    read = {column.name for column in spec.columns}
    origins = {name for f in spec.features if f.kind == "days" for name in f.against}
    origins |= {column.origin for column in spec.columns if column.origin}
    origins -= {name for f in spec.features for name in f.of}
    allowed = {schema.origination}
    if not (schema.origination or any(column.facts for column in schema.columns)):
        # Before there were facts, a name could mark the origination.
        allowed = {c.name for c in schema.columns if c.type == "date" and c.role != "protected"}
    unlisted = origins & allowed
    declared = {*model.manifest.features}
    if differing := sorted((read - unlisted - declared) | (declared - read)):
        message = (
            f"The model's file and its manifest disagree on whether it reads {differing[0]!r}."
        )
        raise IntegrityFailure.of("manifest-contradicted", model.id, message)
    require_allowed_inputs(provenance)


def require_allowed_inputs(provenance: Provenance) -> None:
    for name in provenance.model.manifest.features:
        if not provenance.may_read(name):
            message = f"The model reads {name!r}, which its schema or its settings rule out."
            raise IntegrityFailure.of("manifest-contradicted", provenance.model.id, message)


def declared_model(provenance: Provenance, file: bytes) -> ModelSpec:
    try:
        spec = read_model(file)
    except (ArithmeticError, ValueError):
        message = "The model's file cannot be read."
        raise IntegrityFailure.of("artefact-malformed", provenance.model.id, message) from None
    require_declared_inputs(provenance, spec)
    return spec


def sound_provenance(inspection: Inspection, model_id: str) -> Provenance | None:
    """None if one of its entries is at fault. That has its finding where it is checked itself."""
    with suppress(IntegrityFailure, Unavailable):
        return provenance_of(Inspection(inspection.evidence), model_id)
    return None


def check_claims(inspection: Inspection, entry: Entry[Manifest]) -> None:
    """Check what an entry says of the manifests that it follows from, which no contract does."""

    def lookup(id: str, cls: type[M]) -> M:
        if linked := inspection.entry(id, cls):
            return linked.manifest
        raise _UnsoundLink

    with suppress(_UnsoundLink):
        if fault := entry.manifest.fault(lookup):
            inspection.note("link-broken", entry.id, fault)
    if isinstance(entry.manifest, Model) and (provenance := sound_provenance(inspection, entry.id)):
        file = Inspection(inspection.evidence).artefact(entry, "file")
        if file is not None:
            with inspection.noting():
                declared_model(provenance, file)


class _UnsoundLink(Exception):
    """A linked manifest cannot be used. The inspection already has the finding that says why."""


def trained_on(inspection: Inspection, model_id: str, among: Set[bytes]) -> set[bytes]:
    """Those of these UIDs that a model was trained or recalibrated on, erased or not.

    The history need have only the batches that hold them.
    """
    line = provenance_of(inspection, model_id).line
    return {uid for each in line for uid in _held(inspection, each.run.snapshot_id, among)}


def _held(inspection: Inspection, snapshot_id: str, among: Set[bytes]) -> set[bytes]:
    snapshot = inspection.require(snapshot_id, Snapshot)
    listed = artefacts.checked(snapshot, "members", inspection.evidence.source.artefact)
    members = Members.decode(listed)
    return {
        uid
        for batch_id in members.counts().keys() & inspection.history.events.keys()
        if not among.isdisjoint(uids := inspection.history.events[batch_id].uids)
        for position, uid in enumerate(uids)
        if uid in among and members.holds(batch_id, position)
    }
