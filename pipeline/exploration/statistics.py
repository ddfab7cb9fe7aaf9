"""Weight of evidence, information value, PSI and percentiles. Weights have a mean of 1."""

import numpy as np
from scipy.special import chdtri

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.exploration.figures import FEWEST, Level

_PERCENTILES = (0, 1, 5, 25, 50, 75, 95, 99, 100)
_MODERATE, _SHIFTED, _CHANCE = 0.1, 0.25, 0.001


def evidence(places: Ints, bad: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Each bin's weight of evidence, and its part of the information value.

    A bin that lacks an outcome gets half a loan of each. To count it as nothing would hide a leak.
    """
    goods, bads = np.bincount(places, weights * (1 - bad)), np.bincount(places, weights * bad)
    added = 0.5 * ((goods == 0) | (bads == 0))
    good_shares, bad_shares = (goods + added) / goods.sum(), (bads + added) / bads.sum()
    woe = np.where(goods + bads > 0, np.log(good_shares / bad_shares), 0)
    return woe, (good_shares - bad_shares) * woe


def chance_of(bins: int, first: Floats, second: Floats) -> float:
    """The mean information value between two samples of one population, given their weights."""
    return (bins - 1) * sum(float(side @ side / side.sum() ** 2) for side in (first, second))


def psi(places: Ints, own: Ints, others: Ints, weights: Floats) -> tuple[float, Level]:
    """Between two sets of rows. Half a loan is added to each bin, so an empty one stays finite."""
    bins = int(places.max()) + 1
    sides = (np.bincount(places[rows], weights[rows], bins) + 0.5 for rows in (own, others))
    actual, expected = (side / side.sum() for side in sides)
    value = float((actual - expected) @ np.log(actual / expected))
    by_chance = chdtri(max(1, bins - 1), _CHANCE) * chance_of(2, weights[own], weights[others])
    if value < _MODERATE or value <= by_chance:
        return value, "stable"
    return value, "moderate" if value < _SHIFTED else "shifted"


def percentiles(values: Floats, weights: Floats) -> dict[int, float]:
    """A value that under five loans share is rounded to three digits, and left out at the ends."""
    found, shares = {}, np.divide(_PERCENTILES, 100)
    for percent, value in zip(
        _PERCENTILES,
        np.quantile(values, shares, weights=weights, method="inverted_cdf"),
        strict=True,
    ):
        if min(np.sum(values <= value), np.sum(values >= value)) >= FEWEST:
            found[percent] = float(value if np.sum(values == value) >= FEWEST else f"{value:.3g}")
    return found
