"""The PDs that the shipped model will give to fresh applicants of its training population.

Its PDs on its own rows show that, unless it has learnt those rows' outcomes by heart. A tested
fit's PDs do not, since that is another model with another spread. But they show by how much a
row's own outcome moved the shipped model's log-odds, and so that can be taken out again.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.features.table import by_outcome
from scoretrail.pipeline.scoring.model import ScoringModel

_SCORED_ROWS = 10_000
_WIDENED = 1.05
"""How much their own outcomes may widen the spread of log-odds before they are taken out.

Taking them out blurs equal PDs, which costs more than it mends in a model that generalises.
"""
_ROUNDS = 20


class Learnt(NamedTuple):
    """The outcomes that a model was fitted to. They are those of its first rows."""

    bad: Ints
    weights: Floats | None
    tested: HeldOutRows


def fresh_pds(
    model: ScoringModel, readings: Readings, weights: Floats | None, learnt: Learnt | None
) -> tuple[Floats, Floats]:
    """A sample of the PDs that others like these rows will get, with its weights."""
    rows = _sample(len(next(iter(readings.values()))))
    pds, weights = (
        _pds(model, readings, rows),
        np.ones(len(rows)) if weights is None else weights[rows],
    )
    if learnt is None:
        return pds, weights
    # In a weighted sample, an outcome is a surprise by the sample's own odds.
    shift, is_loan = by_outcome(learnt.weights, learnt.bad)[1], rows < len(learnt.bad)
    tested, influence = learnt.tested, _influence(model, readings, learnt.tested, shift)
    own = unseen = logit(pds[is_loan])
    for _ in range(_ROUNDS):
        unseen = own - influence * (learnt.bad[rows[is_loan]] - expit(unseen - shift))
    if influence <= 0 or own.std() <= _WIDENED * unseen.std():
        return pds, weights
    # The correction is rough and so is the tested fit's spread, so each counts for half.
    pds[is_loan], weights[is_loan] = expit(unseen), weights[is_loan] / 2
    others = np.ones(len(tested.pds)) if tested.weights is None else tested.weights
    others = others * weights[is_loan].sum() / others.sum()
    return np.append(pds, tested.pds), np.append(weights, others)


def _influence(model: ScoringModel, readings: Readings, tested: HeldOutRows, shift: float) -> float:
    """How far a default raises its own row's log-odds, beyond those of a fit that never saw it."""
    rows = _sample(len(tested.bad))
    unseen, own = logit(tested.pds[rows]), logit(_pds(model, readings, tested.places[rows]))
    design = np.column_stack([tested.bad[rows] - expit(unseen - shift), unseen, np.ones(len(rows))])
    return float(np.linalg.lstsq(design, own, rcond=None)[0][0])


def _sample(count: int) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(count)[:_SCORED_ROWS])


def _pds(model: ScoringModel, readings: Readings, rows: Ints) -> Floats:
    return model.pd({name: values[rows] for name, values in readings.items()})
