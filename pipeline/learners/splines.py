"""Logistic regression on broken lines through each feature's quantiles.

Every feature has two penalties, one on its slope and one on its bends, both set by MacKay's
evidence updates. So a noise feature fades, a straight one stays straight, and nothing is tuned.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.features.encoding import bad_rates, unproven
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
    direction: int = 0
    anchor: float = 0
    """With a direction, the worst level, or the value that a gap is scored as."""

    def inequalities(self) -> Floats:
        """Combinations of the coefficients that must not be negative."""
        shapes = self.shapes[:-1].astype(float)
        if not self.direction:
            return shapes[:0]
        if self.term.shape == "line":
            return self.direction * np.diff(shapes, axis=0)
        gaps = np.unique(shapes[int(self.anchor)] - shapes, axis=0)
        return np.asarray(gaps[gaps.any(axis=1)])

    def design(self, values: Floats) -> Floats:
        if self.term.shape == "levels":
            return np.take(self.shapes, values.astype(int), axis=0)
        knots = self.term.knots
        values = np.nan_to_num(values, nan=self.anchor) if self.direction else values
        place = np.where(np.isnan(values), len(knots), np.interp(values, knots, range(len(knots))))
        below = place.astype(int)
        steps = np.diff(self.shapes, axis=0, append=self.shapes[-1:])
        onward = (place - below).astype(np.float32)[:, None]
        return np.asarray(self.shapes[below] + onward * steps[below])

    def fitted(self, coefficients: Floats) -> Term:
        effects = self.shapes.astype(float) @ coefficients
        effects, missing = effects[:-1], float(effects[-1])
        # The inequalities hold but for rounding, which this removes.
        if self.direction and self.term.shape == "levels":
            effects[int(self.anchor)] = effects.max()
        elif self.direction:
            effects = self.direction * np.maximum.accumulate(self.direction * effects)
            missing = float(np.interp(self.anchor, self.term.knots, effects))
        return replace(self.term, effects=effects, missing=missing)


def _levels(values: Floats, table: Table, size: int, direction: int) -> Basis:
    bad = table.bad
    counts = np.bincount(values.astype(int), minlength=size)
    counts[unproven(values.astype(int), bad, size)] = 0
    used = [code for code in np.argsort(-counts, stable=True)[:MAX_LEVELS] if counts[code]]
    worst = int(np.argmax(bad_rates(values.astype(int), bad, size, table.weights)))
    used += [worst] * bool((direction or not used) and worst not in used)
    shapes = np.eye(size + 1, dtype=np.float32)[:, used]
    shapes[used] -= counts[used] / max(1, counts[used].sum())  # The others get the mean effect.
    term = Term("levels", np.empty(0), np.empty(0))
    return Basis(term, shapes, [LEVEL] * len(used), direction, worst)


def _line(values: Floats, pieces: int, direction: int) -> Basis:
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
    if gaps.any() and not direction:
        columns.append(np.append(np.zeros(len(knots)), 1))
        kinds.append(LEVEL)
    term, shapes = Term("line", knots, np.empty(0)), np.array(columns, np.float32).T
    return Basis(term, shapes, kinds, direction, float(np.median(known)))


def fit_splines(table: Table, seed: int, pieces: int) -> tuple[tuple[str, ...], Additive]:
    """With one piece this is a plain ridge logistic regression on bounded values."""
    table = table.strongest(MAX_FEATURES)
    bases = [
        _levels(values, table, size, way) if size else _line(values, pieces, way)
        for values, size, way in zip(table.values.T, table.sizes, table.constraints, strict=True)
    ]
    widths = [len(basis.kinds) for basis in bases]
    if len(table) * sum(widths) > MAX_CELLS:
        rows = np.random.default_rng(seed).permutation(len(table))
        table = table.take(rows[: MAX_CELLS // sum(widths)])
    blocks = (basis.design(values) for basis, values in zip(bases, table.values.T, strict=True))
    design = np.hstack([np.ones((len(table), 1), np.float32), *blocks])
    kinds = np.concatenate([basis.kinds for basis in bases])
    limits = block_diag(np.empty((0, 1)), *(basis.inequalities() for basis in bases))
    solution = _solve(design, table, kinds, np.repeat(np.arange(len(bases)), widths), limits)
    parts = np.split(solution[1:], np.cumsum(widths)[:-1])
    terms = tuple(basis.fitted(part) for basis, part in zip(bases, parts, strict=True))
    return table.names, Additive(terms, float(solution[0]))


def _solve(design: Floats, table: Table, kinds: Ints, owners: Ints, limits: Floats) -> Floats:
    """Alternate Newton steps on the coefficients with updates of their prior variances.

    Two more steps then bring them to where `limits` times the coefficients is nowhere negative.
    """
    bad = table.bad
    each = (
        np.ones(len(bad), np.float32) if table.weights is None else table.weights.astype(np.float32)
    )
    blocks = owners * len(START_VARIANCE) + kinds
    variance = START_VARIANCE[kinds]
    beta: Floats = np.zeros(design.shape[1])
    beta[0] = logit(bad.mean())
    for number in range(ROUNDS + 2 * bool(len(limits))):
        penalty = np.append(1e-6, 1 / variance)
        margin = design @ beta.astype(np.float32)
        pds = expit(margin)
        hessian = np.diag(penalty)
        for start in range(0, len(bad), 4096):
            rows = slice(start, start + 4096)
            weighted = design[rows] * np.sqrt(each[rows] * pds[rows] * (1 - pds[rows]))[:, None]
            hessian += weighted.T @ weighted
        covariance = np.linalg.inv(hessian)
        step = covariance @ ((each * (bad - pds)).astype(np.float32) @ design - penalty * beta)
        if number >= ROUNDS:
            beta = _nearest_within(limits, beta + step, covariance)
            continue
        shift = design @ step.astype(np.float32)
        for size in 0.5 ** np.arange(8):  # a full step overshoots where defaults are rare
            if _loss(margin + size * shift, bad, each, beta + size * step, penalty) <= _loss(
                margin, bad, each, beta, penalty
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


def _nearest_within(limits: Floats, beta: Floats, covariance: Floats) -> Floats:
    """The likeliest coefficients that keep the inequalities, by the dual problem."""
    moves = covariance @ limits.T
    gram = limits @ moves
    root = cholesky(gram + 1e-9 * np.eye(len(gram)) * gram.diagonal().max())
    target = solve_triangular(root, -limits @ beta, trans="T")
    return np.asarray(beta + moves @ nnls(root, target, maxiter=30 * len(gram))[0])


def _loss(margin: Floats, bad: Ints, each: Floats, beta: Floats, penalty: Floats) -> float:
    return float(np.sum(each * (np.logaddexp(0, margin) - bad * margin)) + penalty @ beta**2 / 2)
