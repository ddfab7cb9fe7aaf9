"""Logistic regression on broken lines through each feature's quantiles.

Every feature has two penalties, one on its slope and one on its bends. MacKay's updates of the
marginal likelihood set both. So a noise feature fades, a straight one stays straight, and nothing
is tuned.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

from scoretrail.ledger.formats.model_file import MISSING, OTHER
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import least_rates, observed_rates
from scoretrail.pipeline.features.encoding import level_risks
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.scoring.additive import Additive, Term

MAX_FEATURES, MAX_LEVELS, MAX_CELLS = 120, 100, 100_000_000
SLOPE, BEND, LEVEL = 0, 1, 2
START_VARIANCE = np.array([0.05, 0.02, 0.1])
POOLING = 2.0  # how many coefficients' worth a feature's variance borrows from its kind
ROUNDS = 9
_FRESH_CURVATURE = (0, 1, 2, 4, 7, ROUNDS + 1)
"""The rounds that compute it anew. It is the dear part, and soon hardly changes."""


@dataclass(frozen=True)
class Line:
    """Candidate effects of a quantity: a row of `shapes` for each knot, then one for a gap."""

    knots: Floats
    shapes: Floats
    kinds: list[int]
    direction: int
    fill: float
    """With a direction, the value that a gap is scored as."""

    def inequalities(self) -> Floats:
        """Combinations of the coefficients that must not be negative."""
        shapes = self.shapes[:-1].astype(float)
        return self.direction * np.diff(shapes, axis=0) if self.direction else shapes[:0]

    def design(self, values: Floats) -> Floats:
        knots = self.knots
        values = np.nan_to_num(values, nan=self.fill) if self.direction else values
        place = np.where(np.isnan(values), len(knots), np.interp(values, knots, range(len(knots))))
        below = place.astype(int)
        steps = np.diff(self.shapes, axis=0, append=self.shapes[-1:])
        onward = (place - below).astype(np.float32)[:, None]
        return np.asarray(self.shapes[below] + onward * steps[below])

    def fitted(self, coefficients: Floats) -> Term:
        effects = self.shapes.astype(float) @ coefficients
        effects, missing = effects[:-1], float(effects[-1])
        if self.direction:  # The inequalities hold but for rounding, which this removes.
            effects = self.direction * np.maximum.accumulate(self.direction * effects)
            missing = float(np.interp(self.fill, self.knots, effects))
        return Term("line", self.knots, effects, missing)


@dataclass(frozen=True)
class Levels:
    """Candidate effects of a category or a `code` feature: a row of `shapes` for each code."""

    shapes: Floats
    kinds: list[int]
    shown: Floats
    """The share of each level's advantage that its own rows have shown, and that it keeps."""
    order: Ints
    """Pairs of codes, of which the first may not score better than the second."""

    def inequalities(self) -> Floats:
        """Combinations of the coefficients that must not be negative."""
        shapes = self.shapes.astype(float)
        steps = np.unique(shapes[self.order[:, 0]] - shapes[self.order[:, 1]], axis=0)
        return np.asarray(steps[steps.any(axis=1)])

    def design(self, values: Floats) -> Floats:
        return np.take(self.shapes, values.astype(int), axis=0)

    def fitted(self, coefficients: Floats) -> Term:
        effects = self.shapes.astype(float) @ coefficients
        effects = np.maximum(effects, self.shown * effects)
        for riskier, safer in self.order:
            effects[riskier] = max(effects[riskier], effects[safer])
        return Term("levels", np.empty(0), effects)


