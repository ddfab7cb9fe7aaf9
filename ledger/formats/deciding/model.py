"""What the decision function needs of a model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol

from pydantic import ConfigDict, Field

from scoretrail.ledger.formats.model_file import ModelSpec
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen

Values = Mapping[str, str]
"""An applicant's, spelled as in a record. A blank is left out."""
Point = tuple[float, ...]
"""The number that the model reads for each of its columns, in its order."""


class Scorer(Protocol):
    """The service's is fast, and the verifier's is the reference scorer."""

    def read(self, applicants: Sequence[Values]) -> list[Point]: ...

    def pds(self, points: Sequence[Point], without: Collection[str] = ()) -> list[float]:
        """`without` names joint gaps that are to apply to nobody."""
        ...


class _Part(Frozen):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)


class BinsSpec(_Part):
    shares: Annotated[tuple[float, ...], Field(min_length=2)]
    """Of the training rows, in each bin. The first is for missing values."""
    special: frozenset[float] = frozenset()
    low: float | None = None
    high: float | None = None
    """The range seen at training; None for a category."""
    filled_lately: bool = False


class BaselineSpec(_Part):
    """The fields of a model's baseline that its flags depend on. Monitoring reads the others."""

    origin: str | None
    columns: dict[str, BinsSpec]


@dataclass(frozen=True)
class OpenModel:
    spec: ModelSpec
    baseline: BaselineSpec
    schema: Schema
    training_rows: int
    scorer: Scorer
