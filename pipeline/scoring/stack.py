"""From the members' log-odds to one calibrated PD."""

from dataclasses import dataclass

import numpy as np

from scoretrail.ledger.formats.reference_scorer import MIN_PD
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.scoring.log_odds import expit
from scoretrail.pipeline.scoring.trees import Trees


@dataclass(frozen=True, eq=False)
class Stack:
    weights: tuple[float, ...]
    """One for each member, or with a meta-learner one for its output."""
    intercept: float
    meta: Trees | None = None

    def pd(self, margins: Floats) -> Floats:
        if self.meta is not None:
            margins = self.meta.margin(margins.astype(np.float32))[:, None]
        total = np.full(len(margins), self.intercept)
        for weight, margin in zip(self.weights, margins.T, strict=True):
            total += weight * margin
        pds: Floats = np.clip(expit(total), MIN_PD, 1 - MIN_PD)
        return pds
