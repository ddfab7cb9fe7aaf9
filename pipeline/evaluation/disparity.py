"""How far each protected group's approval rate falls short, and which inputs make the gap.

The interval of a ratio combines the two rates' Jeffreys intervals by the method of variance
estimates recovery (MOVER), which also holds for a rate near 0 or 1.

To find the drivers, each of a group's applicants is paired with one of the reference group, whose
values then replace theirs one input at a time. Each input is charged the points that its step
gains, so the charges add up to the gap in mean score. Half of the pairs take the inputs in reverse
order. For a scorecard, a charge is the difference in that input's mean points.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import logit

from scoretrail.ledger.formats.scale import Scale
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.statistics import among, effective_counts, jeffreys_interval, mean
from scoretrail.pipeline.evaluation.applicants import Applicants
from scoretrail.pipeline.evaluation.disparity_figures import (
    Driver,
    FairLending,
    GroupApproval,
    by_concern,
)
from scoretrail.pipeline.evaluation.fairness import labels_of
from scoretrail.pipeline.evaluation.figures import MIN_COMPARED
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.scoring.model import ScoringModel

_PAIRS, _MOST_EXPLAINED, _MOST_DRIVERS = 2000, 8, 6
_LEAST_POINTS = 0.05
Interval = tuple[float, float, float]
"""A rate, and the ends of its interval."""


def groups_of(protected: pd.DataFrame) -> pd.DataFrame:
    """Each applicant's group in each protected column."""
    table = protected.reset_index(drop=True)
    return pd.DataFrame({name: labels_of(cells) for name, cells in table.items()}, table.index)


def groups_of_applicants(applicants: Applicants) -> pd.DataFrame:
    """An application that was not asked for a column is in none of its groups."""
    everyone = pd.DataFrame(index=range(len(applicants.pds)))
    return everyone.join([groups_of(table) for table, _, _ in applicants.by_column()])


def group_approvals(
    groups: pd.DataFrame, approved: Flags, weights: Floats | None = None
) -> Iterator[GroupApproval]:
    """Of the groups that are large enough to compare, if a column has two."""
    for column, labels in groups.items():
        members = pd.Series(labels.to_numpy()).groupby(labels.to_numpy()).indices
        compared = {
            str(value): np.asarray(rows, np.int64)
            for value, rows in members.items()
            if len(rows) >= MIN_COMPARED
        }
        rates = {v: _rate(approved[rows], among(weights, rows)) for v, rows in compared.items()}
        reference = max(
            rates, key=lambda value: (rates[value][0], len(compared[value])), default=""
        )
        if len(rates) < 2 or not rates[reference][0]:
            continue
        for value, rate in rates.items():
            rival = max(other for name, other in rates.items() if name != value)
            low, high = ratio_interval(rate, rival) if rival[0] else (1, 1)
            if value == reference:  # In truth, another may be the most approved.
                low, high = min(low, 1), 1
            yield GroupApproval(
                column=str(column),
                value=value,
                rows=len(compared[value]),
                approval_rate=rate[0],
                reference=reference,
                ratio=rate[0] / rates[reference][0],
                low=low,
                high=high,
            )


def _rate(approved: Flags, weights: Floats | None) -> Interval:
    counts = effective_counts(approved.astype(np.int64), weights)
    return mean(approved, weights), *jeffreys_interval(*counts)


def ratio_interval(top: Interval, bottom: Interval) -> tuple[float, float]:
    """Of the ratio of two independent rates. The second must be above zero."""
    (rate, low, high), (base, base_low, base_high) = top, bottom
    product = rate * base

    def end(own: float, other: float, sign: int) -> float:
        square, constant = other * (2 * base - other), own * (2 * rate - own)
        root = math.sqrt(max(0.0, product**2 - square * constant))
        # The two forms are equal. Each is the one that keeps its end from dividing by zero.
        return (product + root) / square if sign > 0 else constant / (product + root or 1)

    return end(low, base_high, -1), end(high, base_low, 1)


def fair_lending(
    model: ScoringModel,
    readings: Readings,
    pds: Floats,
    groups: pd.DataFrame,
    cutoff: float,
    weights: Floats | None = None,
) -> FairLending | None:
    """None if no column has two groups to compare. The gaps of most concern get their drivers."""
    approved = pds < cutoff
    found = list(group_approvals(groups, approved, weights))
    if not found:
        return None
    gaps = [each for each in by_concern(found) if each.is_low or each.high < 1]
    for gap in gaps[:_MOST_EXPLAINED]:
        own, others = (
            _drawn((groups[gap.column] == value).to_numpy(), weights, seed)
            for seed, value in enumerate((gap.value, gap.reference))
        )
        found[found.index(gap)] = _explained(gap, charges(model, readings, own, others))
    return FairLending(
        cutoff=cutoff, rows=len(pds), approval_rate=mean(approved, weights), groups=found
    )


def _drawn(members: Flags, weights: Floats | None, seed: int) -> Ints:
    """A systematic sample, so that each member counts almost exactly by its weight."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(members))
    totals = np.cumsum(np.ones(len(rows)) if weights is None else weights[rows])
    marks = (np.arange(_PAIRS) + 0.5) * totals[-1] / _PAIRS
    return rng.permutation(rows[np.searchsorted(totals, marks)])


def charges(model: ScoringModel, readings: Readings, own: Ints, others: Ints) -> dict[str, float]:
    """The mean points that the rows `own` gain from each input of the rows `others`."""
    origins = {column.origin for column in model.columns.values()}
    names = [name for name in model.inputs if name not in origins]
    forward = _steps(model, readings, own[::2], others[::2], names)
    backward = _steps(model, readings, own[1::2], others[1::2], names[::-1])
    return {name: (forward[name] + backward[name]) / 2 for name in names}


def _steps(
    model: ScoringModel, readings: Readings, own: Ints, others: Ints, names: Sequence[str]
) -> dict[str, float]:
    values = {name: readings[name][own] for name in model.inputs}

    def points() -> float:
        return Scale().score(float(np.mean(logit(model.pd(values)))))

    before, gains = points(), {}
    for name in names:
        values[name] = readings[name][others]
        if origin := model.columns[name].origin:  # A date counts by its distance from that one.
            values[name] = values[name] - readings[origin][others] + readings[origin][own]
        gains[name] = (after := points()) - before
        before = after
    return gains


def _explained(gap: GroupApproval, points: dict[str, float]) -> GroupApproval:
    ranked = sorted(points, key=lambda name: -points[name])[:_MOST_DRIVERS]
    drivers = (Driver(column=name, points=points[name]) for name in ranked)
    return gap.model_copy(
        update={
            "points": sum(points.values()),
            "drivers": tuple(each for each in drivers if each.points >= _LEAST_POINTS),
        }
    )
