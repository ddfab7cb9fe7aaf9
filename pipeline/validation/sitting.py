"""One fitted model and its rivals, tested on rows that played no part in making them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scoretrail.pipeline.arrays import Flags, Floats, Ints
from scoretrail.pipeline.blueprint import Blueprint, Candidate, Fit, side_by_side
from scoretrail.pipeline.crew import Crew
from scoretrail.pipeline.features.column import Readings, read
from scoretrail.pipeline.features.feature import compute
from scoretrail.pipeline.model import Member, Model
from scoretrail.pipeline.referee import SCORECARD
from scoretrail.pipeline.scoring.stack import Stack
from scoretrail.pipeline.stacking import Stacking
from scoretrail.pipeline.validation.evaluation import Card
from scoretrail.pipeline.validation.points import card
from scoretrail.pipeline.validation.statistics import auc

MEMBER_SHUFFLES, MAX_COLUMN_SHUFFLES = 10, 3
AS_IT_IS = Stack((1.0,), 0.0)


@dataclass(frozen=True, eq=False)
class Sitting:
    pds: Floats
    declined: Flags
    rivals: dict[str, Floats]
    """The PDs of each rival, and of each member alone."""
    without: dict[str, Floats]
    """The PDs of the stack refitted without each member."""
    member_losses: dict[str, float]
    column_effects: dict[str, tuple[float, float]]
    """The loss of AUC and the mean shift of PD when a column is shuffled."""
    scorecard: Card | None


def sit(
    blueprint: Blueprint,
    fit: Fit,
    frame: pd.DataFrame,
    bad: Ints,
    seed: int,
    crew: Crew,
    budget: int,
) -> Sitting:
    """`budget` is about how many rows to score in measuring the columns' importance."""
    model, rng = fit.model, np.random.default_rng(seed)
    readings = read(fit.sample.columns.values(), frame)
    margins = crew.run(lambda: model.margins(readings))
    pds = model.stack.pd(margins)

    names = fit.margins.names if len(model.members) > 1 else ()
    alone, without, losses = {}, {}, {}
    stacks = crew.each(lambda name: _stack_without(blueprint, fit, name, seed), names)
    for (place, name), stack in zip(enumerate(names), stacks, strict=True):
        alone[name] = Stacking().fit(fit.margins.keep([name]), seed).pd(margins[:, [place]])
        without[name] = stack.pd(np.delete(margins, place, axis=1))
        shuffled, scores = margins.copy(), []
        for _ in range(MEMBER_SHUFFLES):
            shuffled[:, place] = rng.permutation(margins[:, place])
            scores.append(auc(bad, model.stack.pd(shuffled)))
        losses[name] = auc(bad, pds) - float(np.mean(scores))

    results = crew.steps(
        lambda rival: _rival(rival, blueprint, fit, readings, seed), blueprint.rivals
    )
    rivals = {
        rival.name: found for rival, (found, _) in zip(blueprint.rivals, results, strict=True)
    }
    return Sitting(
        pds=pds,
        declined=pds >= model.threshold,
        rivals=alone | rivals,
        without=without,
        member_losses=losses,
        column_effects=_column_effects(model, readings, bad, pds, rng, crew, budget),
        scorecard=next((found for _, found in results if found), None),
    )


def _stack_without(blueprint: Blueprint, fit: Fit, name: str, seed: int) -> Stack:
    return blueprint.stacking.fit(fit.margins.keep(set(fit.margins.names) - {name}), seed)


def _rival(
    rival: Candidate, blueprint: Blueprint, fit: Fit, readings: Readings, seed: int
) -> tuple[Floats, Card | None]:
    trained, calibration = rival.train(fit.table, seed), AS_IT_IS
    if rival.margins is not None:
        margins = side_by_side(blueprint.margins, {rival.name: rival.margins})
        calibration = Stacking().fit(margins, seed)
    features = [feature for feature in blueprint.features if feature.name in trained.features]
    margin = trained.predict(compute(features, fit.sample.columns, readings))
    points = None
    if rival.name == SCORECARD:
        member = Member(rival.name, trained.features, trained.export())
        points = card(member, calibration, fit, features)
    return calibration.pd(margin[:, None]), points


def _column_effects(
    model: Model,
    readings: Readings,
    bad: Ints,
    pds: Floats,
    rng: np.random.Generator,
    crew: Crew,
    budget: int,
) -> dict[str, tuple[float, float]]:
    # Both classes are drawn evenly, which steadies the AUC; weights restore the mean shift.
    each = max(100, budget // len(model.inputs) // 2)
    classes = [np.flatnonzero(bad == label) for label in (0, 1)]
    drawn = [
        np.resize(rng.permutation(c), min(each, MAX_COLUMN_SHUFFLES * len(c))) for c in classes
    ]
    rows = np.concatenate(drawn)
    weights = np.array([len(c) / len(d) for c, d in zip(classes, drawn, strict=True)])[bad[rows]]
    donors = rng.integers(len(bad), size=len(rows))
    base = {name: readings[name][rows] for name in model.inputs}

    def effect(name: str) -> tuple[float, float]:
        shuffled = model.pd(base | {name: readings[name][donors]})
        shift = np.average(np.abs(shuffled - pds[rows]), weights=weights)
        return auc(bad[rows], pds[rows]) - auc(bad[rows], shuffled), float(shift)

    return dict(zip(model.inputs, crew.each(effect, model.inputs), strict=True))
