"""Recalibration: a straight line on a model's log-odds, which leaves its ranking as it is.

Fitted to later outcomes, the line makes the mean PD equal the bad rate of mature loans that the
model never saw, which must hold 20 defaults and 20 good loans. Its slope stays at 1 unless a Wald
test at 5% shows another. For a stated rate, the slope is 1 and the mean PD of the parent's loans
becomes that rate.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.reference_scorer import MIN_PD
from scoretrail.ledger.formats.scale import Scale
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.splits import folds
from scoretrail.pipeline.core.statistics import Z_95, among, mean
from scoretrail.pipeline.evaluation.baseline import Baseline
from scoretrail.pipeline.evaluation.figures import PointsTable
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.scoring.model import ScoringModel

FOLDS = 10


class Correction(NamedTuple):
    intercept: float
    slope: float = 1.0

    @classmethod
    def to_rate(cls, pds: Floats, weights: Floats | None, rate: float, slope: float = 1.0) -> Self:
        """The one with this slope that makes the mean PD equal to the rate."""
        margins = slope * logit(pds)
        low, high = logit(rate) - margins.max() - 1, logit(rate) - margins.min() + 1
        return cls(brentq(lambda x: mean(expit(x + margins), weights) - rate, low, high), slope)

    @classmethod
    def to_outcomes(cls, pds: Floats, bad: Ints, weights: Floats | None) -> Self:
        """The slope stays at 1 unless the outcomes show another, at 5%."""
        slope, error = calibration_slope(
            logit(pds), bad, np.ones(len(bad)) if weights is None else weights
        )
        if abs(slope - 1) <= Z_95 * error:
            slope = 1.0
        elif slope <= Z_95 * error:
            raise BadInput(
                "The model is not shown to rank the later loans better than chance, and no "
                "recalibration can mend that. Train a new one."
            )
        return cls.to_rate(pds, weights, mean(bad, weights), slope)

    def pds(self, earlier: Floats) -> Floats:
        margins = self.intercept + self.slope * logit(earlier)
        return np.asarray(np.clip(expit(margins), MIN_PD, 1 - MIN_PD))

    def pd(self, earlier: float) -> float:
        return float(self.pds(np.array([earlier]))[0])

    def model(self, parent: ScoringModel) -> ScoringModel:
        stack = replace(
            parent.stack,
            weights=tuple(self.slope * weight for weight in parent.stack.weights),
            intercept=self.intercept + self.slope * parent.stack.intercept,
        )
        return replace(parent, stack=stack, threshold=self.pd(parent.threshold))

    def baseline(self, parent: Baseline) -> Baseline:
        edges = tuple(map(self.pd, parent.score.edges or ()))
        score = parent.score.model_copy(update={"edges": edges})
        applicants = parent.applicants and self.baseline(parent.applicants)
        return parent.model_copy(update={"score": score, "applicants": applicants})

    def applications(self, rows: HeldOutRows) -> HeldOutRows:
        """With corrected PDs for the applications beside them."""
        beside = rows.applications
        return replace(rows, applications=beside and replace(beside, pds=self.pds(beside.pds)))

    def points(self, parent: PointsTable) -> PointsTable:
        if not parent.shipped:
            return parent
        scale, unit = Scale(), parent.points_per_unit
        margin = (scale.score(0) - parent.base_points) / scale.factor
        bins = {
            name: [row.model_copy(update={"points": self.slope * row.points}) for row in rows]
            for name, rows in parent.characteristics.items()
        }
        return parent.model_copy(
            update={
                "base_points": scale.score(self.intercept + self.slope * margin),
                "characteristics": bins,
                "points_per_unit": unit and self.slope * unit,
            }
        )


def cross_fitted(rows: HeldOutRows, seed: int) -> HeldOutRows:
    """Each row with the PD from a correction that was fitted to the other folds' outcomes."""
    pds, numbers, thresholds = rows.pds.copy(), rows.folds.copy(), list[float]()
    for fit, test in folds(rows.bad, np.arange(len(pds)), FOLDS, seed):
        found = Correction.to_outcomes(rows.pds[fit], rows.bad[fit], among(rows.weights, fit))
        pds[test], numbers[test] = found.pds(rows.pds[test]), len(thresholds)
        thresholds.append(found.pd(rows.thresholds[0]))
    return replace(rows, pds=pds, folds=numbers, thresholds=tuple(thresholds))


def calibration_slope(margins: Floats, bad: Ints, weights: Floats) -> tuple[float, float]:
    """Of the outcomes' log-odds on the model's, with its sandwich standard error."""
    regression = LogisticRegression(C=1e6, solver="newton-cholesky", tol=1e-10)
    regression.fit(margins[:, None], bad, weights / weights.mean())
    fitted = regression.predict_proba(margins[:, None])[:, 1]
    design = np.column_stack([margins, np.ones(len(bad))])
    inverse = np.linalg.pinv(design.T @ (design * (weights * fitted * (1 - fitted))[:, None]))
    scores = design * (weights * (bad - fitted))[:, None] @ inverse
    return float(regression.coef_[0, 0]), float(np.sqrt(np.sum(scores[:, 0] ** 2)))
