"""The bins of a scorecard's variable, with their weights of evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.tree import DecisionTreeClassifier

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import (
    excess_log_odds,
    excess_rates,
    group_log_odds,
    least_log_odds,
    observed_rates,
)
from scoretrail.pipeline.features.directions import trend_of
from scoretrail.pipeline.features.encoding import level_risks
from scoretrail.pipeline.features.joint_gaps import shared_weights
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.scoring.additive import Term

RARE_BIN, RARE_BIN_DEFAULTS = 10.0, 5
"""The chi-square and the defaults with which the riskier end gets a bin under the usual size."""


def terms_of(table: Table, places: list[int], max_bins: int, min_share: float) -> dict[int, Term]:
    """Terms for a variable's features, which add up to the weight of evidence of a row's bin.

    A blank and each special code are bins of the variable too, so they share its coefficient.
    """
    if table.names[places[0]] in table.joint_gaps:  # Its coefficient is what it gives back.
        return {places[0]: Term("steps", np.empty(0), np.zeros(1), missing=-1.0)}
    quantities = [place for place in places if not table.sizes[place]]
    terms = {place: _quantity(table, place, max_bins, min_share) for place in quantities}
    for place in (place for place in places if table.sizes[place]):
        if table.is_category(place):
            terms[place] = _category(table, place, max_bins, min_share)
        else:
            terms = _with_codes(table, place, terms, _code_weights(table, place))
    return terms


def with_gaps_shared(
    table: Table, variables: Sequence[Mapping[int, Term]]
) -> list[dict[int, Term]]:
    """A scorecard's variables, once safe gaps that come together have divided their weight."""
    own = [_gap_weights(table, terms) for terms in variables]
    gaps = []
    for terms, weights in zip(variables, own, strict=True):
        place = _gap_place(table, terms)
        values = table.values[:, place]
        gaps += [values == code if table.sizes[place] else np.isnan(values) for code in weights]
    whole = np.array([weight for weights in own for weight in weights.values()])
    parts = iter(shared_weights(gaps, whole).tolist())
    return [
        _with_gap_weights(table, terms, {code: next(parts) for code in weights})
        for terms, weights in zip(variables, own, strict=True)
    ]


def _gap_place(table: Table, terms: Mapping[int, Term]) -> int:
    """The feature that shows a variable's gaps: its category or its codes, or else its quantity."""
    return max(terms, key=lambda place: table.sizes[place])


def _gap_weights(table: Table, terms: Mapping[int, Term]) -> dict[int, float]:
    """The weight of evidence of a variable's blank and of each special code."""
    place = _gap_place(table, terms)
    if table.names[place] in table.joint_gaps:
        return {}
    if not table.sizes[place]:
        return {MISSING: terms[place].missing}
    if not table.is_category(place):
        weights = _code_weights(table, place).tolist()
        return {code: weight for code, weight in enumerate(weights) if code != OTHER}
    if table.names[place] in table.bins:  # The blank stays in the group that it was put in.
        return {}
    return {MISSING: float(terms[place].effects[MISSING])}


def _with_gap_weights(
    table: Table, terms: Mapping[int, Term], gaps: Mapping[int, float]
) -> dict[int, Term]:
    if gaps == _gap_weights(table, terms):
        return dict(terms)
    place = _gap_place(table, terms)
    term = terms[place]
    # A blank is held to the worst bin, which stands in for unusual values.
    blank = min(gaps[MISSING], float(term.effects.max()))
    if not table.sizes[place]:
        return {**terms, place: replace(term, missing=blank)}
    if table.is_category(place):
        effects = term.effects.copy()
        effects[MISSING] = blank
        return {place: replace(term, effects=effects)}
    weights = np.array([gaps.get(code, 0.0) for code in range(table.sizes[place])])
    quantities = {each: terms[each] for each in terms if each != place}
    return _with_codes(table, place, quantities, weights)


