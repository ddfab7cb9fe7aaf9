"""Manifests: the off-chain document behind each transaction.

A manifest's ID is the hash of its bytes, and is the first argument of its transaction and event.
Each kind states the call that commits it, so the writer and the auditor share one definition.
"""

import datetime
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, JsonValue, StringConstraints, model_validator

from scoretrail.contracts.builds import ContractName
from scoretrail.ledger.formats.encoding import canonical
from scoretrail.ledger.formats.maturity import Maturity
from scoretrail.ledger.formats.population import Condition
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen

Hash = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
NOTHING = "0" * 64
ExportFormat = Literal["pmml", "sql", "python"]


class Manifest(Frozen):
    kind: ClassVar[str]
    contract: ClassVar[ContractName]
    function: ClassVar[str]
    event: ClassVar[str]
    link_fields: ClassVar[tuple[str, ...]] = ()
    summary: ClassVar[str] = "by {by}"
    """Its line in a lineage, as a template over its fields."""

    portfolio_id: Hash

    @property
    def links(self) -> tuple[str, ...]:
        """The manifests that this one follows from."""
        return tuple(getattr(self, field) for field in self.link_fields)

    @property
    def parent_id(self) -> str | None:
        """The link by which it is looked up."""
        return next(iter(self.links), None)

    @property
    def label(self) -> str:
        """Its kind, as a lineage shows it."""
        return self.kind

    def describe(self) -> str:
        with suppress(LookupError, TypeError, ValueError):  # A model's figures may be anything.
            return self.summary.format_map(dict(self))
        return ""

    def body(self) -> bytes:
        return canonical(self.model_dump(mode="json"))


class UserManifest(Manifest):
    """Something that a user did. The nonce keeps their name and words from being guessed."""

    by: str
    nonce: Hash = Field(default_factory=lambda: secrets.token_hex(32))


class SchemaVersion(UserManifest):
    kind, contract = "schema", "RecordRegistry"
    function, event = "commitSchema", "SchemaCommitted"
    summary = "version {version} of {name}, by {by}"

    name: str
    version: int
    definition: Schema


class Batch(UserManifest):
    kind, contract = "batch", "RecordRegistry"
    function, event = "registerBatch", "BatchRegistered"
    summary = "{size:,} records, by {by}"
    link_fields = ("schema_id",)

    schema_id: Hash
    root: Hash
    size: int
    others: tuple[tuple[int, str], ...] = ()
    """Where requests share a batch: each position from which another user's records follow."""
    part: int | None = Field(None, ge=0)
    """Its place among the batches of one import. None in format 1, which kept the tape's order."""

    def sender(self, position: int) -> str:
        return next((by for first, by in reversed(self.others) if first <= position), self.by)


class Amendment(Batch):
    kind = "amendment"
    function, event = "amendBatch", "BatchAmended"
    summary = "{size:,} records, by {by}: {reason}"

    reason: str


class Erasure(UserManifest):
    kind, contract = "erasure", "RecordRegistry"
    function, event = "eraseRecords", "RecordsErased"
    summary = "{size:,} records, by {by}: {reason}"

    size: int
    reason: str


class Rule(Frozen):
    """Which of the records that were current at the cut-off belong to a snapshot."""

    needs_outcome: bool = True
    since: datetime.date | None = None
    until: datetime.date | None = None
    """The last day that is included."""
    maturity: Maturity | None = Field(None, exclude_if=lambda given: given is None)
    where: tuple[Condition, ...] = Field((), exclude_if=lambda given: not given)
    """A record must meet them all."""

    @property
    def population(self) -> tuple[str, ...]:
        """Its conditions as a user types them."""
        return tuple(text for condition in self.where for text in condition.spelled())

    def is_bad(self, schema: Schema, values: Mapping[str, str]) -> bool:
        """The outcome of a record that the rule selects."""
        return (
            self.maturity.is_bad(schema, values) if self.maturity else bool(schema.is_bad(values))
        )


