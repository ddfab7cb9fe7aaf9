"""How often each protected group is approved, beside the most approved group of its column.

The ratio depends on the cut-off, and nears 1 as more are approved. So it is taken at a policy's
cut-off, or else over the approval rates at which lenders work.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.statistics import mean
from scoretrail.pipeline.evaluation.fairness import labels_of
from scoretrail.pipeline.evaluation.figures import MIN_COMPARED, ApprovalRatios, GroupRatio

APPROVAL_RATES = (0.5, 0.6, 0.7, 0.8, 0.9)
USUAL_APPROVAL_RATE = 0.8
"""For a figure that needs one cut-off, where no policy gives it."""
FOUR_FIFTHS = 0.8


def cutoff_approving(rate: float, pds: Floats, weights: Floats | None) -> float:
    """The cut-off that comes nearest to this approval rate. Equal PDs stay on one side."""
    levels, places = np.unique(pds, return_inverse=True)
    below = np.append(0, np.cumsum(np.bincount(places, weights)))
    between = np.concatenate([[0], (levels[:-1] + levels[1:]) / 2, [1]])
    return float(between[np.abs(below / below[-1] - rate).argmin()])


def ratios_over_range(
    protected: pd.DataFrame, pds: Floats, weights: Floats | None
) -> list[ApprovalRatios]:
    cutoffs = sorted({cutoff_approving(rate, pds, weights) for rate in APPROVAL_RATES})
    return [each for each in ratios_at(cutoffs, protected, pds, weights) if each.groups]


def ratios_at(
    cutoffs: Sequence[float], protected: pd.DataFrame, pds: Floats, weights: Floats | None
) -> list[ApprovalRatios]:
    """One for each cut-off. It lists only the groups that are large enough to compare."""
    each_row = np.ones(len(pds)) if weights is None else weights
    labels = {
        str(column): np.unique(labels_of(cells).to_numpy(dtype=str), return_inverse=True)
        for column, cells in protected.reset_index(drop=True).items()
    }
    found = []
    for cutoff in cutoffs:
        approved, groups = pds < cutoff, list[GroupRatio]()
        for column, (values, codes) in labels.items():
            rates = np.bincount(codes, np.where(approved, each_row, 0)) / np.bincount(
                codes, each_row
            )
            compared = np.flatnonzero(np.bincount(codes) >= MIN_COMPARED)
            highest = rates[compared].max(initial=0)
            if highest > 0:
                groups += [
                    GroupRatio(column=column, value=values[n], ratio=rates[n] / highest)
                    for n in compared
                ]
        found.append(
            ApprovalRatios(cutoff=cutoff, approval_rate=mean(approved, weights), groups=groups)
        )
    return found


def ratio_cautions(ratios: Sequence[ApprovalRatios]) -> Iterator[str]:
    """One for each column that has a group under four fifths at any of these cut-offs."""
    low = [group for each in ratios for group in each.groups if group.ratio < FOUR_FIFTHS]
    low.sort(key=lambda group: group.ratio)
    for column in dict.fromkeys(group.column for group in low):
        lowest, *more = dict.fromkeys(group.value for group in low if group.column == column)
        figures = ", ".join(
            f"{group.ratio:.2f} when {each.approval_rate:.0%} of all are approved"
            for each in ratios
            for group in each.groups
            if (group.column, group.value) == (column, lowest)
        )
        others = f" Also under four fifths: {', '.join(more)}." if more else ""
        can = "can be" if len(ratios) > 1 else "are"
        yield (
            f"Applicants whose {column} is {lowest} {can} approved at under four fifths of the "
            f"rate of the most approved group. The ratio is {figures}.{others}"
        )
