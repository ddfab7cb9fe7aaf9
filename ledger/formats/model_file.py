"""The model file: one JSON document of plain data, which docs/formats.md specifies.

Reading checks every reference and size, so whatever scores a document may rely on them. The types
here declare a model for the whole product. The pipeline only adds ways to compute with arrays.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.ledger.formats.documents import read_document
from scoretrail.ledger.formats.encoding import canonical, omitted_if_default
from scoretrail.ledger.frozen import Frozen

MAX_BYTES = 1 << 30
# A category reads as one of these two codes, or as FIRST_LEVEL plus its place among the levels.
MISSING, OTHER, FIRST_LEVEL = 0, 1, 2
ColumnKind = Literal["number", "category", "band", "date"]
FeatureKind = Literal[
    "value",
    "category",
    "code",
    "missing",
    "days",
    "ratio",
    "quotient",
    "level",
    "trend",
    "spread",
    "peak",
    "joint",
]
Shape = Literal["levels", "steps", "line"]


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


class _Part(Frozen):
    model_config = ConfigDict(allow_inf_nan=False)


@dataclass(frozen=True)
class ColumnSpec:
    """One of the lender's columns, as the model reads it."""

    name: str
    kind: ColumnKind
    levels: tuple[str, ...]
    special: tuple[float, ...]
    origin: str | None = None
    """For a date, the date of origination. `low` and `high` then count the days before that."""
    low: float | None = None
    high: float | None = None
    """The range outside which a value is taken to be impossible."""
    usual: tuple[Literal["missing", "other"], ...] = ("missing", "other")
    """Which of a blank and a rare category training had enough evidence for."""
    older_from: Annotated[int | None, Field(ge=0, exclude_if=lambda given: given is None)] = None
    """Among bands of age, one that is not listed reads as the last if it starts from this age."""


@dataclass(frozen=True)
class FeatureSpec:
    """A column as it is, or a quantity derived from several."""

    name: str
    kind: FeatureKind
    of: Annotated[tuple[str, ...], Field(min_length=1)]
    against: tuple[str, ...]
    """The denominator of a ratio, or the date that a difference counts back from."""
    low: float | None = None
    high: float | None = None
    """Bounds on the value. A column whose risk turns is two features, which meet at the turn."""
    direction: Literal[-1, 0, 1] = 0
    """Whether the PD may only rise with the feature, or only fall. A category goes by bad rate."""
    worst: float | None = None
    """The value with the highest PD. It stands in wherever one of the sources is unusual."""
    gaps: Annotated[tuple[tuple[int, ...], ...], Field(exclude_if=lambda given: not given)] = ()
    """For each column of a joint gap, the codes that it counts as lacking."""

    @property
    def sources(self) -> tuple[str, ...]:
        return self.of + self.against

    @property
    def is_joint_gap(self) -> bool:
        """Whether it is missing where all its columns have gaps, and 0 everywhere else."""
        return self.kind == "joint"

    def codes(self, columns: dict[str, ColumnSpec]) -> int:
        """How many codes the feature can have; 0 for a quantity."""
        _require(set(self.sources) <= columns.keys(), "a feature names an unknown column")
        _require(
            bool(self.against) == (self.kind in ("days", "ratio", "quotient")),
            "`against` does not fit",
        )
        _require(
            len(self.gaps) == (len(self.of) if self.kind == "joint" else 0), "`gaps` does not fit"
        )
        if self.kind == "joint":
            return 0
        column = columns[self.of[0]]
        _require((self.kind == "category") == (column.kind == "category"), "a kind does not fit")
        named = {"category": column.levels, "code": column.special}.get(self.kind)
        count = 0 if named is None else FIRST_LEVEL + len(named)
        # `in range` would compare a float with every code, for each feature of a hostile file.
        code, fraction = divmod(self.worst or 0, 1)
        is_code = (self.low, self.high, fraction) == (None, None, 0) and 0 <= code < count
        _require(is_code or not count, "a feature's bounds or worst value do not fit its codes")
        return count


