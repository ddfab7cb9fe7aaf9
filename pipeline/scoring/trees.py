"""Any ensemble of trees.

One form for every learner means that a model file is plain data, and is scored without the library
that trained it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from scoretrail.ledger.formats.model_file import Tree, TreeInput, TreesSpec
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.features.feature import Encoding
from scoretrail.pipeline.scoring.ensemble import Ensemble
from scoretrail.pipeline.scoring.log_odds import logit


def vote_margin(votes: Floats) -> Floats:
    """A forest's vote as log-odds, finite even when it is unanimous."""
    return logit(0.001 + 0.998 * votes)


@dataclass(frozen=True, eq=False)
class Trees:
    """A `TreesSpec` whose inputs are arrays."""

    encoding: Encoding
    trees: tuple[Tree, ...]
    votes: bool

    @classmethod
    def of(cls, spec: TreesSpec) -> Self:
        lookups: dict[int, Floats] = {
            place: np.array(each.lookup, np.float32)
            for place, each in enumerate(spec.inputs)
            if each.lookup
        }
        encoding = Encoding(
            lookups,
            fill=_array([each.fill for each in spec.inputs], absent=np.nan),
            low=_array([each.low for each in spec.inputs], absent=-np.inf),
            high=_array([each.high for each in spec.inputs], absent=np.inf),
        )
        return cls(encoding, spec.trees, spec.votes)

    def spec(self) -> TreesSpec:
        encoding = self.encoding
        lookups = {place: tuple(lookup.tolist()) for place, lookup in encoding.lookups.items()}
        inputs = tuple(
            TreeInput(
                lookup=lookups.get(place),
                fill=_if_finite(encoding.fill[place]),
                low=_if_finite(encoding.low[place]),
                high=_if_finite(encoding.high[place]),
            )
            for place in range(len(encoding.fill))
        )
        return TreesSpec(kind="trees", inputs=inputs, votes=self.votes, trees=self.trees)

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble(self.trees)

    def margin(self, values: Floats) -> Floats:
        """Log-odds of default."""
        total = self._ensemble.total(self.encoding.apply(values))
        return vote_margin(total) if self.votes else total


def _array(numbers: list[float | None], absent: float) -> Floats:
    return np.array([absent if each is None else each for each in numbers], np.float32)


def _if_finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None
