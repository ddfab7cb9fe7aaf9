"""Weights of evidence, as log-odds of default against the portfolio's."""

import numpy as np
from scipy.special import logit

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.features.level_risks import least_rates

PRIOR_ROWS = 5  # keeps the weight of a small or pure bin finite


def bin_weights(bins: Ints, bad: Ints, count: int, weights: Floats | None = None) -> Floats:
    rate, each = bad.mean(), 1 if weights is None else weights
    bads = np.bincount(bins, bad * each, count) / rate + PRIOR_ROWS
    goods = np.bincount(bins, (1 - bad) * each, count) / (1 - rate) + PRIOR_ROWS
    found: Floats = np.log(bads / goods)
    return found


def least_weights(bins: Ints, bad: Ints, count: int, weights: Floats | None) -> Floats:
    """The lowest weight that each bin's own rows have shown. It is never above 0."""
    return np.asarray(logit(least_rates(bins, bad, count, weights)) - logit(bad.mean()))


def group_weights(codes: Ints, groups: Floats, bad: Ints, weights: Floats | None) -> Floats:
    """For each code, that of its group."""
    places = groups.astype(int)
    found: Floats = bin_weights(places[codes], bad, places.max() + 1, weights)[places]
    return found
