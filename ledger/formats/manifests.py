"""Manifests: the off-chain document behind each transaction.

A manifest's ID is the hash of its bytes, and is the first argument of its event. A kind's class is
its only descriptor. The outbox, audits, bundles, lineage, activity and the console all read what
they need from it, so a new kind is a new subclass of `GeneralManifest`.
"""

import datetime
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, ClassVar, Literal, Protocol, TypeVar

from pydantic import Field, JsonValue, StringConstraints

from scoretrail.contracts.builds import GENERAL, ContractName
from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.ledger.formats.encoding import canonical, omitted_if_default
from scoretrail.ledger.formats.maturity import Maturity, Window
from scoretrail.ledger.formats.population import Condition
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.targets import Observation, Target
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import Command, Message

Hash = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
NOTHING = "0" * 64
RECALIBRATION = "recalibration"
UNSEEN_EXPORT = Message(
    "No exported file was seen. To check a model's, compare its hash with the one that "
    "{lineage} shows.",
    lineage=Command("lineage"),
)
M = TypeVar("M", bound="Manifest")


class Lookup(Protocol):
    """Gives the manifest that another one links to. Raises if it is unsound or of another kind."""

    def __call__(self, id: str, cls: type[M], /) -> M: ...


class Manifest(Frozen):
    kind: ClassVar[str]
    contract: ClassVar[ContractName]
    function: ClassVar[str]
    event: ClassVar[str]

    link_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that name the manifests which it follows from. It is filed under the first."""
    artefact_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that hold the hash of an artefact."""
    lasting_fields: ClassVar[Mapping[str, str]] = {}
    """For each artefact with figures by protected group, the field of its copy without them."""
    is_tallied: ClassVar[bool] = False
    """Whether the store keeps a running count of these entries, and a sum of their `size`."""

    summary: ClassVar[str] = "by {by}"
    """Its line in a lineage and in the activity, as a template over its fields."""
    caption: ClassVar[str] = ""
    """A few words for its box in the console's graph, as such a template."""
    action: ClassVar[str | None] = None
    """Its name in the activity. None if it is not a person's doing."""
    hidden_fields: ClassVar[frozenset[str]] = frozenset({"nonce"})
    """Whoever may browse its portfolio sees all other fields. Only evidence holds these."""
    is_numerous: ClassVar[bool] = False
    """Whether they are too many to be listed among all that was made from their parent."""

    needs_records: ClassVar[bool] = False
    """Whether an audit derives it again from the records of the snapshots that it follows from."""
    audit_limit: ClassVar[str | None] = None
    """What no audit of it can show. The verdict says so."""

    portfolio_id: Hash

    @property
    def links(self) -> tuple[str, ...]:
        """The manifests that this one follows from."""
        return tuple(id for field in self.link_fields if (id := getattr(self, field)))

    @property
    def parent_id(self) -> str | None:
        """The link by which it is looked up."""
        return next(iter(self.links), None)

    @property
    def label(self) -> str:
        """Its kind, as a lineage shows it."""
        return self.kind

    @classmethod
    def actions(cls) -> dict[str, str]:
        """The action for each label that an entry of this kind can have."""
        return {cls.kind: cls.action} if cls.action else {}

    def describe(self) -> str:
        return filled(self.summary, self.shown())

    def shown(self) -> dict[str, object]:
        """What its templates may name."""
        return dict(self)

    def author(self, lookup: Lookup) -> str | None:
        """The name of the person whose doing it is."""
        return None

    def count(self, lookup: Lookup) -> int:
        """How many records or decisions it stands for, or else 1."""
        return int(getattr(self, "size", 1))

    def figures_snapshot(self, lookup: Lookup) -> str | None:
        """The ID of the snapshot whose records its figures count."""
        return None

    def fault(self, lookup: Lookup) -> str | None:
        """How it contradicts the manifests that it follows from, in a way that no contract sees."""
        return None

    def body(self) -> bytes:
        return canonical(self.model_dump(mode="json"))


def filled(template: str, fields: Mapping[str, object]) -> str:
    """Empty if the fields do not fit the template, since a model's figures may be anything."""
    with suppress(LookupError, TypeError, ValueError):
        return template.format_map(fields)
    return ""


class GeneralManifest(Manifest):
    """A kind that has no function of its own in the registries, and so needs no new contract.

    The chain holds its ID, kind and portfolio. A check reads such an entry only if it is the
    subject or the subject links to it, so there may be any number of them.
    """

    contract, function, event = GENERAL, "constructor", "EntryCommitted"


class UserManifest(Manifest):
    """Something that a user did. The nonce keeps their name and words from being guessed."""

    by: str
    nonce: Hash = Field(default_factory=lambda: secrets.token_hex(32))

    def author(self, lookup: Lookup) -> str:
        return self.by


