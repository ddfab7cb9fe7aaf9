"""What each cut-off would have lost and earned on the test rows, and which to choose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.statistics import Z_95
from scoretrail.pipeline.services.committee.figures import Money

_ALMOST_NO_PENALTY = 1e4
_NEAR = 0.9
"""The least share of the best expected profit, since large loans can hide a realised gap."""


@dataclass(frozen=True, eq=False)
class Book:
    bad: Ints
    pds: Floats
    exposures: Floats
    """Each multiplied by its row's weight, and zero where it is not known."""
    lgd: float
    margin: float
    may_correct: bool = True

    def profits(self, defaults: Floats | Ints) -> Floats:
        """Each loan's, given its outcome or its probability of default."""
        return self.exposures * ((1 - defaults) * self.margin - defaults * self.lgd)

    @cached_property
    def corrects(self) -> bool:
        """Whether the PDs are corrected before they choose a cut-off."""
        return self.may_correct and self._is_miscalibrated()

    @cached_property
    def _expected(self) -> Floats:
        return self.profits(self._recalibrated() if self.corrects else self.pds)

    def _is_miscalibrated(self) -> bool:
        """A score test, at 5%, of the level and the slope of the log-odds, weighted by exposure."""
        design = np.column_stack([np.ones(len(self.pds)), logit(self.pds)])
        scores = design * (self.exposures * (self.bad - self.pds))[:, None]
        total = scores.sum(axis=0)
        return bool(stats.chi2.sf(total @ np.linalg.pinv(scores.T @ scores) @ total, 2) < 0.05)

    def _recalibrated(self) -> Floats:
        """The PDs with the level and slope that these outcomes show."""
        margins, weights = logit(self.pds)[:, None], self.exposures / self.exposures.mean()
        regression = LogisticRegression(C=_ALMOST_NO_PENALTY).fit(margins, self.bad, weights)
        return np.asarray(regression.predict_proba(margins)[:, 1])

    def best(self, approvals: Sequence[Flags]) -> int | None:
        """It goes by expected profit, since a few defaults move the realised profit's peak."""
        totals = [self._expected[approved].sum() for approved in approvals]
        return int(np.argmax(totals)) if max(totals) > 0 else None

    def money(self, approved: Flags, best: Flags | None) -> Money:
        profits, losses = self.profits(self.bad), self.exposures * self.lgd
        near = False
        if (
            best is not None
            and self._expected[approved].sum() >= _NEAR * self._expected[best].sum()
        ):
            gaps = profits * (best.astype(int) - approved)
            near = bool(gaps.sum() <= Z_95 * gaps.std() * np.sqrt(len(gaps)))
        return Money(
            exposure=self.exposures[approved].sum(),
            expected_loss=(losses * self.pds)[approved].sum(),
            realised_loss=(losses * self.bad)[approved].sum(),
            expected_profit=self.profits(self.pds)[approved].sum(),
            profit=profits[approved].sum(),
            near_best=near,
        )