class Tree(_Part):
    """One entry for each split, the root first. A negative child -n is the nth leaf."""

    feature: list[int]
    threshold: list[float]
    missing_left: list[bool]
    left: list[int]
    right: list[int]
    leaves: list[float]

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.leaves) - 1
        parts = self.feature, self.threshold, self.missing_left, self.left, self.right
        _require(
            {len(part) for part in parts} == {count},
            "a tree needs one leaf more than it has splits",
        )
        for children in (self.left, self.right):
            are_known = not children or -count - 1 <= min(children) <= max(children) < count
            lead_back = [n for n, child in enumerate(children) if 0 <= child <= n]
            _require(
                are_known and not lead_back, "a split's child is neither a later split nor a leaf"
            )
        return self


class TreeInput(_Part):
    lookup: tuple[float, ...] | None
    """The number that stands for each code."""
    fill: float | None
    low: float | None
    high: float | None


class TreesSpec(_Part):
    kind: Literal["trees"]
    inputs: Annotated[tuple[TreeInput, ...], Field(min_length=1)]
    votes: bool
    """Whether the leaves add up to a probability, as a forest's do, and not to log-odds."""
    trees: Annotated[tuple[Tree, ...], Field(min_length=1)]

    def codes(self) -> list[int]:
        """For each feature that it takes, how many codes that must have; 0 for a quantity."""
        used = {place for tree in self.trees for place in tree.feature}
        _require(used <= {*range(len(self.inputs))}, "a tree splits on an unknown input")
        return [len(each.lookup or ()) for each in self.inputs]


class TermSpec(_Part):
    shape: Shape
    """One effect for each code, for each bin between knots, or for each knot of a broken line."""
    knots: tuple[float, ...]
    effects: Annotated[tuple[float, ...], Field(min_length=1)]
    missing: float


class AdditiveSpec(_Part):
    kind: Literal["additive"]
    intercept: float
    terms: tuple[TermSpec, ...]

    def codes(self) -> list[int]:
        """For each feature that it takes, how many codes that must have; 0 for a quantity."""
        for term in self.terms:
            _require(all(a < b for a, b in pairwise(term.knots)), "a term's knots do not rise")
            size = len(term.knots) + 1 if term.shape == "steps" else len(term.knots)
            _require(
                term.shape == "levels" or len(term.effects) == size, "effects do not fit knots"
            )
        return [len(term.effects) if term.shape == "levels" else 0 for term in self.terms]


ScorerSpec = TreesSpec | AdditiveSpec
"""Every kind of member. Code that depends on the kind uses `match` with no catch-all case, so mypy
finds any that lacks a new one. The reference scorer has a table, which a test holds to this.
"""


class MemberSpec(_Part):
    name: str
    features: tuple[str, ...]
    scorer: Annotated[ScorerSpec, Field(discriminator="kind")]


class StackSpec(_Part):
    weights: tuple[float, ...]
    intercept: float
    meta: TreesSpec | None


class ModelSpec(_Part):
    format: Literal["scoretrail/model/2"]
    columns: tuple[ColumnSpec, ...]
    features: Annotated[tuple[FeatureSpec, ...], Field(min_length=1)]
    members: Annotated[tuple[MemberSpec, ...], Field(min_length=1)]
    stack: StackSpec
    threshold: float
    aggregates: tuple[Aggregate, ...] = omitted_if_default(())
    """For those of its columns that come from related tables, how each is computed."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        columns = {column.name: column for column in self.columns}
        codes = {feature.name: feature.codes(columns) for feature in self.features}
        origins = {column.origin for column in self.columns} - {None}
        _require(origins <= columns.keys(), "a date counts back from an unknown column")
        computed = [each.name for each in self.aggregates]
        _require(len(columns.keys() & computed) == len(computed), "an aggregate is no column")
        distinct = (len(columns), len(codes)) == (len(self.columns), len(self.features))
        _require(distinct, "two columns or two features have one name")
        for member in self.members:
            given = [codes.get(name) for name in member.features]
            _require(given == [*member.scorer.codes()], "a member does not fit its features")
        count, meta = len(self.members), self.stack.meta
        _require(meta is None or meta.codes() == [0] * count, "the stack does not fit its members")
        _require(len(self.stack.weights) == (1 if meta else count), "the weights do not fit")
        return self

    @classmethod
    def read(cls, data: bytes) -> Self:
        return read_document(cls, "model", data, MAX_BYTES, newest=2)

    def encode(self) -> bytes:
        return canonical(self.model_dump(mode="json"))
