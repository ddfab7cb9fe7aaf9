"""Whether a model's test contradicted its PDs, and the line that then corrects them.

It reads only the committed evaluation, so erasing records cannot change it.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from scoretrail.pipeline.core.statistics import jeffreys_interval
from scoretrail.pipeline.evaluation.figures import Band
from scoretrail.pipeline.recalibration import Correction

_ALMOST_NO_PENALTY = 1e4
_FEWEST_ROWS, _MOST_ROWS = 0.1, 1e9


def correction_of(bands: Sequence[Band]) -> Correction | None:
    """None unless a score test, at 5%, finds the level or the slope of the log-odds wrong."""
    if not bands:
        return None
    pds, rates = np.array([(band.mean_pd, band.bad_rate) for band in bands]).T
    rows, margins = np.array([_effective_rows(band) for band in bands]), logit(pds)
    design = np.column_stack([np.ones(len(pds)), margins])
    score = design.T @ (rows * (rates - pds))
    information = design.T @ (design * (rows * pds * (1 - pds))[:, None])
    if stats.chi2.sf(score @ np.linalg.pinv(information) @ score, 2) >= 0.05:
        return None
    # Each band counts twice: once for its defaults, and once for its good loans.
    regression = LogisticRegression(C=_ALMOST_NO_PENALTY, solver="newton-cholesky").fit(
        np.tile(margins, 2)[:, None],
        np.repeat([1, 0], len(bands)),
        np.concatenate([rows * rates, rows * (1 - rates)]),
    )
    return Correction(float(regression.intercept_[0]), float(regression.coef_[0, 0]))


def _effective_rows(band: Band) -> float:
    """The number of unweighted rows that gives the band's interval its width."""

    def excess(rows: float) -> float:
        low, high = jeffreys_interval(rows, rows * band.bad_rate)
        return (high - low) - (band.high - band.low)

    if excess(_FEWEST_ROWS) <= 0:
        return _FEWEST_ROWS
    return float(brentq(excess, _FEWEST_ROWS, _MOST_ROWS))
