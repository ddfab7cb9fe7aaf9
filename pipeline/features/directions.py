"""Which way a column's risk runs, judged by that column alone.

A column's direction is judged by its own bad rates, because beside correlated columns even a
bankruptcy can look good.

The direction is the better of a rising and a falling isotonic fit to the bad rates by decile. If
that fit is weak (a chi-square under 8), the column's `direction` fact decides. With no such fact,
the column must show a direction beside the others, or it is left out. In `auto`, a column with no
such fact may turn once, if a monotone fit clearly misses.
"""

from typing import Literal, NamedTuple

import numpy as np
import scipy
from scipy.optimize import isotonic_regression
from scipy.special import expit

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import ordered_bins

# All are chi-squares. A turn needs a monotone fit to be this far off, and by this share in all.
TURN, TURN_SHARE = 20.0, 0.1
CLEAR = 8.0
"""What a monotone fit must explain for the data to overrule a proposed direction."""
CHANCE = 11.0
"""How far off a monotone fit to deciles can be by chance. A clear trend within that is steady."""
BESIDE_OTHERS = 2.7
"""What a column with no trend of its own must add to the others, to be given a direction."""


class Trend(NamedTuple):
    direction: Literal[-1, 1]
    """With a turn, the direction above it."""
    is_clear: bool = True
    turn: float | None = None
    is_steady: bool = False


def trend_of(
    values: Floats,
    bad: Ints,
    expected: Literal[-1, 0, 1] = 0,
    *,
    turns: bool = False,
    weights: Floats | None = None,
) -> Trend:
    """`expected` is the direction that was proposed for the column."""
    known = ~np.isnan(values)
    values, bad = values[known], bad[known]
    if len(bad) == 0 or bad.min() == bad.max():
        return Trend(expected or 1, is_clear=False)
    bins = ordered_bins(values)
    rows = np.bincount(bins)
    rates = np.bincount(bins, bad) / rows
    if weights is not None:
        rates = np.bincount(bins, bad * weights[known]) / np.bincount(bins, weights[known])
    precision = rows / (bad.mean() * (1 - bad.mean()))

    def misfit(direction: int, part: slice = slice(None)) -> float:
        fitted = isotonic_regression(rates[part], weights=precision[part], increasing=direction > 0)
        return float(precision[part] @ (rates[part] - fitted.x) ** 2)

    ways: tuple[Literal[-1, 1], ...] = (1, -1)
    direction, total = min(ways, key=misfit), float(precision @ (rates - bad.mean()) ** 2)
    off = misfit(direction)
    if turns and off > max(TURN, TURN_SHARE * total) and len(rows) > 2:
        left, above, turn = min(
            (misfit(-way, slice(place + 1)) + misfit(way, slice(place, None)), way, place)
            for way in ways
            for place in range(1, len(rows) - 1)
        )
        if off - left > TURN / 2:
            middle = np.quantile(values[bins == turn], 0.5, method="lower")
            return Trend(above, turn=float(f"{middle:.3g}"))
    is_clear = total - off > CLEAR
    is_steady = is_clear and off <= max(CHANCE, TURN_SHARE * total)
    return Trend(direction if is_clear else expected or direction, is_clear, is_steady=is_steady)


def direction_beside(margins: Floats, values: Floats, bad: Ints) -> Literal[-1, 0, 1]:
    """By a score test of the column's ranks against a model's errors. 0 if that shows nothing."""
    known = ~np.isnan(values)
    ranks, pds = scipy.stats.rankdata(values[known]), expit(margins[known])
    weights = pds * (1 - pds)
    ranks = ranks - weights @ ranks / max(weights.sum(), 1e-9)
    score = ranks @ (bad[known] - pds)
    if score**2 <= BESIDE_OTHERS * (weights @ ranks**2) + 1e-9:
        return 0
    return 1 if score > 0 else -1
