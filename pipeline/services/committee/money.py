"""What each cut-off would have lost and earned on the test rows, and which to choose.

An approved loan's expected loss is PD * LGD * exposure, and its expected profit is (1 - PD) *
margin * exposure less that loss. The `best` cut-off has the highest expected profit. If the test
found the PDs' level or slope wrong, these sums use corrected PDs. A cut-off is `near` if it is
expected to earn 90% of the best one's profit, and its realised profit is within 1.96 standard
errors of the best one's. A loan with no usable exposure counts in the rates but in no sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.statistics import Z_95, jeffreys_interval
from scoretrail.pipeline.evaluation.figures import Band
from scoretrail.pipeline.recalibration import Correction
from scoretrail.pipeline.services.committee.figures import Money

_NEAR = 0.9
"""The least share of the best expected profit, since large loans can hide a realised gap."""
_ALMOST_NO_PENALTY = 1e4
_FEWEST_ROWS, _MOST_ROWS = 0.1, 1e9


@dataclass(frozen=True, eq=False)
class Book:
    bad: Ints
    pds: Floats
    """Those that every expected sum rests on: corrected, if the test contradicted them."""
    exposures: Floats
    """Each multiplied by its row's weight, and zero where it is not known."""
    lgd: float
    margin: float

    @property
    def break_even(self) -> float:
        """The PD at which a loan's expected profit is zero."""
        return self.margin / (self.margin + self.lgd)

    def profits(self, defaults: Floats | Ints) -> Floats:
        """Each loan's, given its outcome or its probability of default."""
        return self.exposures * ((1 - defaults) * self.margin - defaults * self.lgd)

    def best(self, approvals: Sequence[Flags]) -> int | None:
        """It goes by expected profit, since a few defaults move the realised profit's peak."""
        expected = self.profits(self.pds)
        totals = [expected[approved].sum() for approved in approvals]
        return int(np.argmax(totals)) if max(totals) > 0 else None

    def money(self, approved: Flags, best: Flags | None) -> Money:
        profits, losses = self.profits(self.bad), self.exposures * self.lgd
        expected, near = self.profits(self.pds), False
        if best is not None and expected[approved].sum() >= _NEAR * expected[best].sum():
            gaps = np.where(best, profits, 0) - np.where(approved, profits, 0)
            near = bool(gaps.sum() <= Z_95 * gaps.std() * np.sqrt(len(gaps)))
        return Money(
            exposure=self.exposures[approved].sum(),
            expected_loss=(losses * self.pds)[approved].sum(),
            realised_loss=(losses * self.bad)[approved].sum(),
            expected_profit=expected[approved].sum(),
            profit=profits[approved].sum(),
            near_best=near,
        )


def correction_of(bands: Sequence[Band]) -> Correction | None:
    """None unless a score test, at 5%, finds the level or the slope of the log-odds wrong.

    It reads only the committed evaluation's bands, so erasing records cannot change it.
    """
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
