"""Logistic regression on broken lines through each feature's quantiles.

Every feature has two penalties, one on its slope and one on its bends, both set by MacKay's
evidence updates. So a noise feature fades, a straight one stays straight, and nothing is tuned.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.scoring.additive import Additive, Term

MAX_FEATURES, MAX_LEVELS, MAX_CELLS = 120, 100, 100_000_000
SLOPE, BEND, LEVEL = 0, 1, 2
START_VARIANCE = np.array([0.05, 0.02, 0.1])
POOLING = 2.0  # how many coefficients' worth a feature's variance borrows from its kind
ROUNDS = 12


@dataclass(frozen=True)
class Basis:
    """Candidate effects of one feature: a row for each knot or code, then one for a gap."""

    term: Term
    shapes: Floats
    kinds: list[int]

    def design(self, values: Floats) -> Floats:
        if self.term.shape == "levels":
            return np.take(self.shapes, values.astype(int), axis=0)
        knots = self.term.knots
        place = np.where(np.isnan(values), len(knots), np.interp(values, knots, range(len(knots))))
        below = place.astype(int)
        steps = np.diff(self.shapes, axis=0, append=self.shapes[-1:])
        onward = (place - below).astype(np.float32)[:, None]
        return np.asarray(self.shapes[below] + onward * steps[below])

    def fitted(self, coefficients: Floats) -> Term:
        effects = self.shapes.astype(float) @ coefficients
        return replace(self.term, effects=effects[:-1], missing=float(effects[-1]))


def _levels(values: Floats, size: int) -> Basis:
    counts = np.bincount(values.astype(int), minlength=size)
    used = [code for code in np.argsort(-counts, stable=True)[:MAX_LEVELS] if counts[code]]
    shapes = np.eye(size + 1, dtype=np.float32)[:, used]
    return Basis(Term("levels", np.empty(0), np.empty(0)), shapes, [LEVEL] * len(used))


def _line(values: Floats, pieces: int) -> Basis:
    gaps = np.isnan(values)
    known = np.zeros(1) if gaps.all() else values[~gaps].astype(float)
    knots = np.unique(known)
    if len(knots) > (12 if pieces > 1 else 2):
        marks = np.quantile(known, np.linspace(0.005, 0.995, pieces + 1), method="nearest")
        if len(np.unique(marks)) <= pieces:  # one value fills quantiles, so share out the rest
            rest = known[~np.isin(known, marks[1:][np.diff(marks) == 0])]
            more = np.linspace(0.02, 0.98, pieces + 1)
            marks = np.append(marks, np.quantile(rest, more, method="nearest"))
        knots = np.unique(marks)
    steps = np.arange(len(knots))
    places = np.interp(known, knots, steps)
    columns, kinds = [np.append((steps - places.mean()) / max(places.std(), 0.3), 0)], [SLOPE]
    for step in steps[1:] if len(knots) > 2 else ():
        columns.append(np.append((steps >= step) - np.clip(places - step + 1, 0, 1).mean(), 0))
        kinds.append(BEND)
    if gaps.any():
        columns.append(np.append(np.zeros(len(knots)), 1))
        kinds.append(LEVEL)
    return Basis(Term("line", knots, np.empty(0)), np.array(columns, np.float32).T, kinds)


def fit_splines(table: Table, seed: int, pieces: int) -> tuple[tuple[str, ...], Additive]:
    """With one piece this is a plain ridge logistic regression on bounded values."""
    table = table.strongest(MAX_FEATURES)
    bases = [
        _levels(values, size) if size else _line(values, pieces)
        for values, size in zip(table.values.T, table.sizes, strict=True)
    ]
    widths = [len(basis.kinds) for basis in bases]
    if len(table) * sum(widths) > MAX_CELLS:
        rows = np.random.default_rng(seed).permutation(len(table))
        table = table.take(rows[: MAX_CELLS // sum(widths)])
    blocks = (basis.design(values) for basis, values in zip(bases, table.values.T, strict=True))
    design = np.hstack([np.ones((len(table), 1), np.float32), *blocks])
    kinds = np.concatenate([basis.kinds for basis in bases])
    solution = _solve(design, table.bad, kinds, np.repeat(np.arange(len(bases)), widths))
    parts = np.split(solution[1:], np.cumsum(widths)[:-1])
    terms = tuple(basis.fitted(part) for basis, part in zip(bases, parts, strict=True))
    return table.names, Additive(terms, float(solution[0]))


def _solve(design: Floats, bad: Ints, kinds: Ints, owners: Ints) -> Floats:
    """Alternate Newton steps on the coefficients with updates of their prior variances."""
    blocks = owners * len(START_VARIANCE) + kinds
    variance = START_VARIANCE[kinds]
    beta = np.zeros(design.shape[1])
    beta[0] = logit(bad.mean())
    for _ in range(ROUNDS):
        penalty = np.append(1e-6, 1 / variance)
        margin = design @ beta.astype(np.float32)
        pds = expit(margin)
        hessian = np.diag(penalty)
        for start in range(0, len(bad), 4096):
            rows = slice(start, start + 4096)
            weighted = design[rows] * np.sqrt(pds[rows] * (1 - pds[rows]))[:, None]
            hessian += weighted.T @ weighted
        covariance = np.linalg.inv(hessian)
        step = covariance @ ((bad - pds).astype(np.float32) @ design - penalty * beta)
        shift = design @ step.astype(np.float32)
        for size in 0.5 ** np.arange(8):  # a full step overshoots where defaults are rare
            if _loss(margin + size * shift, bad, beta + size * step, penalty) <= _loss(
                margin, bad, beta, penalty
            ):
                beta += size * step
                break
        squares = beta[1:] ** 2
        freedom = np.clip(1 - np.diag(covariance)[1:] / variance, 0, 1)
        shared = (np.bincount(kinds, squares, 3) + START_VARIANCE) / (
            np.bincount(kinds, freedom, 3) + 1
        )
        variance = (np.bincount(blocks, squares)[blocks] + POOLING * shared[kinds]) / (
            np.bincount(blocks, freedom)[blocks] + POOLING
        )
    return beta


def _loss(margin: Floats, bad: Ints, beta: Floats, penalty: Floats) -> float:
    return float(np.sum(np.logaddexp(0, margin) - bad * margin) + penalty @ beta**2 / 2)
