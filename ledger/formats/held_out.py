"""The artefact of a model's test rows: each row's PD from the fit that did not train on it.

It outlives erasure and goes into bundles, so it holds no UID, outcome, weight or value. A row is
found only through its record's salt, and erasure destroys that.
"""

from hashlib import sha256
from typing import Literal, Self

from pydantic import ConfigDict, model_validator

from scoretrail.ledger.formats.encoding import tag
from scoretrail.ledger.frozen import Frozen

_TAG = tag("test-row")
_KEY_DIGITS = 16


def row_key(salt: bytes) -> str:
    return sha256(_TAG + salt).hexdigest()[:_KEY_DIGITS]


class HeldOutPds(Frozen):
    """Lists with an item for each row, sorted by key so that a row's place says nothing."""

    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal[1] = 1
    keys: list[str]
    pds: list[float]
    folds: list[int]
    """The fit that scored each row, counted from 0."""
    thresholds: list[float]
    """The threshold of each fold."""
    challengers: dict[str, list[float]]
    """The PDs of the leaderboard's other rows."""

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        lengths = {len(self.pds), len(self.folds), *map(len, self.challengers.values())}
        if lengths != {len(self.keys)} or len(set(self.keys)) < len(self.keys):
            raise ValueError("the lists of test rows differ in length, or a key is repeated")
        if not set(self.folds) <= set(range(len(self.thresholds))):
            raise ValueError("a test row's fold has no threshold")
        return self
