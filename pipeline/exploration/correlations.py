"""How closely each pair of columns goes together.

The measure is Spearman's, or Cramér's V where a category takes part. There are many more pairs than
columns, so each measure is computed for whole rows of the matrix at once.
"""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import TypeAdapter

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.exploration.binning import Binning
from scoretrail.pipeline.exploration.columns import ReadColumn
from scoretrail.pipeline.exploration.figures import Correlation

_WORK, _LEAST_SAMPLE = 100_000_000, 10_000
"""Rows times pairs, past which the rows are sampled."""
_FEWEST_SHARED = 30
_RANKED_AGAIN = 15
"""For each column, so many pairs whose blanks differ are ranked again among their shared loans."""


def correlations(
    columns: Sequence[tuple[ReadColumn, Binning]], weights: Floats
) -> tuple[int, list[Correlation]]:
    """The number of rows that were used, and the pairs, the strongest first."""
    varying = [(c, b) for c, b in columns if c.kind != "text" and len(b.definitions) > 1]
    size = max(_LEAST_SAMPLE, _WORK // max(1, math.comb(len(varying), 2)))
    rows = np.sort(np.random.default_rng(0).permutation(len(weights))[:size])
    weights = weights[rows]
    is_ordered = np.array([column.kind != "category" for column, _ in varying], bool)
    ordered, values = np.flatnonzero(is_ordered), np.full((len(varying),) * 2, np.nan)
    if len(ordered):
        ranks = [_Ranks(varying[place][0].quantities[rows], weights) for place in ordered]
        values[np.ix_(ordered, ordered)] = _spearmans(ranks, weights)
    if not is_ordered.all():
        bins = _Bins([binning.places[rows] for _, binning in varying], weights)
        for place in np.flatnonzero(~is_ordered).tolist():
            others = np.flatnonzero(is_ordered | (np.arange(len(varying)) > place))
            values[place, others] = values[others, place] = bins.cramers_vs(place, others)
    names = np.array([column.source.name for column, _ in varying], object)
    return len(rows), _strongest_first(values.round(4), names, is_ordered)


def _strongest_first(values: Floats, names: np.ndarray, is_ordered: Flags) -> list[Correlation]:
    first, second = np.nonzero(np.triu(~np.isnan(values), 1))
    order = np.argsort(-np.abs(values[first, second]), stable=True)
    first, second = first[order], second[order]
    are_ordered = is_ordered[first] & is_ordered[second]
    pairs = zip(
        names[first], names[second], are_ordered, values[first, second].tolist(), strict=True
    )
    return TypeAdapter(list[Correlation]).validate_python(
        {"first": a, "second": b, "measure": "spearman" if ranked else "cramers-v", "value": value}
        for a, b, ranked, value in pairs
    )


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


def _spearman(first: _Ranks, second: _Ranks, weights: Floats) -> float:
    """Over the rows in which both have a quantity."""
    rows = first.known & second.known
    x, y, weights = first.among(rows), second.among(rows), weights[rows]
    spread = math.sqrt((weights * x @ x) * (weights * y @ y))
    return float(weights * x @ y / spread) if spread > 1e-6 else math.nan


def _spearmans(columns: Sequence[_Ranks], weights: Floats) -> Floats:
    """Above the diagonal, and NaN for a pair that has none.

    Each column's own ranks give the exact figure where two have the same blanks, and a close one
    elsewhere. The strongest of those others are then ranked again.
    """
    known = np.array([each.known for each in columns])
    ranks = np.zeros(known.shape)
    ranks[known] = np.concatenate([each.among(each.known) for each in columns])
    patterns: dict[bytes, int] = {}
    kinds = np.array([patterns.setdefault(each.tobytes(), len(patterns)) for each in known])
    masks = known[np.unique(kinds, return_index=True)[1]].astype(float)
    weighted, pairs = ranks * weights, np.ix_(kinds, kinds)
    shared, totals = (masks @ masks.T)[pairs], (masks * weights @ masks.T)[pairs]
    sums, squares = ((each @ masks.T)[:, kinds] for each in (weighted, weighted * ranks))
    with np.errstate(all="ignore"):
        variances = squares - sums**2 / totals
        variances[variances < 1e-9 * squares] = 0  # All that is left of a constant is rounding.
        spreads = np.sqrt(variances * variances.T)
        values: Floats = (weighted @ ranks.T - sums * sums.T / totals) / spreads
    values[(shared < _FEWEST_SHARED) | ~(spreads > 1e-6)] = np.nan
    first, second = np.nonzero(np.triu(~np.isnan(values) & (kinds[:, None] != kinds)))
    for pair in np.argsort(-np.abs(values[first, second]))[: _RANKED_AGAIN * len(columns)]:
        a, b = first[pair], second[pair]
        values[a, b] = _spearman(columns[a], columns[b], weights)
    return values


class _Bins:
    def __init__(self, columns: Sequence[Ints], weights: Floats) -> None:
        self._places, self._weights = np.array(columns), weights
        self._width = int(self._places.max()) + 1
        self._totals = np.array([np.bincount(each, weights, self._width) for each in columns])
        self._rows = weights.sum() ** 2 / (weights @ weights)

    def cramers_vs(self, place: int, others: Ints) -> Floats:
        """With Bergsma's correction, without which many bins would look related by chance."""
        own, width, rows = self._places[place], self._width, self._rows
        height, starts = int(own.max()) + 1, own * width
        tables = [
            np.bincount(starts + self._places[n], self._weights, height * width) for n in others
        ]
        shares = np.divide(1, self._totals, np.zeros_like(self._totals), where=self._totals > 0)
        squares = np.reshape(tables, (-1, height, width)) ** 2
        phi_squares = np.sum(shares[place, :height] @ squares * shares[others], axis=1) - 1
        freedom = np.count_nonzero(self._totals, axis=1) - 1
        with np.errstate(all="ignore"):
            room = freedom - freedom**2 / (rows - 1)
            most = np.minimum(room[place], room[others])
            excess = np.maximum(0, phi_squares - freedom[place] * freedom[others] / (rows - 1))
            found = np.minimum(1, np.sqrt(excess / most))
        return np.where((most > 0) & (rows >= _FEWEST_SHARED), found, np.nan)
