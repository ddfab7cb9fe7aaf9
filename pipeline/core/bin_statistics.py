"""Figures of rows that are sorted into bins: deciles, bad rates, weights of evidence and the PSI.

A bin's weight of evidence is ln(share of good loans / share of defaults), so a safer bin has a
larger one. The PSI is moderate from 0.1 and shifted from 0.25, unless a chi-squared test at 0.1%
says that chance could explain it.
"""

# Below, `bins` gives each row's bin as a number from 0, and `count` is the number of bins.
# `weights` say how many loans each row stands for, and None means one each.

from typing import Literal

import numpy as np
from scipy.special import chdtri, logit

from scoretrail.pipeline.core.arrays import Floats, Ints

FEW_VALUES = 12
"""A quantity with no more values than this is binned by value, and not by decile."""
RATE_PRIOR_ROWS = 20
"""A smoothed bad rate is pulled toward the book's by this many rows."""
ODDS_PRIOR_ROWS = 5
"""The same for a bin's odds, so that those of a small or pure bin stay finite."""
Z_95 = 1.645
"""In standard errors, a gain that chance gives one time in twenty."""
Z_99 = 2.326
"""Of a one-sided 99% bound. A book has many bins, and each has its chance of luck."""
MODERATE_PSI, SHIFTED_PSI, PSI_SIGNIFICANCE = 0.1, 0.25, 0.001


def deciles(values: Floats, method: Literal["linear", "midpoint"] = "linear") -> Floats:
    """The distinct edges between tenths of the values. `method` places one between two values."""
    return np.unique(np.quantile(values, np.linspace(0.1, 0.9, 9), method=method))


def decile_bins(values: Floats) -> Ints:
    """Each value's decile, counted from 1. A gap is 0."""
    known = ~np.isnan(values)
    if not known.any():
        return np.zeros(len(values), int)
    edges = deciles(values[known])
    bins = _among_edges(edges, values)
    if len(edges) == 9:  # No value fills a decile, so one on an edge joins the bin above it.
        bins = (bins + 1) // 2
    return np.where(known, bins + 1, 0)


def ordered_bins(values: Floats) -> Ints:
    """Deciles for a fit to their bad rates. No bin is empty, and `values` may have no gap.

    A value that fills a tenth of the rows has a bin of its own.
    """
    in_order = np.sort(values)
    distinct = in_order[np.append(True, in_order[1:] != in_order[:-1])[: len(values)]]
    if len(distinct) <= FEW_VALUES:
        return np.searchsorted(distinct, values)
    marks = in_order[np.floor(np.linspace(0, 1, 11) * (len(values) - 1)).astype(int)]
    edges, repeats = np.unique(marks, return_counts=True)
    bins = np.searchsorted(edges[1:-1], values, side="right")
    bins += _among_edges(edges[repeats > 1], values)
    return np.asarray(np.cumsum(np.bincount(bins) > 0)[bins] - 1)


def _among_edges(edges: Floats, values: Floats) -> Ints:
    """Bins in which each edge has a bin of its own, between those of the values around it."""
    bins = np.zeros(len(values), np.int8)
    for edge in edges:  # With so few edges, this is several times as fast as a binary search.
        bins += values > edge
        bins += values >= edge
    return bins.astype(int)


def observed_rates(bins: Ints, bad: Ints, count: int, weights: Floats | None) -> Floats:
    """Each bin's bad rate. An empty one has the book's."""
    rows, bads = np.bincount(bins, weights, count), _outcomes(bins, bad, count, weights)[1]
    return np.asarray(np.divide(bads, rows, out=np.full(count, bad.mean()), where=rows > 0))


def excess_rates(bins: Ints, bad: Ints, count: int, weights: Floats | None) -> Floats:
    """Each bin's smoothed bad rate, less the book's. That is 0 for an empty bin."""
    rows = np.bincount(bins, weights, count)
    excess = observed_rates(bins, bad, count, weights) - bad.mean()
    return np.asarray(excess * rows / (rows + RATE_PRIOR_ROWS))


def least_rates(bins: Ints, bad: Ints, count: int, weights: Floats | None) -> Floats:
    """The lowest bad rate that each bin has shown: Wilson's upper bound, or else the book's.

    Luck must earn nothing. So a bin that defaulted less often than the book counts as safer only by
    as much as that bound lies under the book's rate.
    """
    each = np.ones(len(bad)) if weights is None else weights
    totals, squares = np.bincount(bins, each, count), np.bincount(bins, each**2, count)
    # One over the effective number of rows. A bin that is most of the book is also most of
    # what it is compared with, which leaves less to chance.
    inverse = np.divide(squares, totals**2, out=np.ones(count), where=totals > 0)
    doubt = Z_99**2 * inverse * np.maximum(1 - totals / totals.sum(), 0)
    rates = observed_rates(bins, bad, count, weights)
    reach = np.sqrt(doubt * np.maximum(rates * (1 - rates), 0) + doubt**2 / 4)
    bounds = np.minimum((rates + doubt / 2 + reach) / (1 + doubt), bad.mean())
    # A bin ranks as safer than a larger one only if its bound is under that one's own bad rate.
    found = bounds.copy()
    for place in np.flatnonzero(bounds < bad.mean()):
        not_passed = (totals > totals[place]) & (rates <= bounds[place])
        found[place] = bounds[not_passed].max(initial=bounds[place])
    return np.asarray(found)


