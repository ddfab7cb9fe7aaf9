"""One fitted model and its challengers, tested on rows that played no part in making them."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from scoretrail.pipeline.automl.candidates import Candidate
from scoretrail.pipeline.automl.configuration import (
    Fit,
    LockedConfiguration,
    side_by_side,
)
from scoretrail.pipeline.automl.model_selector import SCORECARD
from scoretrail.pipeline.automl.stacking import Stacking
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.statistics import among, auc
from scoretrail.pipeline.evaluation.figures import PointsTable, TrainingFit
from scoretrail.pipeline.evaluation.inference import WITHOUT
from scoretrail.pipeline.evaluation.performance import fit_of
from scoretrail.pipeline.evaluation.points import points_table
from scoretrail.pipeline.features.column import Readings, read
from scoretrail.pipeline.features.feature import compute
from scoretrail.pipeline.features.monotone import with_worst
from scoretrail.pipeline.scoring.model import Member, ScoringModel
from scoretrail.pipeline.scoring.stack import Stack

MEMBER_SHUFFLES, MAX_COLUMN_SHUFFLES = 10, 3
MAX_TRAINING_ROWS = 50_000
"""The most training rows that are scored, to set beside the test."""


@dataclass(frozen=True, eq=False)
class FoldResult:
    pds: Floats
    threshold: float
    training: TrainingFit
    challengers: dict[str, Floats]
    """The PDs of each challenger, and of each member alone."""
    without: dict[str, Floats]
    """The PDs of the stack refitted without each member."""
    member_losses: dict[str, float]
    column_effects: dict[str, tuple[float, float]]
    """The loss of AUC and the mean shift of PD when a column is shuffled."""
    scorecard: PointsTable | None


def evaluate_fold(
    configuration: LockedConfiguration,
    fit: Fit,
    frame: pd.DataFrame,
    bad: Ints,
    seed: int,
    executor: FitExecutor,
    budget: int,
    weights: Floats | None = None,
    training_weights: Floats | None = None,
) -> FoldResult:
    """`budget` is about how many rows to score in measuring the columns' importance."""
    model, rng = fit.model, np.random.default_rng(seed)
    readings = read(fit.training.columns.values(), frame)
    margins = executor.run(lambda: model.margins(readings))
    pds = model.stack.pd(margins)

    names = fit.margins.names if len(model.members) > 1 else ()
    alone, without, losses = {}, {}, {}
    stacks = executor.each(lambda name: _stack_without(configuration, fit, name, seed), names)
    for (place, name), stack in zip(enumerate(names), stacks, strict=True):
        alone[name] = Stacking().fit(fit.margins.keep([name]), seed).pd(margins[:, [place]])
        without[name] = stack.pd(np.delete(margins, place, axis=1))
        shuffled, scores = margins.copy(), []
        for _ in range(MEMBER_SHUFFLES):
            shuffled[:, place] = rng.permutation(margins[:, place])
            scores.append(auc(bad, model.stack.pd(shuffled), weights))
        losses[name] = auc(bad, pds, weights) - float(np.mean(scores))

    results = executor.steps(
        lambda challenger: _challenger(
            challenger, configuration, fit, readings, seed, training_weights
        ),
        configuration.challengers,
    )
    challengers = {
        challenger.name: found
        for challenger, (found, _) in zip(configuration.challengers, results, strict=True)
    }
    if fit.declined:
        challengers[WITHOUT] = executor.run(partial(fit.declined.without.pd, readings))
    return FoldResult(
        pds=pds,
        threshold=model.threshold,
        training=executor.run(lambda: _on_training_rows(fit, training_weights, seed)),
        challengers=alone | challengers,
        without=without,
        member_losses=losses,
        column_effects=_column_effects(model, readings, bad, pds, weights, rng, executor, budget),
        scorecard=next((found for _, found in results if found), None),
    )


def _on_training_rows(fit: Fit, weights: Floats | None, seed: int) -> TrainingFit:
    bad = fit.training.bad
    shuffled = np.random.default_rng(seed).permutation(len(bad))
    # Every so many of each outcome, so that the sample keeps the bad rate.
    step = math.ceil(len(bad) / MAX_TRAINING_ROWS)
    rows = shuffled[np.argsort(-bad[shuffled], stable=True)][::step]
    pds = fit.model.pd({name: fit.training.readings[name][rows] for name in fit.model.inputs})
    return fit_of(bad[rows], pds, among(weights, rows))


def _stack_without(configuration: LockedConfiguration, fit: Fit, name: str, seed: int) -> Stack:
    return configuration.stacking.fit(fit.margins.keep(set(fit.margins.names) - {name}), seed)


def _challenger(
    challenger: Candidate,
    configuration: LockedConfiguration,
    fit: Fit,
    readings: Readings,
    seed: int,
    weights: Floats | None,
) -> tuple[Floats, PointsTable | None]:
    trained, calibration = challenger.train(fit.table, seed), Stack((1.0,), fit.table.shift)
    if challenger.margins is not None:
        margins = side_by_side(configuration.margins, {challenger.name: challenger.margins})
        calibration = Stacking().fit(margins, seed)
    features = [feature for feature in configuration.features if feature.name in trained.features]
    used = with_worst(features, fit.table.keep(trained.features)) if fit.is_guarded else features
    margin = trained.predict(compute(used, fit.training.columns, readings))
    points = None
    if challenger.name == SCORECARD:
        member = Member(challenger.name, trained.features, trained.export())
        points = points_table(member, calibration, fit, used, weights)
    return calibration.pd(margin[:, None]), points


def _column_effects(
    model: ScoringModel,
    readings: Readings,
    bad: Ints,
    pds: Floats,
    weights: Floats | None,
    rng: np.random.Generator,
    executor: FitExecutor,
    budget: int,
) -> dict[str, tuple[float, float]]:
    # Both classes are drawn evenly, which steadies the AUC; weights restore the mean shift.
    each = max(100, budget // len(model.inputs) // 2)
    classes = [np.flatnonzero(bad == label) for label in (0, 1)]
    drawn = [
        np.resize(rng.permutation(c), min(each, MAX_COLUMN_SHUFFLES * len(c))) for c in classes
    ]
    rows = np.concatenate(drawn)
    scaled = np.array([len(c) / len(d) for c, d in zip(classes, drawn, strict=True)])[bad[rows]]
    if weights is None:
        donors = rng.integers(len(bad), size=len(rows))
    else:
        donors = rng.choice(len(bad), len(rows), p=weights / weights.sum())
        scaled *= weights[rows]
    own = among(weights, rows)
    base = {name: readings[name][rows] for name in model.inputs}

    def effect(name: str) -> tuple[float, float]:
        shuffled = model.pd(base | {name: readings[name][donors]})
        shift = np.average(np.abs(shuffled - pds[rows]), weights=scaled)
        return auc(bad[rows], pds[rows], own) - auc(bad[rows], shuffled, own), float(shift)

    return dict(zip(model.inputs, executor.each(effect, model.inputs), strict=True))
