"""Any ensemble of trees, scored by LightGBM's predictor.

One form for every learner means that a model file is plain data, opens without the library that
trained it, and scores a row in microseconds where scikit-learn's forest takes 20 ms.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import logit

from scoretrail.ledger.formats import lightgbm_text
from scoretrail.ledger.formats.model_file import Tree, TreeInput, TreesSpec
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.features.encoding import Encoding
from scoretrail.pipeline.scoring.symmetric import SymmetricTrees

if TYPE_CHECKING:
    import lightgbm

_MANY_ROWS = 2000


def vote_margin(votes: Floats) -> Floats:
    """A forest's vote as log-odds, finite even when it is unanimous."""
    margin: Floats = logit(0.001 + 0.998 * votes)
    return margin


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
    def booster(self) -> "lightgbm.Booster":
        import lightgbm  # Slow to import, and a scorecard has no trees.

        return lightgbm.Booster(model_str=lightgbm_text.write(self.trees, len(self.encoding.fill)))

    @cached_property
    def _symmetric(self) -> SymmetricTrees | None:
        return SymmetricTrees.of(self.trees)

    def margin(self, values: Floats) -> Floats:
        """Log-odds of default."""
        matrix = self.encoding.apply(values)
        if len(matrix) >= _MANY_ROWS and self._symmetric:
            total = self._symmetric.total(matrix)
        else:
            total = np.asarray(self.booster.predict(matrix, raw_score=True, num_threads=1))
        return vote_margin(total) if self.votes else total


def _array(numbers: list[float | None], absent: float) -> Floats:
    return np.array([absent if each is None else each for each in numbers], np.float32)


def _if_finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None
