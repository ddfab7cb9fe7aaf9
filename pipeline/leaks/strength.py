"""How well one score tells bad loans from good ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from scoretrail.pipeline.core.arrays import Flags

Leaks = Iterator[tuple[str, str]]
"""Columns, each with the reason to leave it out."""
FEWEST = 10
"""With fewer loans of either outcome, the outcomes say nothing about a column."""


def strength_of(score: NDArray[Any], bad: Flags) -> float:
    """The AUC in either direction, over rows with a score. One half where too few have one."""
    known = ~np.isnan(score)
    bad = bad[known]
    bads, goods = int(bad.sum()), int((~bad).sum())
    if min(bads, goods) < FEWEST:
        return 0.5
    ranks = scipy.stats.rankdata(score[known])
    auc = float((ranks[bad].sum() - bads * (bads + 1) / 2) / (bads * goods))
    return max(auc, 1 - auc)
