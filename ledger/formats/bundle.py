"""An evidence bundle: one canonical JSON document, with no file names and no compression."""

import secrets
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Literal, Self

import orjson
from pydantic import Field, model_validator

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.blocks import Count
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.formats.decisions import Outcome, noticed_id
from scoretrail.ledger.formats.documents import read_document, require_log_parts
from scoretrail.ledger.formats.encoding import canonical, omitted_if_default, tag
from scoretrail.ledger.formats.manifests import Hash, SchemaVersion
from scoretrail.ledger.formats.transparency import ClockSetback, Hex, Path, ProvedLeaf
from scoretrail.ledger.frozen import Frozen

MAX_BYTES = 1 << 30
MAX_SAMPLE = 10_000
MAX_DECISIONS = 1_000_000
"""Of the decisions in the bundle of a period."""


class Place(Frozen):
    """A manifest's leaf in the transparency log, and the path from there to the root."""

    position: Count
    general: Count
    records: Count
    path: Path


class ProvedEvent(Frozen):
    block: Count
    index: Count
    """The index of its transaction in the block."""
    receipt_proof: Annotated[tuple[Hex, ...], Field(max_length=64)]
    """The nodes of the receipts trie, from the root to the leaf that holds the receipt."""
    leaf: Place | None = omitted_if_default(None)


class ProvedManifest(ProvedEvent):
    kind: str
    body: str


class Cosigned(Frozen):
    """An earlier checkpoint of the log, and the proof that a later one extends it."""

    note: str
    proof: Path


class Anchoring(Frozen):
    """What ties the events of a bundle or a receipt to the transparency log."""

    checkpoint: Checkpoint
    """The operator's own, which is not trusted. A verifier compares it with its own, or keys."""
    headers: Annotated[tuple[Hex, ...], Field(min_length=1)]
    setbacks: tuple[ClockSetback, ...] | None = omitted_if_default(None)
    cosigned: Annotated[tuple[Cosigned, ...], Field(max_length=100)] | None = omitted_if_default(
        None
    )
    """From each witness, the first checkpoint that covers the events."""


class ProvedRecord(Frozen):
    batch_id: Hash
    index: Count
    path: Path
    commitment: Hash
    salt: Hash | None
    content: str | None
    snapshot_path: Path | None
    """For a record of a model's sample, its path to the snapshot's root."""


class ProvedSlice(Frozen):
    """One slice of an applicant's rows. An erased one has no salt or content."""

    batch_id: Hash
    index: Count
    path: Path
    commitment: Hash
    salt: Hash | None
    content: str | None


class ProvedDecision(Frozen):
    body: str
    salt: Hash | None
    sealed: str | None
    batch_id: Hash
    path: Path


class BareEvent(ProvedEvent):
    """An entry without its manifest, which shows only what the chain does."""

    id: Hash
    kind: str


class OpenedDecision(Frozen):
    """The sealed part of a decision that the sample draws. An erased one has none."""

    number: Count
    salt: Hash | None
    sealed: str | None
    slices: dict[str, tuple[ProvedSlice, ...]]


class WithheldBody(Frozen):
    """Stands for a body of release 0.2.0, which holds the applicant's PD. It gives the same ID."""

    body_hash: Hash
    notice: Hash
    review_id: Hash
    time: str
    decision: Outcome
    overrides: Hash | None

    @classmethod
    def of(cls, body: bytes) -> Self:
        told = {
            name: value for name, value in orjson.loads(body).items() if name in cls.model_fields
        }
        return cls(body_hash=sha256(body).hexdigest(), **told)

    @property
    def id(self) -> str:
        hashes = bytes.fromhex(self.body_hash), bytes.fromhex(self.notice)
        return noticed_id(*hashes, canonical(self.model_dump()))


