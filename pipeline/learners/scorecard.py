"""Monotone weight-of-evidence bins under a logistic regression."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from scoretrail.pipeline.core import libraries
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.scoring.additive import Additive, Term

MAX_FEATURES = 60
MIN_INFORMATION = 0.01
PRIOR_ROWS = 5  # keeps the weight of a small or pure bin finite


def fit_scorecard(
    table: Table, max_bins: int = 8, min_bin_share: float = 0.05
) -> tuple[tuple[str, ...], Additive]:
    table = table.strongest(MAX_FEATURES)
    terms = [
        _bin(values, table.bad, size, max_bins, min_bin_share)
        for values, size in zip(table.values.T, table.sizes, strict=True)
    ]
    woe = np.column_stack([t.effect(v) for t, v in zip(terms, table.values.T, strict=True)])
    information = woe[table.bad == 1].mean(axis=0) - woe[table.bad == 0].mean(axis=0)
    kept = list(np.flatnonzero(information >= min(MIN_INFORMATION, information.max())))
    while True:
        regression = LogisticRegression(solver="newton-cholesky").fit(woe[:, kept], table.bad)
        weights = regression.coef_[0]
        # A negative weight would give more points to a bin that defaults more often.
        if weights.min() > 0 or len(kept) == 1:
            break
        del kept[weights.argmin()]
    scaled = tuple(
        replace(terms[i], effects=terms[i].effects * w, missing=float(terms[i].missing * w))
        for i, w in zip(kept, weights, strict=True)
    )
    return tuple(table.names[i] for i in kept), Additive(scaled, float(regression.intercept_[0]))


def _bin(values: Floats, bad: Ints, size: int, max_bins: int, min_share: float) -> Term:
    """Bins with their weights of evidence. Gaps have a bin, and an unseen level weighs nothing."""
    if size:
        codes = values.astype(int)
        risk = _weights(codes, bad, size)
        knots = _splits(risk[codes], bad, max_bins, min_share)
        bins = np.searchsorted(knots, risk, side="right")
        effects = _weights(bins[codes], bad, len(knots) + 1)[bins]
        return Term("levels", np.empty(0), effects * (np.bincount(codes, minlength=size) > 0))
    known = ~np.isnan(values)
    knots = _splits(values[known], bad[known], max_bins, min_share)
    bins = np.where(known, np.searchsorted(knots, values, side="right"), len(knots) + 1)
    weights = _weights(bins, bad, len(knots) + 2)
    # Smoothing can swap two neighbouring bins of different sizes.
    order = np.maximum if weights[0] <= weights[-2] else np.minimum
    return Term("steps", knots, order.accumulate(weights[:-1]), float(weights[-1]))


def _splits(values: Floats, bad: Ints, max_bins: int, min_share: float) -> Floats:
    distinct = np.unique(values).astype(float)
    if len(distinct) < 2 or bad.min() == bad.max():
        return np.empty(0)
    # Binned by rank, because OptBinning's tree cannot tell very small values apart.
    ranks = np.searchsorted(distinct, values)
    # OptBinning merges away a bin that lacks a class, and with it the best of a strong feature.
    # So a stretch of values without a default, or without a good loan, is lent one.
    starts = np.unique(np.quantile(ranks, np.arange(0, 1, min_share), method="lower"))
    stretches = np.searchsorted(starts, ranks, side="right") - 1
    lacking = np.flatnonzero(np.bincount(2 * stretches + bad, minlength=2 * len(starts)) == 0)
    ranks, bad = np.append(ranks, starts[lacking // 2]), np.append(bad, lacking % 2)
    binning = (
        libraries.load("optbinning")
        .OptimalBinning(
            solver="mip",  # on one thread, so that ties always fall the same way
            monotonic_trend="auto_asc_desc",
            max_n_bins=max_bins,
            min_prebin_size=min_share,
        )
        .fit(ranks, bad)
    )
    below = np.floor(binning.splits).astype(int)
    return np.asarray((distinct[below] + distinct[below + 1]) / 2)


def _weights(bins: Ints, bad: Ints, count: int) -> Floats:
    rate = bad.mean()
    bads = np.bincount(bins, bad, count) / rate + PRIOR_ROWS
    goods = np.bincount(bins, 1 - bad, count) / (1 - rate) + PRIOR_ROWS
    weights: Floats = np.log(bads / goods)
    return weights