def _levels(table: Table, place: int) -> Levels:
    name, size, risks = table.names[place], table.sizes[place], level_risks(table, place)
    codes, owners = table.values[:, place].astype(int), np.arange(size)
    order: list[tuple[int, int]] = []
    if table.directions.get(name):
        order = _order(risks, is_code=name in table.code_risks)
        if name not in table.code_risks:  # The levels that are pooled have one coefficient.
            owners[risks == risks[OTHER]] = OTHER
    counts = np.bincount(owners[codes], minlength=size)
    used = [code for code in np.argsort(-counts, stable=True)[:MAX_LEVELS] if counts[code]]
    if counts[OTHER] and OTHER not in used:
        used.append(OTHER)
    shapes = np.eye(size, dtype=np.float32)[:, used]
    shapes[used] -= counts[used] / counts[used].sum()  # The others get the mean effect.

    book = table.bad.mean()
    seen = book - observed_rates(codes, table.bad, size, table.weights)
    sure = book - least_rates(codes, table.bad, size, table.weights)
    shown = np.divide(sure, seen, out=np.zeros(size), where=seen > 0)
    if name in table.code_risks:
        shown[risks >= risks[OTHER]] = 1  # These score no better than an ordinary value.
    pairs = np.array(order, int).reshape(-1, 2)
    return Levels(shapes[owners], [LEVEL] * len(used), shown, pairs)


def _order(risks: Floats, *, is_code: bool) -> list[tuple[int, int]]:
    """Which codes may not score better than which, in a sequence that one pass can enforce.

    A risky gap is held to the ordinary values, and a category's blank to the levels that are
    safer. The riskiest code comes last, because it stands in for unusual values.
    """
    codes, worst = range(len(risks)), int(np.argmax(risks))
    if is_code:
        pairs = [(code, OTHER) for code in codes if risks[code] >= risks[OTHER]]
        return pairs + [(worst, code) for code in codes]
    pairs = [(MISSING, code) for code in codes if risks[code] < risks[MISSING]]
    pairs += [(OTHER, code) for code in codes]
    return pairs + [(code, OTHER) for code in codes if risks[code] == risks[OTHER]]


def _line(table: Table, place: int, pieces: int) -> Line:
    name, values = table.names[place], table.values[:, place]
    direction = table.directions.get(name, 0)
    if name in table.joint_gaps:  # Its gap lies beyond its one value, so the line must reach it.
        values = np.nan_to_num(values, nan=table.fills[name])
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
    if len(knots) > 2:
        for step in steps[1:]:
            columns.append(np.append((steps >= step) - np.clip(places - step + 1, 0, 1).mean(), 0))
            kinds.append(BEND)
    if gaps.any() and not direction:
        columns.append(np.append(np.zeros(len(knots)), 1))
        kinds.append(LEVEL)
    fill = table.fills.get(name, float(np.median(known)))
    return Line(knots, np.array(columns, np.float32).T, kinds, direction, fill)


def fit_splines(table: Table, seed: int, pieces: int) -> tuple[tuple[str, ...], Additive]:
    """With one piece this is a plain ridge logistic regression on bounded values."""
    table = table.strongest(MAX_FEATURES)
    bases = [
        _levels(table, place) if size else _line(table, place, pieces)
        for place, size in enumerate(table.sizes)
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
    for number in range(ROUNDS + 2 if len(limits) else ROUNDS):
        penalty = np.append(1e-6, 1 / variance)
        margin = design @ beta.astype(np.float32)
        pds = expit(margin)
        if number in _FRESH_CURVATURE:
            curvature = _curvature(design, each * pds * (1 - pds))
        covariance = np.linalg.inv(curvature + np.diag(penalty))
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


def _curvature(design: Floats, weights: Floats) -> Floats:
    total = np.zeros((design.shape[1],) * 2)
    for start in range(0, len(design), 4096):
        rows = slice(start, start + 4096)
        weighted = design[rows] * np.sqrt(weights[rows])[:, None]
        total += weighted.T @ weighted
    return total


def _nearest_within(limits: Floats, beta: Floats, covariance: Floats) -> Floats:
    """The likeliest coefficients that keep the inequalities, by the dual problem."""
    moves = covariance @ limits.T
    gram = limits @ moves
    root = cholesky(gram + 1e-9 * np.eye(len(gram)) * gram.diagonal().max())
    target = solve_triangular(root, -limits @ beta, trans="T")
    return np.asarray(beta + moves @ nnls(root, target, maxiter=30 * len(gram))[0])


def _loss(margin: Floats, bad: Ints, each: Floats, beta: Floats, penalty: Floats) -> float:
    return float(np.sum(each * (np.logaddexp(0, margin) - bad * margin)) + penalty @ beta**2 / 2)
