"""The tests and intervals of the report.

`weights` say how many loans each row stands for. They move an estimate, while its error follows
from the rows that were seen: multiplying all weights by one number changes nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # It loads `stats` only when that is used, which takes half a second.
from scipy.special import ndtri

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints

Z_95 = float(ndtri(0.975))


class Estimate(NamedTuple):
    value: float
    error: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.value - Z_95 * self.error, self.value + Z_95 * self.error

    @property
    def p(self) -> float:
        """Two-sided p-value that the true value is zero."""
        if not self.error:
            return float(self.value == 0)
        return float(2 * scipy.stats.norm.sf(abs(self.value) / self.error))


def among(weights: Floats | None, rows: Ints | Flags) -> Floats | None:
    return None if weights is None else weights[rows]


def mean(values: Floats | Ints | Flags, weights: Floats | None = None) -> float:
    return float(np.average(values, weights=weights))


def rarer_count(bad: Ints | Flags) -> int:
    """The number of defaults or of good loans, whichever is smaller."""
    bads = int(bad.sum())
    return min(bads, len(bad) - bads)


def mean_estimate(values: Floats, weights: Floats | None = None) -> Estimate:
    """The mean of values between -1 and 1, with its linearised standard error."""
    centre, rows = mean(values, weights), len(values)
    shares = 1 / rows if weights is None else weights / weights.sum()
    variance = np.sum((shares * (values - centre)) ** 2) * rows / (rows - 1) if rows > 1 else 0.25
    return Estimate(centre, math.sqrt(variance))


def quantiles(values: Floats, shares: Sequence[float], weights: Floats | None = None) -> Floats:
    """The least of the values at which each share of the loans is reached."""
    return np.asarray(np.quantile(values, shares, method="inverted_cdf", weights=weights))


def auc(bad: Ints, scores: Floats, weights: Floats | None = None) -> float:
    """The Mann-Whitney form. Searches call it too often to pay for scikit-learn's checks."""
    goods, bads = bad == 0, bad == 1
    below = _share_below(scores[goods], scores[bads], among(weights, goods))
    return mean(below, among(weights, bads))


def _share_below(others: Floats, scores: Floats, weights: Floats | None) -> Floats:
    """For each score, the share of `others` that it exceeds, a tie counting half."""
    ordered = np.sort(others)
    under, up_to = np.searchsorted(ordered, scores), np.searchsorted(ordered, scores, side="right")
    if weights is None:
        return (under + up_to) / (2 * len(others))
    totals = np.append(0, np.cumsum(weights[np.argsort(others, stable=True)]))
    return np.asarray((totals[under] + totals[up_to]) / (2 * totals[-1]))


def _placements(bad: Ints, scores: Floats, weights: Floats | None) -> Floats:
    """For each row, the share of the other outcome's loans that it is ranked rightly against."""
    goods, bads, found = bad == 0, bad == 1, np.empty(len(bad))
    found[bads] = _share_below(scores[goods], scores[bads], among(weights, goods))
    found[goods] = 1 - _share_below(scores[bads], scores[goods], among(weights, bads))
    return found


def _delong(bad: Ints, placements: Floats, weights: Floats | None) -> Estimate:
    bads, goods = (
        mean_estimate(placements[rows], among(weights, rows)) for rows in (bad == 1, bad == 0)
    )
    return Estimate(bads.value, math.hypot(bads.error, goods.error))


def auc_interval(
    bad: Ints, scores: Floats, weights: Floats | None = None
) -> tuple[float, float, float]:
    """The AUC and the ends of DeLong's 95% interval."""
    found = _delong(bad, _placements(bad, scores, weights), weights)
    low, high = found.interval
    return found.value, max(0.0, low), min(1.0, high)


def auc_gain(bad: Ints, first: Floats, second: Floats, weights: Floats | None = None) -> Estimate:
    """The second score's AUC less the first's, on the same rows, with DeLong's paired error."""
    gaps = _placements(bad, second, weights) - _placements(bad, first, weights)
    return _delong(bad, gaps, weights)


def delong_p(bad: Ints, first: Floats, second: Floats, weights: Floats | None = None) -> float:
    """Two-sided p-value that two scores of the same rows have the same AUC."""
    return auc_gain(bad, first, second, weights).p


def paired_t_p(first: Sequence[float], second: Sequence[float]) -> float:
    gaps = np.subtract(first, second)
    if np.ptp(gaps) == 0:
        return float(gaps[0] == 0)
    return float(scipy.stats.ttest_1samp(gaps, 0).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values, stable=True)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return [float(p) for p in np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]]


def effective_counts(bad: Ints, weights: Floats | None = None) -> tuple[float, float]:
    """The rows and defaults of an unweighted sample with the same bad rate and the same error."""
    if weights is None:
        return len(bad), int(bad.sum())
    rate, shares = mean(bad, weights), weights / weights.sum()
    if bad.min() == bad.max():  # The rate shows no variance, so this is Kish's number of rows.
        rows = 1 / float(np.sum(shares**2))
        return rows, rows * int(bad[0])
    rows = rate * (1 - rate) / float(np.sum((shares * (bad - rate)) ** 2))
    return rows, rows * rate


def jeffreys_p(rows: float, bads: float, pd: float) -> float:
    """One-sided p-value that the true default rate is no higher than `pd`."""
    return float(scipy.stats.beta.cdf(pd, bads + 0.5, rows - bads + 0.5))


def jeffreys_interval(rows: float, bads: float, level: float = 0.95) -> tuple[float, float]:
    low, high = scipy.stats.beta.interval(level, bads + 0.5, rows - bads + 0.5)
    return float(low) if bads else 0.0, float(high) if bads < rows else 1.0


def brier(bad: Ints, pds: Floats, weights: Floats | None = None) -> float:
    return mean((pds - bad) ** 2, weights)


def log_losses(bad: Ints, pds: Floats) -> Floats:
    return -np.log(np.where(bad == 1, pds, 1 - pds))


def calibration_error(bad: Ints, pds: Floats, weights: Floats | None = None) -> float:
    """The row-weighted gap between PD and bad rate over ten bins of equal width."""
    bins = np.minimum((pds * 10).astype(int), 9)
    weights = np.ones(len(bad)) if weights is None else weights
    return float(np.abs(np.bincount(bins, weights * (pds - bad))).sum() / weights.sum())
