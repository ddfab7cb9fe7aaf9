"""How closely each pair of columns goes together.

The measure is Spearman's, or Cramér's V where a category takes part.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.exploration.binning import Binning
from scoretrail.pipeline.exploration.columns import ReadColumn
from scoretrail.pipeline.exploration.figures import Correlation

_WORK, _LEAST_SAMPLE = 100_000_000, 10_000
"""Rows times pairs, past which the rows are sampled."""
_FEWEST_SHARED = 30


def correlations(
    columns: Sequence[tuple[ReadColumn, Binning]], weights: Floats
) -> tuple[int, list[Correlation]]:
    """The number of rows that were used, and the pairs, the strongest first."""
    varying = [(c, b) for c, b in columns if c.kind != "text" and len(b.definitions) > 1]
    size = max(_LEAST_SAMPLE, _WORK // max(1, math.comb(len(varying), 2)))
    rows = np.sort(np.random.default_rng(0).permutation(len(weights))[:size])
    weights = weights[rows]
    bins = {column.source.name: binning.places[rows] for column, binning in varying}
    ranks = {
        column.source.name: _Ranks(column.quantities[rows], weights)
        for column, _ in varying
        if column.kind != "category"
    }
    found = []
    for first, second in combinations(bins, 2):
        if is_ordered := first in ranks and second in ranks:
            value = _spearman(ranks[first], ranks[second], weights)
        else:
            value = _cramers_v(bins[first], bins[second], weights)
        if value is not None:
            found.append(
                Correlation(
                    first=first,
                    second=second,
                    measure="spearman" if is_ordered else "cramers-v",
                    value=round(value, 4),
                )
            )
    return len(rows), sorted(found, key=lambda pair: -abs(pair.value))


class _Ranks:
    """Sorts a column once, so that ranking any part of its rows takes one pass."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.known, self._weights = ~np.isnan(values), weights
        self._order = np.unique(values, return_inverse=True)[1]
        self._own = self._ranked(self.known)

    def among(self, rows: Flags) -> Floats:
        """Mid-ranks among these of its known rows, less their mean."""
        return self._own if np.count_nonzero(rows) == len(self._own) else self._ranked(rows)

    def _ranked(self, rows: Flags) -> Floats:
        order = self._order[rows]
        ties = np.bincount(order, self._weights[rows])
        return np.asarray((ties.cumsum() - ties / 2 - ties.sum() / 2)[order])


def _spearman(first: _Ranks, second: _Ranks, weights: Floats) -> float | None:
    """Over the rows in which both have a quantity."""
    rows = first.known & second.known
    if np.count_nonzero(rows) < _FEWEST_SHARED:
        return None
    x, y, weights = first.among(rows), second.among(rows), weights[rows]
    spread = math.sqrt((weights * x @ x) * (weights * y @ y))
    return float(weights * x @ y / spread) if spread > 1e-6 else None


def _cramers_v(first: Ints, second: Ints, weights: Floats) -> float | None:
    """With Bergsma's correction, without which many bins would look related by chance."""
    height, width = first.max() + 1, second.max() + 1
    table = np.bincount(first * width + second, weights, height * width).reshape(height, width)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    freedom, rows = np.array(table.shape) - 1, weights.sum() ** 2 / (weights @ weights)
    if rows < _FEWEST_SHARED or (most := np.min(freedom - freedom**2 / (rows - 1))) <= 0:
        return None
    phi_square = np.sum(table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))) - 1
    return min(1.0, math.sqrt(max(0, phi_square - freedom.prod() / (rows - 1)) / most))
