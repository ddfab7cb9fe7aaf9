"""The risk that a group of rows is credited with: a category's level, a blank or a special code.

Luck must earn nothing. So a group that defaulted less often than the book counts as safer only by
as much as an upper confidence bound of its bad rate lies under the book's.
"""

import numpy as np

from scoretrail.ledger.formats.model_file import MISSING, OTHER
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.features.table import Table

PRIOR_ROWS = 20  # a level's bad rate is pulled toward the portfolio's by this many rows
Z = 2.326  # of a one-sided 99% bound; a book has many groups, and each has its chance of luck
_TRACE = 1e-9  # of a row, so that levels without any still have a mean


def observed_rates(codes: Ints, bad: Ints, size: int, weights: Floats | None) -> Floats:
    """Each group's bad rate. An empty one has the book's."""
    each = np.ones(len(bad)) if weights is None else weights
    rows, bads = np.bincount(codes, each, size), np.bincount(codes, each * bad, size)
    return np.asarray(np.divide(bads, rows, out=np.full(size, bad.mean()), where=rows > 0))


def least_rates(codes: Ints, bad: Ints, size: int, weights: Floats | None) -> Floats:
    """The lowest bad rate that each group has shown: Wilson's upper bound, or else the book's."""
    each = np.ones(len(bad)) if weights is None else weights
    totals, squares = np.bincount(codes, each, size), np.bincount(codes, each**2, size)
    # One over the effective number of rows. A group that is most of the book is also most of
    # what it is compared with, which leaves less to chance.
    inverse = np.divide(squares, totals**2, out=np.ones(size), where=totals > 0)
    doubt = Z**2 * inverse * np.maximum(1 - totals / totals.sum(), 0)
    rates = observed_rates(codes, bad, size, weights)
    reach = np.sqrt(doubt * np.maximum(rates * (1 - rates), 0) + doubt**2 / 4)
    bounds = np.minimum((rates + doubt / 2 + reach) / (1 + doubt), bad.mean())
    # A group passes a larger one only if its bound is under that group's own bad rate.
    found = bounds.copy()
    for group in np.flatnonzero(bounds < bad.mean()):
        not_passed = (totals > totals[group]) & (rates <= bounds[group])
        found[group] = bounds[not_passed].max(initial=bounds[group])
    return np.asarray(found)


def credited_rates(codes: Ints, bad: Ints, size: int, weights: Floats | None) -> Floats:
    """Each group's own bad rate, but no less than it has shown."""
    observed = observed_rates(codes, bad, size, weights)
    return np.asarray(np.maximum(observed, least_rates(codes, bad, size, weights)))


def smoothed_rates(codes: Ints, bad: Ints, size: int, weights: Floats | None) -> Floats:
    """Each level's smoothed bad rate, as a distance from the book's. An unseen level has none."""
    rows = np.bincount(codes, weights, size)
    distance = observed_rates(codes, bad, size, weights) - bad.mean()
    return np.asarray(distance * rows / (rows + PRIOR_ROWS))


def level_risks(table: Table, place: int) -> Floats:
    """A number for each code of a categorical feature, which rises with its risk."""
    name, size = table.names[place], table.sizes[place]
    if name in table.code_risks:
        return table.code_risks[name]
    codes = table.values[:, place].astype(int)
    smoothed = smoothed_rates(codes, table.bad, size, table.weights)
    least = least_rates(codes, table.bad, size, table.weights) - table.bad.mean()
    risks: Floats = np.maximum(smoothed, least).astype(np.float32)
    if not table.directions.get(name):
        return risks
    # Smoothing would rank a risky blank under levels that default less often.
    blank = credited_rates(codes, table.bad, size, table.weights)[MISSING]
    risks[MISSING] = blank - table.bad.mean()
    return _with_unlisted_last(risks, np.bincount(codes, table.weights, size).astype(float))


def _with_unlisted_last(risks: Floats, rows: Floats) -> Floats:
    """Anyone can make up a value, so no level may be riskier than the unlisted ones.

    The riskiest levels are pooled with them until that holds, which is the closest such fit.
    """
    pool, pooled = [OTHER], risks[OTHER]
    for level in np.argsort(-risks, stable=True):
        if level != OTHER and risks[level] > pooled:
            pool.append(int(level))
            pooled = np.average(risks[pool], weights=rows[pool] + _TRACE)
    found = risks.copy()
    found[pool] = pooled
    return found
