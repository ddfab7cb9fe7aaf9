"""Whether PDs are right on average, and whether they are spread as widely as the risk is."""

import numpy as np
from scipy.special import logit

from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.evaluation import performance
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN
from scoretrail.pipeline.recalibration import calibration_slope
from scoretrail.pipeline.services.validation.figures import Calibration

_FEWEST_IN_BAND = 6 * MIN_SHOWN


def calibration_of(
    bad: Ints, pds: Floats, weights: Floats | None, below: float | None
) -> Calibration:
    """The few loans from `below` on were picked by hand, so they say nothing of the slope."""
    counts, mean_pd = statistics.effective_counts(bad, weights), statistics.mean(pds, weights)
    low, high = statistics.jeffreys_interval(*counts)
    too_low, rows = statistics.jeffreys_p(*counts, mean_pd), pds < (below or 1)
    return Calibration(
        bad_rate_low=low,
        bad_rate_high=high,
        too_low_p=too_low,
        too_high_p=1 - too_low,
        **_slope_of(bad[rows], pds[rows], statistics.among(weights, rows)),
        bands=performance.bands(bad, pds, weights, min(_FEWEST_IN_BAND, len(bad))),
    )


def _slope_of(bad: Ints, pds: Floats, weights: Floats | None) -> dict[str, float]:
    """There is none unless the PDs of the defaults and of the good loans overlap."""
    bads, goods = pds[bad == 1], pds[bad == 0]
    if bads.min() >= goods.max() or goods.min() >= bads.max():
        return {}
    slope = statistics.Estimate(
        *calibration_slope(logit(pds), bad, np.ones(len(bad)) if weights is None else weights)
    )
    low, high = slope.interval
    return {"slope": slope.value, "slope_low": low, "slope_high": high}