class Snapshot(Manifest):
    """Has no nonce: the same selection of the same records is the same snapshot."""

    kind, contract = "snapshot", "ModelRegistry"
    function, event = "commitSnapshot", "SnapshotCommitted"
    summary = "{rows:,} records, up to batch {last_batch_id:.12}"
    link_fields = ("schema_id",)

    schema_id: Hash
    rule: Rule
    last_batch_id: Hash
    """The cut-off."""
    root: Hash
    rows: int
    members: Hash
    """The artefact that marks the selected records of each batch."""
    left_out: dict[str, int]


class Export(UserManifest):
    """Of a snapshot's records, or of a model that was trained on them."""

    kind, contract = "export", "ModelRegistry"
    function, event = "recordExport", "ExportRecorded"

    snapshot_id: Hash
    actor: Hash
    model_id: Hash | None = Field(None, exclude_if=lambda given: given is None)
    format: ExportFormat | None = Field(None, exclude_if=lambda given: given is None)
    sha256: Hash | None = Field(None, exclude_if=lambda given: given is None)
    rows: int | None = Field(None, ge=0, exclude_if=lambda given: given is None)
    """How many of the snapshot's records left, if only a model's test rows did."""
    release: str | None = Field(None, exclude_if=lambda given: given is None)
    """The version that wrote the model's file, since only that one writes the same bytes."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if len({each is None for each in (self.model_id, self.format, self.sha256)}) > 1:
            raise ValueError("a model's export needs the model, the format and the file's hash")
        return self

    @property
    def links(self) -> tuple[str, ...]:
        """A model's export is looked up by the model, since no record left with it."""
        return (self.model_id, self.snapshot_id) if self.model_id else (self.snapshot_id,)

    @property
    def label(self) -> str:
        return "model-export" if self.model_id else self.kind

    def describe(self) -> str:
        file = f"{self.format}, file {self.sha256:.12}, " if self.sha256 else ""
        rows = "" if self.rows is None else f"{self.rows:,} test rows, "
        return file + rows + super().describe()


class Run(UserManifest):
    kind, contract = "run", "ModelRegistry"
    function, event = "startRun", "RunStarted"
    summary = "{recipe}, {effort} effort, seed {seed}, by {by}"
    link_fields = ("snapshot_id",)

    snapshot_id: Hash
    actor: Hash
    recipe: str
    effort: str
    seed: int
    settings: dict[str, JsonValue]
    libraries: dict[str, str]
    parent_model_id: Hash | None = Field(None, exclude_if=lambda given: given is None)
    """The model that this run recalibrates. It trains none."""

    @property
    def links(self) -> tuple[str, ...]:
        return (self.snapshot_id, *filter(None, [self.parent_model_id]))


class RunEnd(Manifest):
    contract = "ModelRegistry"
    link_fields = ("run_id",)

    run_id: Hash
    trials: Hash


class Failure(RunEnd):
    kind = "failure"
    function, event = "failRun", "RunFailed"
    summary = "{error}"

    error: str


def is_cancellation(error: str) -> bool:
    return error.startswith(("Cancelled by ", "Interrupted."))


class Model(RunEnd):
    """A model's provenance. Through its run it binds the snapshot, schema, recipe and seed."""

    kind = "model"
    function, event = "finishRun", "RunFinished"
    summary = "AUC {metrics[auc]:.4f}, file {file:.12}"

    features: tuple[str, ...]
    metrics: dict[str, JsonValue]
    file: Hash
    file_format: Literal[1, 2] = 1
    report: Hash
    evaluation: Hash
    baseline: Hash
    test_rows: Hash | None = Field(None, exclude_if=lambda given: given is None)


class Validation(UserManifest):
    """A model's test on a later snapshot."""

    kind, contract = "validation", "ModelRegistry"
    function, event = "recordValidation", "ValidationRecorded"
    link_fields = ("model_id", "snapshot_id")

    model_id: Hash
    snapshot_id: Hash
    result: Hash
    release: str | None = Field(None, exclude_if=lambda given: given is None)
    """The version that computed the result."""
