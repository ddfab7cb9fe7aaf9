"""The tests and intervals of the report."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from scoretrail.pipeline.core.arrays import Floats, Ints


def auc(bad: Ints, scores: Floats) -> float:
    """The Mann-Whitney form. Searches call it too often to pay for scikit-learn's checks."""
    return float(_share_below(scores[bad == 0], scores[bad == 1]).mean())


def _share_below(others: Floats, scores: Floats) -> Floats:
    """For each score, the share of `others` that it exceeds, a tie counting half."""
    others = np.sort(others)
    places = np.searchsorted(others, scores) + np.searchsorted(others, scores, side="right")
    return places / (2 * len(others))


def _placements(bad: Ints, scores: Floats) -> tuple[Floats, Floats]:
    bads, goods = scores[bad == 1], scores[bad == 0]
    return _share_below(goods, bads), 1 - _share_below(bads, goods)


def _standard_error(placements: Sequence[Floats]) -> float:
    return float(np.sqrt(sum(p.var(ddof=1) / len(p) if len(p) > 1 else 0.25 for p in placements)))


def auc_interval(bad: Ints, scores: Floats) -> tuple[float, float, float]:
    """The AUC and the ends of DeLong's 95% interval."""
    placements = _placements(bad, scores)
    centre = float(placements[0].mean())
    reach = float(stats.norm.ppf(0.975)) * _standard_error(placements)
    return centre, max(0.0, centre - reach), min(1.0, centre + reach)


def delong_p(bad: Ints, first: Floats, second: Floats) -> float:
    """Two-sided p-value that two scores of the same rows have the same AUC."""
    gaps = [a - b for a, b in zip(_placements(bad, first), _placements(bad, second), strict=True)]
    gap, error = abs(gaps[0].mean()), _standard_error(gaps)
    return float(2 * stats.norm.sf(gap / error)) if error else float(gap == 0)


def paired_t_p(first: Sequence[float], second: Sequence[float]) -> float:
    gaps = np.subtract(first, second)
    if np.ptp(gaps) == 0:
        return float(gaps[0] == 0)
    return float(stats.ttest_1samp(gaps, 0).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values, stable=True)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return [float(p) for p in np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]]


def jeffreys_p(rows: int, bads: int, pd: float) -> float:
    """One-sided p-value that the true default rate is no higher than `pd`."""
    return float(stats.beta.cdf(pd, bads + 0.5, rows - bads + 0.5))


def jeffreys_interval(rows: int, bads: int, level: float = 0.95) -> tuple[float, float]:
    low, high = stats.beta.interval(level, bads + 0.5, rows - bads + 0.5)
    return float(low) if bads else 0.0, float(high) if bads < rows else 1.0


def brier(bad: Ints, pds: Floats) -> float:
    return float(np.mean((pds - bad) ** 2))


def log_losses(bad: Ints, pds: Floats) -> Floats:
    return -np.log(np.where(bad == 1, pds, 1 - pds))


def calibration_error(bad: Ints, pds: Floats) -> float:
    """The row-weighted gap between PD and bad rate over ten bins of equal width."""
    bins = np.minimum((pds * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, pds - bad)).sum() / len(bad))
