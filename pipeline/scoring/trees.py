"""Any ensemble of trees, scored by LightGBM's predictor.

One form for every learner means that a model file is plain data, opens without the library that
trained it, and scores a row in microseconds where scikit-learn's forest takes 20 ms.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit

from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.features.encoding import Encoding
from scoretrail.pipeline.scoring import lightgbm_text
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
    encoding: Encoding
    trees: tuple[Tree, ...]
    votes: bool
    """Whether the leaves add up to a probability, as a forest's do, and not to log-odds."""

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