class SchemaVersion(UserManifest):
    kind, contract = "schema", "RecordRegistry"
    function, event = "commitSchema", "SchemaCommitted"
    summary, caption = "version {version} of {name}, by {by}", "version {version}"
    action, hidden_fields = "commit-schema", frozenset({"nonce", "definition"})

    name: str
    version: int
    definition: Schema


class Batch(UserManifest):
    kind, contract = "batch", "RecordRegistry"
    function, event = "registerBatch", "BatchRegistered"
    link_fields, is_tallied = ("schema_id",), True
    summary = "{size:,} records, by {by}"
    action, hidden_fields = "import", frozenset({"nonce", "part"})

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
    summary, action = "{size:,} records, by {by}: {reason}", "amend"

    reason: str


class Erasure(UserManifest):
    kind, contract = "erasure", "RecordRegistry"
    function, event = "eraseRecords", "RecordsErased"
    is_tallied = True
    summary, action = "{size:,} records, by {by}: {reason}", "erase"

    size: int
    reason: str


class Rule(Frozen):
    """Which of the records that were current at the cut-off belong to a snapshot."""

    needs_outcome: bool = True
    since: datetime.date | None = None
    until: datetime.date | None = None
    """The last day that is included."""
    maturity: Maturity | None = omitted_if_default(None)
    where: tuple[Condition, ...] = omitted_if_default(())
    """A record must meet them all."""
    observed: Observation | None = omitted_if_default(None)
    """If a related table gives the outcomes. The rule then has no maturity."""
    with_applications: bool = omitted_if_default(False)
    """Whether the snapshot also holds the applications of its vintages that were never booked."""

    @property
    def population(self) -> tuple[str, ...]:
        """Its conditions as a user types them."""
        return tuple(text for condition in self.where for text in condition.spelled())

    @property
    def horizon(self) -> Window | Target | None:
        """What counts as a default, unless that is a bad label at any time."""
        if self.observed:
            return self.observed.target
        return self.maturity.window if self.maturity else None

    def holds_application(self, schema: Schema, values: Mapping[str, str]) -> bool:
        """For one that was never booked, and that the dates and conditions have not left out."""
        vintages = self.observed or self.maturity
        day = schema.column(vintages.origination).day_in(values) if vintages else None
        if day and self.observed and self.observed.reason_to_leave_out(day):
            return False
        if day and self.maturity and day > str(self.maturity.until):
            return False
        return self.with_applications

    def is_bad(self, schema: Schema, values: Mapping[str, str]) -> bool:
        """The outcome of a record that the rule selects, unless a related table gives it."""
        return (
            self.maturity.is_bad(schema, values) if self.maturity else bool(schema.is_bad(values))
        )


class TableState(Frozen):
    """A related table as a snapshot saw it."""

    version_id: Hash
    last_batch_id: Hash


class Snapshot(Manifest):
    """Has no nonce: the same selection of the same records is the same snapshot."""

    kind, contract = "snapshot", "ModelRegistry"
    function, event = "commitSnapshot", "SnapshotCommitted"
    link_fields, artefact_fields = ("schema_id",), ("members",)
    summary, caption = "{rows:,} records, up to batch {last_batch_id:.12}", "{rows:,} records"
    needs_records = True

    schema_id: Hash
    rule: Rule
    last_batch_id: Hash
    """The cut-off."""
    root: Hash
    rows: int
    members: Hash
    """The artefact that marks the selected records of each batch."""
    left_out: dict[str, int]
    tables: tuple[TableState, ...] = omitted_if_default(())
    applications: int = omitted_if_default(0, ge=0)
    """How many applications that were never booked it holds beside its loans.

    They are in `root` and `members`. They have no outcome, so `left_out` counts them, not `rows`.
    """

    @property
    def held(self) -> int:
        """How many records its root and its members have."""
        return self.rows + self.applications

    def describe(self) -> str:
        beside = f", with {self.applications:,} never booked" if self.applications else ""
        return super().describe() + beside

    @property
    def links(self) -> tuple[str, ...]:
        states = (id for each in self.tables for id in (each.version_id, each.last_batch_id))
        return (self.schema_id, *states)