class ProvedPeriod(Frozen):
    asked: DecisionPeriod
    bodies: dict[Hash, tuple[str | WithheldBody, ...]]
    """By the ID of each batch that encloses the period, the bodies of all its decisions."""
    opened: Annotated[tuple[OpenedDecision, ...], Field(max_length=MAX_SAMPLE)]
    events: tuple[BareEvent, ...]
    """The batch before the period, the sample's erasures, and what follows an unclosed period."""
    undone: tuple[ProvedLeaf, ...]
    """Those among the latter whose blocks a reorganisation has dropped."""
    last_leaf: ProvedLeaf
    setbacks: tuple[ClockSetback, ...]
    """Every one up to the log's last leaf, which proves them."""


class Sample(Frozen):
    size: int = Field(ge=1, le=MAX_SAMPLE)
    seed: Count

    @classmethod
    def of(cls, size: int, seed: int | None) -> Self:
        """With no seed, one that nobody could have foreseen."""
        return cls(size=size, seed=secrets.randbelow(2**53) if seed is None else seed)

    def places(self, root: str, rows: int) -> list[int]:
        """Which of a snapshot's rows it takes. Only whoever chooses the seed can steer that."""
        chosen: set[int] = set()
        draw = 0
        while len(chosen) < min(self.size, rows):
            digest = sha256(tag("sample") + canonical([root, self.seed, draw])).digest()
            chosen.add(int.from_bytes(digest) % rows)
            draw += 1
        return sorted(chosen)


def artefact_key(field: str, model_id: str, deciding_id: str | None = None) -> str:
    """Of a file that replays a decision. Another model's than the deciding one carries its ID."""
    return field if model_id == deciding_id else f"{model_id}.{field}"


class Bundle(Anchoring):
    format: Literal["scoretrail/bundle/1", "scoretrail/bundle/2"]
    subject: Literal["record", "model", "decision", "entry", "period"]
    subject_id: Hash
    """For a period, its portfolio's."""
    manifests: Annotated[tuple[ProvedManifest, ...], Field(min_length=1)]
    records: tuple[ProvedRecord, ...]
    decisions: tuple[ProvedDecision, ...]
    """A decision, and then its overrides."""
    artefacts: dict[str, Hex]
    """The subject's files, or those that replay a decision, by the field that names each."""
    sample: Sample | None
    slices: dict[str, tuple[ProvedSlice, ...]] = omitted_if_default({})
    """For a decision, the applicant's rows in each related table, oldest first."""
    period: ProvedPeriod | None = omitted_if_default(None)
    digest: Hash
    """The hash of all the other fields. It shows even a change that leaves every proof whole."""

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if (self.subject == "period") != bool(self.period):
            raise ValueError("only the bundle of a period has one")
        if self.period and self.checkpoint.note is None:
            raise ValueError("a period is proved by the log, which format 1 lacks")
        bare = self.period.events if self.period else ()
        leaves = [each.leaf for each in (*self.manifests, *bare)]
        require_log_parts(
            self.format, [self.checkpoint.note, self.setbacks, self.cosigned, *leaves]
        )
        return self

    def portfolio_names(self) -> set[str]:
        """Those that its schemas give its subject. Only a verifier proves them."""
        names = set()
        for body in (each.body for each in self.manifests if each.kind == SchemaVersion.kind):
            with suppress(ValueError):
                schema = SchemaVersion.model_validate_json(body)
                if schema.portfolio_id == self.subject_id:
                    names.add(schema.name)
        return names

    def with_digest(self) -> Self:
        body = canonical(self.model_dump(mode="json", exclude={"digest"}))
        return self.model_copy(update={"digest": sha256(tag("bundle") + body).hexdigest()})

    def encode(self) -> bytes:
        return canonical(self.model_dump(mode="json"))

    @classmethod
    def read(cls, data: bytes) -> Self:
        bundle = read_document(cls, "bundle", data, MAX_BYTES, newest=2)
        if bundle.encode() != data:
            raise BadInput(
                "The bundle has been edited, or saved again in another form. Use it as it was made."
            )
        return bundle
