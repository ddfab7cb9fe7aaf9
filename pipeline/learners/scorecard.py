"""Monotone weight-of-evidence bins under a logistic regression."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from scoretrail.pipeline.core import libraries
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.features.directions import trend_of
from scoretrail.pipeline.features.encoding import PRIOR_ROWS, bad_rates
from scoretrail.pipeline.features.evidence_weights import bin_weights, group_weights
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.scoring.additive import Additive, Term

MAX_FEATURES = 60
MIN_INFORMATION = 0.01
ALIKE = 0.1
"""The correlation from which one feature can turn another's coefficient round."""
DEFAULTS_EACH, FEWEST = 15, 5
"""A scorecard has a characteristic for so many of the rarer outcome, but may always have a few."""
RARE_BIN = 10.0
"""The chi-square with which values at the riskier end get a bin that is under the usual size."""


def fit_scorecard(
    table: Table, max_bins: int = 8, min_bin_share: float = 0.05
) -> tuple[tuple[str, ...], Additive]:
    table = table.strongest(MAX_FEATURES)
    terms = [_term(table, place, max_bins, min_bin_share) for place in range(len(table.names))]
    woe = np.column_stack([t.effect(v) for t, v in zip(terms, table.values.T, strict=True)])
    information = woe[table.bad == 1].mean(axis=0) - woe[table.bad == 0].mean(axis=0)
    forced = np.isin(table.names, list(table.forced))
    kept = list(np.flatnonzero(forced | (information >= min(MIN_INFORMATION, information.max()))))
    most = max(FEWEST, np.bincount(table.bad).min() // DEFAULTS_EACH, forced.sum())
    # The weights of evidence were fitted to these rows too, so each bin must earn its place.
    cost = np.array([_cost(t, v) for t, v in zip(terms, table.values.T, strict=True)])
    while True:
        regression = LogisticRegression(solver="newton-cholesky")
        weights = regression.fit(woe[:, kept], table.bad, table.weights).coef_[0]
        # A negative weight would give more points to a bin that defaults more often.
        merit = np.sign(weights) * _wald(woe[:, kept], regression) - cost[kept]
        if (crowded := forced[kept] & (weights < 0)).any() and merit[~forced[kept]].min(
            initial=0
        ) >= 0:
            # What most resembles a forced feature makes way for it.
            likeness = np.corrcoef(woe[:, kept].T).reshape(len(kept), -1)[crowded.argmax()]
            merit = np.where(likeness > ALIKE, -likeness, 1)
        merit[forced[kept]] = np.inf
        if (merit.min() > 0 and len(kept) <= most) or len(kept) == 1:
            break
        del kept[merit.argmin()]
    weights = np.maximum(weights, 0)
    scaled = tuple(
        replace(
            terms[i],
            effects=terms[i].effects * w,
            missing=float(terms[i].missing * w),
            coefficient=float(w),
        )
        for i, w in zip(kept, weights, strict=True)
    )
    return tuple(table.names[i] for i in kept), Additive(scaled, float(regression.intercept_[0]))


def _cost(term: Term, values: Floats) -> float:
    """The chi-square to beat. Levels are grouped by their bad rates, so each can fit chance."""
    rows = np.bincount(values.astype(int)) if term.shape == "levels" else np.zeros(0)
    freedom = max(0, (rows / (rows + PRIOR_ROWS)).sum() - 1)
    return float(max(len(np.unique(term.effects)) + 1, freedom + np.sqrt(2 * freedom)))


def _wald(woe: Floats, regression: LogisticRegression) -> Floats:
    """Each coefficient's chi-square."""
    pds, design = regression.predict_proba(woe)[:, 1], np.column_stack([woe, np.ones(len(woe))])
    hessian = design.T @ (design * (pds * (1 - pds))[:, None]) + np.eye(design.shape[1])
    return np.asarray(regression.coef_[0] ** 2 / np.linalg.inv(hessian).diagonal()[:-1])


def _term(table: Table, place: int, max_bins: int, min_share: float) -> Term:
    name, values, direction = table.names[place], table.values[:, place], table.constraints[place]
    if name not in table.bins:
        return _bin(values, table, table.sizes[place], direction, max_bins, min_share)
    if table.sizes[place]:
        effects = group_weights(values.astype(int), table.bins[name], table.bad, table.weights)
        return Term("levels", np.empty(0), effects)
    return _steps(values, table, table.bins[name], direction, direction)


def _bin(
    values: Floats, table: Table, size: int, direction: int, max_bins: int, min_share: float
) -> Term:
    """Bins with their weights of evidence. An unseen level weighs nothing.

    Gaps have a bin, unless the feature has a direction: then its column's code speaks for them.
    """
    bad, weights = table.bad, table.weights
    if size:
        codes = values.astype(int)
        risk = bad_rates(codes, bad, size, weights)
        knots = _splits(risk[codes], bad, weights, 1, max_bins, min_share)
        bins = np.searchsorted(knots, risk, side="right")
        effects = np.maximum.accumulate(bin_weights(bins[codes], bad, len(knots) + 1, weights))[
            bins
        ]
        seen = np.bincount(codes, minlength=size) > 0
        return Term("levels", np.empty(0), np.where(seen, effects, min(0, effects.max())))

    known = ~np.isnan(values)
    way = direction or trend_of(values, bad, weights=weights).direction
    among = None if weights is None else weights[known]
    knots = _splits(values[known], bad[known], among, way, max_bins, min_share)
    return _steps(values, table, knots, way, direction)


def _steps(values: Floats, table: Table, knots: Floats, way: int, direction: int) -> Term:
    """The effects keep to `way`, unless that is 0."""
    known = ~np.isnan(values)
    bins = np.where(known, np.searchsorted(knots, values, side="right"), len(knots) + 1)
    found = bin_weights(bins, table.bad, len(knots) + 2, table.weights)
    # Smoothing can swap two neighbouring bins of different sizes.
    effects = way * np.maximum.accumulate(way * found[:-1]) if way else found[:-1]
    if direction:
        centre = effects[bins[known]].mean() if known.any() else 0
        return Term("steps", knots, effects - centre, 0.0)
    return Term("steps", knots, effects, float(found[-1]))


def _splits(
    values: Floats,
    bad: Ints,
    weights: Floats | None,
    direction: int,
    max_bins: int,
    min_share: float,
) -> Floats:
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
    lent = np.append(ranks, starts[lacking // 2]), np.append(bad, lacking % 2)
    binning = (
        libraries.load("optbinning")
        .OptimalBinning(
            solver="mip",  # on one thread, so that ties always fall the same way
            monotonic_trend="ascending" if direction > 0 else "descending",
            max_n_bins=max_bins,
            min_prebin_size=min_share,
        )
        .fit(*lent, None if weights is None else np.append(weights, np.ones(len(lacking))))
    )
    below = np.floor(binning.splits).astype(int)
    if len(rare := _rare_end(ranks, bad, below, direction, min_share)):
        if len(below) + 1 == max_bins:
            below = _without_weakest(ranks, bad, below)
        below = np.union1d(below, rare)
    return np.asarray((distinct[below] + distinct[below + 1]) / 2)


def _without_weakest(ranks: Ints, bad: Ints, below: Ints) -> Ints:
    """Makes room for a split, by joining the two neighbouring bins that differ least."""
    bins = np.searchsorted(below, ranks)
    rows, bads = (np.bincount(bins, weights) for weights in (None, bad))
    pooled = (bads[1:] + bads[:-1] + 1) / (rows[1:] + rows[:-1] + 2)
    spread = pooled * (1 - pooled) * (1 / rows[1:] + 1 / rows[:-1])
    return np.delete(below, np.argmin(np.diff(bads / rows) ** 2 / spread))


def _rare_end(ranks: Ints, bad: Ints, below: Ints, direction: int, min_share: float) -> Ints:
    """One more split, if a few values in the riskiest bin default far more often than its rest."""
    rows, bads = (np.bincount(ranks, weights)[::-direction] for weights in (None, bad))
    edge = (
        len(rows) - 1 - below.max(initial=-1)
        if direction > 0
        else below.min(initial=len(rows) - 1) + 1
    )
    rows, bads = rows[:edge].cumsum(), bads[:edge].cumsum()
    rate = (bads[-1] + 1) / (rows[-1] + 2)
    spread = rows * rate * (1 - rate) * (1 - rows / (rows[-1] + 1))
    small = (rows < min_share * len(ranks)) & (bads >= FEWEST) & (rows < rows[-1])
    chi_square = np.where(small, np.maximum(bads - rows * rate, 0) ** 2 / spread, 0)
    if chi_square.max() < RARE_BIN:
        return below[:0]
    last = int(chi_square.argmax())
    return np.array([ranks.max() - 1 - last if direction > 0 else last])