def observed_weights(table: Table, place: int, max_bins: int, min_share: float) -> Floats:
    """Each row's weight of evidence if a category's levels were binned by their bad rates alone."""
    codes, bad, weights = table.values[:, place].astype(int), table.bad, table.weights
    risks = excess_rates(codes, bad, table.sizes[place], weights)[codes]
    knots = _splits(risks, bad, weights, 1, max_bins, min_share)
    bins = np.searchsorted(knots, risks, side="right")
    return np.asarray(excess_log_odds(bins, bad, len(knots) + 1, weights)[bins])


def _shown_weights(table: Table, bins: Ints, count: int) -> Floats:
    """Weights of evidence that are no better than each bin's own rows have shown."""
    seen = excess_log_odds(bins, table.bad, count, table.weights)
    return np.asarray(np.maximum(seen, least_log_odds(bins, table.bad, count, table.weights)))


def _code_weights(table: Table, place: int) -> Floats:
    return _shown_weights(table, table.values[:, place].astype(int), table.sizes[place])


def _with_codes(
    table: Table, place: int, quantities: dict[int, Term], weights: Floats
) -> dict[int, Term]:
    """The quantities' terms and that of the `code` feature, which tells their gaps apart."""
    terms = {each: replace(term, missing=0.0) for each, term in quantities.items()}
    risks = level_risks(table, place)
    worst = int(np.argmax(risks))
    if table.names[place] in table.code_risks and risks[MISSING] == 0 and len(risks) > FIRST_LEVEL:
        # A blank is unusual here and scores as the worst, so its weight must not hold a code back.
        weights = weights.copy()
        weights[MISSING] = weights[FIRST_LEVEL:].max()
    if terms:
        # An unusual value takes the worst bin and the worst code. With this much of every gap's
        # weight in the quantity's term, those two add up to the variable's worst weight.
        worst_bin = sum(float(term.effects.max()) for term in terms.values())
        shared = min(worst_bin, float(np.delete(weights, OTHER).max()))
        first = min(terms)
        terms[first] = replace(terms[first], missing=shared)
        weights = weights - shared
        weights[OTHER] = 0
    if table.constraints[place]:
        weights[worst] = weights.max()
    return terms | {place: Term("levels", np.empty(0), weights)}


def _category(table: Table, place: int, max_bins: int, min_share: float) -> Term:
    name, size = table.names[place], table.sizes[place]
    codes, bad, weights = table.values[:, place].astype(int), table.bad, table.weights
    if name in table.bins:
        groups = table.bins[name]
        effects = group_log_odds(codes, groups, bad, weights)
        if (
            table.constraints[place]
            and groups[OTHER] == groups.max() > np.delete(groups, OTHER).max()
        ):
            effects[OTHER] = effects.max()  # No group takes the unlisted values.
        return Term("levels", np.empty(0), effects)

    risks, rows = level_risks(table, place), np.bincount(codes, minlength=size)
    knots = _splits(risks[codes], bad, weights, 1, max_bins, min_share)
    bins = np.searchsorted(knots, risks, side="right")
    least = least_log_odds(codes, bad, size, weights)
    # Levels are grouped by their bad rates, so a bin of lucky ones has shown no more than they did.
    shown = np.bincount(bins, rows * least) / np.maximum(np.bincount(bins, rows), 1)
    seen = excess_log_odds(bins[codes], bad, len(knots) + 1, weights)
    steps = np.maximum.accumulate(np.maximum(seen, shown))
    effects = steps[bins]

    # A level that is too small for a bin of its own may not borrow a better one than it has shown.
    choices = np.union1d(steps, [0.0]) if len(steps) < max_bins else steps
    earned = choices[np.searchsorted(choices, least - 1e-9).clip(max=len(choices) - 1)]
    effects = np.where(rows < min_share * len(codes), np.maximum(effects, earned), effects)
    if table.constraints[place]:
        effects[risks == risks[OTHER]] = effects.max()
    return Term("levels", np.empty(0), effects)


