"""Fitting the stack, its calibration and its threshold on out-of-fold log-odds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.settings import Stacker
from scoretrail.pipeline.core.splits import folds
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import Trained, train
from scoretrail.pipeline.scoring.stack import Stack
from scoretrail.pipeline.scoring.trees import Trees

# A blend leaves equal weights, and a slope of one, only as far as its rows outweigh these.
EQUAL_PULL, SLOPE_PULL = 40.0, 2.0
MIN_SHARE = 0.03
META = {
    "catboost": Learner("catboost", {"trees": 120, "learning_rate": 0.04, "depth": 3}),
    "lightgbm": Learner(
        "lightgbm", {"trees": 100, "learning_rate": 0.04, "num_leaves": 4, "lambda_l2": 10}
    ),
}


@dataclass(frozen=True)
class Stacking:
    """How to combine members. A blend of one member is Platt's sigmoid calibration."""

    stacker: Stacker = "blend"
    sigmoid: bool = True
    """Whether to calibrate a meta-learner's output. The linear stackers calibrate themselves."""

    def fit(self, margins: Table, seed: int) -> Stack:
        """`margins` has a column of out-of-fold log-odds for each member."""
        stack = self._fit_to_rows(margins, seed)
        return replace(stack, intercept=stack.intercept + margins.shift)

    def _fit_to_rows(self, margins: Table, seed: int) -> Stack:
        if self.stacker == "blend" or len(margins.names) == 1:
            return _blend(margins.values.astype(float), margins)
        if self.stacker == "logistic":
            fitted = LogisticRegression().fit(
                margins.values.astype(float), margins.bad, margins.weights
            )
            return Stack(tuple(fitted.coef_[0].tolist()), float(fitted.intercept_[0]))
        meta = self._meta(margins, seed).export()
        assert isinstance(meta, Trees)
        return replace(self._calibration(margins, seed), meta=meta)

    def _meta(self, margins: Table, seed: int) -> Trained:
        # More risk from a member never lowers the PD, or an applicant's reasons could be noise.
        learner, rising = META[self.stacker], [1] * len(margins.names)
        learner = replace(learner, params=learner.params | {"monotone_constraints": rising})
        return train(learner, margins, seed)

    def _calibration(self, margins: Table, seed: int) -> Stack:
        """From the meta-learner's log-odds to a PD."""
        if not self.sigmoid:
            return Stack((1.0,), 0.0)
        raw = logit(replace(self, sigmoid=False).out_of_fold(margins, seed))
        return _blend(raw[:, None], margins)

    def out_of_fold(self, margins: Table, seed: int) -> Floats:
        """Each row's PD from a stack that was fitted without it, at the rows' own bad rate."""
        pds = np.empty(len(margins))
        for fit, test in folds(margins.bad, margins.groups, 3, seed + 1):
            rows, given = margins.take(fit), margins.values[test]
            if self.stacker in META and len(margins.names) > 1:  # It is not worth exporting.
                raw = self._meta(rows, seed).predict(given)
                pds[test] = self._calibration(rows, seed).pd(raw[:, None])
            else:
                pds[test] = self._fit_to_rows(rows, seed).pd(given)
        return pds


def _blend(margins: Floats, table: Table) -> Stack:
    """Non-negative weights on log-odds, by likelihood. A negligible member gets exactly none."""
    count, centre = margins.shape[1], margins.mean(axis=0)
    margins, bad, each = margins - centre, table.bad, 1 if table.weights is None else table.weights

    def loss(point: Floats) -> tuple[float, Floats]:
        weights, total = point[1:], margins @ point[1:] + point[0]
        uneven, steep = weights - weights.mean(), weights.sum() - 1
        errors = each * (expit(total) - bad)
        value = np.sum(each * (np.logaddexp(0, total) - bad * total))
        value += (EQUAL_PULL * uneven @ uneven + SLOPE_PULL * steep**2) / 2
        slopes = errors @ margins + EQUAL_PULL * uneven + SLOPE_PULL * steep
        return value, np.append(errors.sum(), slopes)

    def solve(limits: list[float | None]) -> Floats:
        start = np.append(logit(bad.mean()), np.full(count, 1 / count))
        bounds = [(None, None), *((0, limit) for limit in limits)]
        return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)

    point = solve([None] * count)
    slight = point[1:] < MIN_SHARE * point[1:].sum()
    if point[1:][slight].any():
        point = solve([0 if drop else None for drop in slight])
    # Without any signal, a trace of weight keeps the members' order and the portfolio's rate.
    weights = point[1:] if point[1:].sum() > 0.01 else np.full(count, 0.01 / count)
    return Stack(tuple(weights.tolist()), float(point[0] - weights @ centre))


def best_threshold(pds: Floats, bad: Ints, rule: str, weights: Floats | None = None) -> float:
    """The PD from which to class a loan as bad, so as to maximise F1, accuracy or KS."""
    curve = roc_curve(bad, pds, sample_weight=weights, drop_intermediate=False)
    (false_rate, true_rate, thresholds), (goods, bads) = curve, np.bincount(bad, weights)
    caught, refused = true_rate * bads, false_rate * goods
    merit = {
        "f1": caught / (caught + refused + bads),
        "accuracy": caught - refused,
        "ks": true_rate - false_rate,
    }[rule]
    return float(thresholds[1 + merit[1:].argmax()])