class Export(UserManifest):
    """Of a snapshot's records."""

    kind, contract = "export", "ModelRegistry"
    function, event = "recordExport", "ExportRecorded"
    link_fields = ("snapshot_id",)
    action, audit_limit = "export", UNSEEN_EXPORT

    snapshot_id: Hash
    actor: Hash
    rows: int | None = omitted_if_default(None, ge=0)
    """How many of the snapshot's records left, if only a model's test rows did."""

    def describe(self) -> str:
        rows = "" if self.rows is None else f"{self.rows:,} test rows, "
        return rows + super().describe()

    def count(self, lookup: Lookup) -> int:
        return lookup(self.snapshot_id, Snapshot).rows if self.rows is None else self.rows

    def fault(self, lookup: Lookup) -> str | None:
        if self.count(lookup) > lookup(self.snapshot_id, Snapshot).rows:
            return "The export counts more rows than its snapshot has."
        return None


class Run(UserManifest):
    kind, contract = "run", "ModelRegistry"
    function, event = "startRun", "RunStarted"
    link_fields = ("snapshot_id", "parent_model_id")
    summary, caption = "{recipe}, {effort} effort, seed {seed}, by {by}", "{recipe:.16}"
    action = "train"

    snapshot_id: Hash
    actor: Hash
    recipe: str
    effort: str
    seed: int
    settings: dict[str, JsonValue]
    libraries: dict[str, str]
    parent_model_id: Hash | None = omitted_if_default(None)
    """The model that this run recalibrates.

    A recalibration trains nothing. It is a run all the same, because the contract lets a validator
    approve only a model that a run produced, and refuses the person who started that run.
    """

    def fault(self, lookup: Lookup) -> str | None:
        parent = None
        if self.parent_model_id:
            parent = lookup(lookup(self.parent_model_id, Model).run_id, Run)
        if (self.recipe == RECALIBRATION) != (parent is not None):
            return "A run has a parent model if it is a recalibration, and only then."
        if parent is None:
            return None
        has_own_settings = bool(self.settings.keys() - {"rate"})
        if has_own_settings or (self.effort, self.seed) != (parent.effort, parent.seed):
            return "The recalibration names an effort, a seed or settings that played no part."
        if self.settings and self.snapshot_id != parent.snapshot_id:
            return "A recalibration to a stated rate names another snapshot than its parent's."
        return None


class RunEnd(Manifest):
    contract = "ModelRegistry"
    link_fields = ("run_id",)
    artefact_fields: ClassVar[tuple[str, ...]] = ("trials",)

    run_id: Hash
    trials: Hash

    def author(self, lookup: Lookup) -> str:
        return lookup(self.run_id, Run).by


class Failure(RunEnd):
    kind = "failure"
    function, event = "failRun", "RunFailed"
    summary, action = "{error}", "fail-run"

    error: str
    cancelled: bool | None = omitted_if_default(None)
    """Whether someone stopped the run. Releases up to 0.2 did not say."""

    @property
    def is_cancellation(self) -> bool:
        if self.cancelled is None:  # Those releases wrote these two sentences only then.
            return self.error.startswith(("Cancelled by ", "Interrupted."))
        return self.cancelled


class Model(RunEnd):
    """A model's provenance. Through its run it binds the snapshot, schema, recipe and seed."""

    kind = "model"
    function, event = "finishRun", "RunFinished"
    lasting_fields = {"evaluation": "lasting_evaluation", "report": "lasting_report"}
    artefact_fields = (
        *("trials", "evaluation", "baseline", "test_rows", "report", "file"),
        *lasting_fields.values(),
    )
    summary, caption = "AUC {metrics[auc]:.4f}, file {file:.12}", "AUC {metrics[auc]:.3f}"
    action, needs_records = "finish-run", True

    features: tuple[str, ...]
    metrics: dict[str, JsonValue]
    file: Hash
    file_format: Literal[1, 2] = 1
    report: Hash
    evaluation: Hash
    baseline: Hash
    test_rows: Hash | None = omitted_if_default(None)
    aggregates: tuple[Aggregate, ...] = omitted_if_default(())
    """How those of its features that come from related tables are computed."""
    lasting_evaluation: Hash | None = omitted_if_default(None)
    lasting_report: Hash | None = omitted_if_default(None)

    def figures_snapshot(self, lookup: Lookup) -> str:
        return lookup(self.run_id, Run).snapshot_id


class Validation(UserManifest):
    """A model's test on a later snapshot."""

    kind, contract = "validation", "ModelRegistry"
    function, event = "recordValidation", "ValidationRecorded"
    link_fields, artefact_fields = ("model_id", "snapshot_id"), ("result", "lasting_result")
    lasting_fields = {"result": "lasting_result"}
    action, needs_records = "validate", True

    model_id: Hash
    snapshot_id: Hash
    result: Hash
    release: str | None = omitted_if_default(None)
    """The version that computed the result."""
    lasting_result: Hash | None = omitted_if_default(None)

    def figures_snapshot(self, lookup: Lookup) -> str:
        return self.snapshot_id