def credited_rates(bins: Ints, bad: Ints, count: int, weights: Floats | None) -> Floats:
    """Each bin's own bad rate, but no less than it has shown."""
    observed = observed_rates(bins, bad, count, weights)
    return np.asarray(np.maximum(observed, least_rates(bins, bad, count, weights)))


def chi_square(bins: Ints, bad: Ints) -> float:
    """How far the bins' bad rates differ: Pearson's chi-square, less what chance would give."""
    rows, bads, rate = np.bincount(bins), np.bincount(bins, bad), bad.mean()
    used = rows > 0
    excess = (bads[used] - rate * rows[used]) ** 2 / (rows[used] * rate * (1 - rate))
    return float(excess.sum() - (used.sum() - 1))


def weights_of_evidence(
    bins: Ints,
    bad: Ints,
    count: int,
    weights: Floats | None,
    *,
    smoothing: Literal["lacking outcome", "both outcomes"],
) -> tuple[Floats, Floats]:
    """Each bin's weight of evidence, and its part of the information value, as reports give them.

    A bin that lacks an outcome gets half a row, and `smoothing` says of which outcomes. To count it
    as nothing would hide a leak. An empty bin weighs nothing.
    """
    goods, bads = _outcomes(bins, bad, count, weights)
    if smoothing == "both outcomes":
        added = np.where((goods == 0) | (bads == 0), 0.5, 0)
        good_shares, bad_shares = (goods + added) / goods.sum(), (bads + added) / bads.sum()
    else:
        good_shares = np.where(goods > 0, goods / goods.sum(), 0.5 / np.sum(bad == 0))
        bad_shares = np.where(bads > 0, bads / bads.sum(), 0.5 / np.sum(bad == 1))
    woe = np.where(goods + bads > 0, np.log(good_shares / bad_shares), 0)
    return woe, (good_shares - bad_shares) * woe


def excess_log_odds(bins: Ints, bad: Ints, count: int, weights: Floats | None) -> Floats:
    """Each bin's smoothed log-odds of default, less the book's.

    This is the weight of evidence as a scorecard is fitted on it, with its sign turned so that it
    rises with risk.
    """
    (goods, bads), rate = _outcomes(bins, bad, count, weights), bad.mean()
    odds = (bads / rate + ODDS_PRIOR_ROWS) / (goods / (1 - rate) + ODDS_PRIOR_ROWS)
    return np.asarray(np.log(odds))


def least_log_odds(bins: Ints, bad: Ints, count: int, weights: Floats | None) -> Floats:
    """The lowest excess log-odds that each bin's own rows have shown. It is never above 0."""
    return np.asarray(logit(least_rates(bins, bad, count, weights)) - logit(bad.mean()))


def group_log_odds(codes: Ints, groups: Floats, bad: Ints, weights: Floats | None) -> Floats:
    """For each of a category's codes, the excess log-odds of the group that it is in."""
    bins = groups.astype(int)
    return np.asarray(excess_log_odds(bins[codes], bad, bins.max() + 1, weights)[bins])


def _outcomes(bins: Ints, bad: Ints, count: int, weights: Floats | None) -> tuple[Floats, Floats]:
    """The good loans and the defaults in each bin."""
    each = 1 if weights is None else weights
    goods, bads = np.bincount(bins, (1 - bad) * each, count), np.bincount(bins, bad * each, count)
    return goods.astype(float), bads.astype(float)


def smoothed_shares(counts: Floats | Ints, rows: float) -> Floats:
    """Each bin's share of `rows`. Every bin gets half a row, so that a PSI stays finite."""
    return (counts + 0.5) / (rows + 0.5 * len(counts))


def psi(actual: Floats, expected: Floats) -> float:
    """The population stability index between two sets of smoothed shares."""
    return float(np.sum((actual - expected) * np.log(actual / expected)))


def stability_level(
    psi: float, count: int, noise: float, significance: float = PSI_SIGNIFICANCE
) -> Literal["stable", "moderate", "shifted"]:
    """`noise` is 1/n + 1/m for samples of n and m rows. Chance gives a chi-square times that."""
    if psi < MODERATE_PSI or psi <= chdtri(max(1, count - 1), significance) * noise:
        return "stable"
    return "moderate" if psi < SHIFTED_PSI else "shifted"


def sampling_noise(first: Floats, second: Floats) -> float:
    """1/n + 1/m for two samples with these weights, by Kish's effective number of rows."""
    return sum(float(weights @ weights / weights.sum() ** 2) for weights in (first, second))