def _quantity(table: Table, place: int, max_bins: int, min_share: float) -> Term:
    """Bins in the order of their risk, unless they are set by hand and free, and one for gaps."""
    name, values, direction = table.names[place], table.values[:, place], table.constraints[place]
    known, bad, weights = ~np.isnan(values), table.bad, table.weights
    among = None if weights is None else weights[known]
    if name in table.bins:
        knots, way = table.bins[name], direction
        if name in table.redrawn:
            knots = _drawn_like(knots, values[known], bad[known], among)
    else:
        way = direction or trend_of(values, bad, weights=weights).direction
        knots = _splits(values[known], bad[known], among, way, max_bins, min_share)
    bins = np.where(known, np.searchsorted(knots, values, side="right"), len(knots) + 1)
    effects = excess_log_odds(bins, bad, len(knots) + 2, weights)[:-1]
    if way:  # Smoothing can swap two neighbouring bins of different sizes.
        effects = way * np.maximum.accumulate(way * effects)
    missing = float(_shown_weights(table, bins, len(knots) + 2)[-1])
    if direction:  # `Feature.worst` needs that no gap is worse than the worst bin.
        missing = min(missing, float(effects.max()))
    return Term("steps", knots, effects, missing)


def _drawn_like(edges: Floats, values: Floats, bad: Ints, weights: Floats | None) -> Floats:
    """The edges that fit these rows best, for as many bins as `edges` make and none smaller."""
    distinct = np.unique(values).astype(float)
    smallest = np.bincount(np.searchsorted(edges, values, side="right")).min()
    tree = DecisionTreeClassifier(
        criterion="log_loss",
        max_leaf_nodes=len(edges) + 1,
        min_samples_leaf=max(smallest, 1),
        random_state=0,
    )
    nodes = tree.fit(np.searchsorted(distinct, values)[:, None], bad, weights).tree_
    below = np.sort(nodes.threshold[nodes.feature == 0]).astype(int)
    return np.asarray((distinct[below] + distinct[below + 1]) / 2)


def _splits(
    values: Floats,
    bad: Ints,
    weights: Floats | None,
    direction: int,
    max_bins: int,
    min_share: float,
) -> Floats:
    """The edges of the monotone bins that fit the bad rates best, each with `min_share` of rows."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if len(distinct) < 2 or bad.min() == bad.max():
        return np.empty(0)
    below = _fine_splits(ranks, min_share)
    fine = np.searchsorted(below, ranks)
    rates, rows = observed_rates(fine, bad, len(below) + 1, weights), np.bincount(fine, weights)
    # An isotonic fit pools just those neighbours whose bad rates are out of order.
    below = below[
        isotonic_regression(rates, weights=rows, increasing=direction > 0).blocks[1:-1] - 1
    ]
    while len(below) >= max_bins:
        below = _without_weakest(ranks, bad, below)
    if len(rare := _rare_end(ranks, bad, below, direction, min_share)):
        if len(below) + 1 == max_bins:
            below = _without_weakest(ranks, bad, below)
        below = np.union1d(below, rare)
    return np.asarray((distinct[below].astype(float) + distinct[below + 1]) / 2)


def _fine_splits(ranks: Ints, min_share: float) -> Ints:
    """The last rank of each bin but the top one, for the smallest bins that are allowed.

    The outcomes have no say in them. Edges that were picked for their bad rates would fit chance.
    """
    rows, least = np.bincount(ranks).cumsum(), min_share * len(ranks)
    below, place = [], np.searchsorted(rows, least)
    while place < len(rows) and rows[-1] - rows[place] >= least:
        below.append(place)
        place = np.searchsorted(rows, rows[place] + least)
    return np.array(below, int)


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
    # The values now run from the riskiest, and `edge` of them are in the riskiest bin.
    if direction > 0:
        edge = len(rows) - 1 - below.max(initial=-1)
    else:
        edge = below.min(initial=len(rows) - 1) + 1
    rows, bads = rows[:edge].cumsum(), bads[:edge].cumsum()
    rate = (bads[-1] + 1) / (rows[-1] + 2)
    spread = rows * rate * (1 - rate) * (1 - rows / (rows[-1] + 1))
    small = (rows < min_share * len(ranks)) & (bads >= RARE_BIN_DEFAULTS) & (rows < rows[-1])
    chi_square = np.where(small, np.maximum(bads - rows * rate, 0) ** 2 / spread, 0)
    if chi_square.max() < RARE_BIN:
        return below[:0]
    last = int(chi_square.argmax())
    return np.array([ranks.max() - 1 - last if direction > 0 else last])
