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

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.statistics import Z_95
from scoretrail.pipeline.services.committee.figures import Money

_NEAR = 0.9
"""The least share of the best expected profit, since large loans can hide a realised gap."""


@dataclass(frozen=True, eq=False)
class Book:
    bad: Ints
    pds: Floats
    """Those that every expected sum rests on: corrected, if the test contradicted them."""
    exposures: Floats
    """Each multiplied by its row's weight, and zero where it is not known."""
    lgd: float
    margin: float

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
            gaps = profits * (best.astype(int) - approved)
            near = bool(gaps.sum() <= Z_95 * gaps.std() * np.sqrt(len(gaps)))
        return Money(
            exposure=self.exposures[approved].sum(),
            expected_loss=(losses * self.pds)[approved].sum(),
            realised_loss=(losses * self.bad)[approved].sum(),
            expected_profit=expected[approved].sum(),
            profit=profits[approved].sum(),
            near_best=near,
        )
