"""What the decision function needs of a model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from scoretrail.ledger.formats.baseline import BaselineSpec
from scoretrail.ledger.formats.model_file import ModelSpec
from scoretrail.ledger.formats.schema import Schema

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


@dataclass(frozen=True)
class OpenModel:
    spec: ModelSpec
    baseline: BaselineSpec
    schema: Schema
    training_rows: int
    scorer: Scorer
