"""Monotone weight-of-evidence bins under a logistic regression.

A weight of evidence already says how much its variable matters, so the coefficients are pulled
toward one that they share. With few defaults, variables that overlap then divide their weight,
where a plain regression would give it all to the luckiest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from scoretrail.pipeline.core.arrays import Flags, Floats
from scoretrail.pipeline.core.bin_statistics import RATE_PRIOR_ROWS, Z_95
from scoretrail.pipeline.core.statistics import rarer_count
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.scorecard_bins import observed_weights, terms_of, with_gaps_shared
from scoretrail.pipeline.scoring.additive import Additive, Term

MAX_VARIABLES = 60
MIN_INFORMATION = 0.01
PULL = 15.0
"""The precision of the belief that the coefficients are equal. They may differ by about 0.25."""
ALIKE = 0.1
"""The correlation from which one feature can turn another's coefficient round."""
DEFAULTS_EACH, FEWEST = 8, 5
"""A scorecard has a characteristic for so many of the rarer outcome, but may always have a few."""


def fit_scorecard(
    table: Table, max_bins: int = 8, min_bin_share: float = 0.05
) -> tuple[tuple[str, ...], Additive]:
    """A variable, which is a column with its blanks and codes, is kept or dropped as a whole."""
    table = table.strongest(MAX_VARIABLES)
    variables = [terms_of(table, places, max_bins, min_bin_share) for places in table.variables]
    fitted = np.column_stack([_weights_of_evidence(table, terms) for terms in variables])
    # `_cost` charges a category for the luck of its levels, so it is judged with that luck in it.
    judged = fitted.copy()
    for number, terms in enumerate(variables):
        place = min(terms)
        is_binned_here = table.is_category(place) and table.names[place] not in table.bins
        if is_binned_here and np.ptp(fitted[:, number]) > 0:
            judged[:, number] = observed_weights(table, place, max_bins, min_bin_share)
    kept = _selected(table, variables, judged)
    while True:
        chosen = with_gaps_shared(table, [variables[number] for number in kept])
        woe = np.column_stack([_weights_of_evidence(table, terms) for terms in chosen])
        weights, intercept, _ = _regression(table, woe, _are_joint(table, chosen))
        optional = [n for n, each in enumerate(kept) if not _is_forced(table, variables[each])]
        weakest = min(optional, key=lambda n: weights[n], default=None)
        if weakest is None or weights[weakest] > 0 or len(kept) == 1:
            break
        del kept[weakest]
    scaled = {}
    for terms, weight in zip(chosen, np.maximum(weights, 0).tolist(), strict=True):
        for place, term in terms.items():
            # A `code` feature is needless where the quantity's own term says all about its gaps.
            if term.effects.any() or place == min(terms):
                effects, missing = term.effects * weight, term.missing * weight
                scaled[place] = replace(term, effects=effects, missing=missing, coefficient=weight)
    places = sorted(scaled)
    additive = Additive(tuple(scaled[place] for place in places), intercept)
    return tuple(table.names[place] for place in places), additive


def _is_forced(table: Table, terms: Mapping[int, Term]) -> bool:
    return any(table.names[place] in table.forced for place in terms)


def _are_joint(table: Table, variables: Sequence[Mapping[int, Term]]) -> Flags:
    return np.array([table.names[min(terms)] in table.joint_gaps for terms in variables])


def _selected(table: Table, variables: Sequence[Mapping[int, Term]], woe: Floats) -> list[int]:
    """The variables that are left when those that earn no place are dropped one by one."""
    information = woe[table.bad == 1].mean(axis=0) - woe[table.bad == 0].mean(axis=0)
    forced = np.array([_is_forced(table, terms) for terms in variables])
    # The weights of evidence were fitted to these rows too, so each bin must earn its place.
    cost = np.array([_cost(table, terms, own) for terms, own in zip(variables, woe.T, strict=True)])
    # A joint gap corrects other variables, so it needs no information and takes no one's place.
    joint = _are_joint(table, variables)
    sample = replace(table, values=woe).thin(table.rows_worth_fitting, 0)
    # The pull would carry any variable, so each first shows its worth, alone or beside the rest.
    alone = len(table) * table.bad.var() * information**2 / np.maximum(woe.var(axis=0), 1e-12)
    weights, _, wald = _regression(sample, sample.values, joint, pull=1)
    surplus = np.maximum(alone, np.sign(weights) * wald) - cost
    informative = (information >= MIN_INFORMATION) & (surplus > 0)
    informative[np.where(joint, -np.inf, surplus).argmax()] = True
    kept: list[int] = np.flatnonzero(forced | informative | joint).tolist()
    most = max(FEWEST, rarer_count(table.bad) // DEFAULTS_EACH, forced.sum())
    while True:
        weights, _, wald = _regression(sample, sample.values[:, kept], joint[kept])
        # A negative weight would give more points to a bin that defaults more often.
        merit = np.sign(weights) * wald - cost[kept]
        crowded = forced[kept] & (weights < 0)
        if crowded.any() and (merit[~forced[kept]] >= 0).all():
            # What most resembles a forced feature makes way for it.
            likeness = np.corrcoef(woe[:, kept].T).reshape(len(kept), -1)[crowded.argmax()]
            merit = np.where(likeness > ALIKE, -likeness, 1)
        merit[forced[kept]] = np.inf
        merit[joint[kept] & (merit > 0)] = np.inf
        if (merit.min() > 0 and np.sum(~joint[kept]) <= most) or len(kept) == 1:
            break
        del kept[merit.argmin()]
    return kept


def _weights_of_evidence(table: Table, terms: Mapping[int, Term]) -> Floats:
    effects = [term.effect(table.values[:, place]) for place, term in terms.items()]
    return np.asarray(np.sum(effects, axis=0))


def _cost(table: Table, terms: Mapping[int, Term], woe: Floats) -> float:
    """The chi-square to beat. Levels are grouped by their bad rates, so each can fit chance."""
    freedom = 0.0
    for place in (place for place in terms if table.sizes[place]):
        rows = np.bincount(table.values[:, place].astype(int))
        freedom = max(0, (rows / (rows + RATE_PRIOR_ROWS)).sum() - 1)
    return float(max(len(np.unique(woe)) + 1, freedom + Z_95 * np.sqrt(2 * freedom)))


class _Regression(NamedTuple):
    coefficients: Floats
    intercept: float
    wald: Floats
    """Each coefficient's chi-square."""


def _regression(table: Table, woe: Floats, joint: Flags, pull: float = PULL) -> _Regression:
    """A ridge regression on the shared coefficient, and on each variable's departure from it."""
    spreads = np.where(joint, 1, pull**-0.5)
    to_coefficients = np.column_stack([~joint, np.diag(spreads)])
    design = woe @ to_coefficients
    fitted = LogisticRegression(solver="newton-cholesky").fit(design, table.bad, table.weights)
    pds, design = fitted.predict_proba(design)[:, 1], np.column_stack([design, np.ones(len(woe))])
    hessian = design.T @ (design * (pds * (1 - pds))[:, None]) + np.eye(design.shape[1])
    covariance = to_coefficients @ np.linalg.inv(hessian)[:-1, :-1] @ to_coefficients.T
    coefficients = to_coefficients @ fitted.coef_[0]
    wald = coefficients**2 / covariance.diagonal()
    return _Regression(coefficients, float(fitted.intercept_[0]), wald)
