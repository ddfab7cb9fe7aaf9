"""FT-GA: a genetic search over feature masks, judged by boosted trees."""

from functools import partial

import numpy as np

from scoretrail.pipeline.core.arrays import Flags, Floats
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.splits import holdout
from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train
from scoretrail.pipeline.search.trials import Fold, Params, Trials

JUDGE = Learner("lightgbm", {"trees": 40, "learning_rate": 0.12, "num_leaves": 8})
TOURNAMENT = 3


def _fitness(auc_weight: float, seed: int, params: Params, fold: Fold) -> float:
    fit, test = fold
    margin = train(JUDGE, fit.keep(params["features"]), seed).margin(test)
    accuracy = float(np.mean((margin > 0) == test.bad))
    return auc_weight * auc(test.bad, margin) + (1 - auc_weight) * accuracy


def breed(masks: Flags, fitness: Floats, settings: Settings, rng: np.random.Generator) -> Flags:
    """The next generation: the elites unchanged, then the children of chosen parents."""
    size, genes = masks.shape
    if settings.ga_parents == "tournament":
        entrants = rng.integers(size, size=(2 * size, TOURNAMENT))
        parents = entrants[np.arange(2 * size), fitness[entrants].argmax(axis=1)]
    else:
        parents = rng.choice(size, 2 * size, p=(fitness + 1e-9) / (fitness + 1e-9).sum())
    crossed = rng.random(size) < settings.ga_crossover
    cuts = np.where(crossed, rng.integers(1, max(2, genes), size), genes)
    first, second = masks[parents[:size]], masks[parents[size:]]
    children: Flags = np.where(np.arange(genes) < cuts[:, None], first, second)
    children ^= rng.random(children.shape) < settings.ga_mutation
    elites = np.argsort(-fitness, stable=True)[: round(settings.ga_elites * size)]
    children[: len(elites)] = masks[elites]
    return children


def fittest_features(
    table: Table, settings: Settings, seed: int, executor: FitExecutor
) -> tuple[str, ...]:
    fit, test = holdout(table.bad, table.groups, 0.3, seed)
    judge = partial(_fitness, settings.ga_auc_weight, seed)
    trials = Trials(executor, [(table.take(fit), table.take(test))], judge)
    rng = np.random.default_rng(seed)
    masks = rng.random((settings.ga_population, len(table.names))) < 0.5
    masks[0] = True  # so that a selection has to beat keeping everything
    known: dict[tuple[str, ...], float | None] = {}
    for _ in range(settings.ga_generations):
        masks[~masks.any(axis=1), rng.integers(len(table.names))] = True
        subsets = [tuple(table.names[place] for place in np.flatnonzero(mask)) for mask in masks]
        fresh = [subset for subset in dict.fromkeys(subsets) if subset not in known]
        scores = trials.run([{"features": list(subset)} for subset in fresh])
        known.update(zip(fresh, scores, strict=True))
        masks = breed(masks, np.array([known[s] or 0.0 for s in subsets]), settings, rng)
    best = trials.best()
    return next(subset for subset, score in known.items() if score == best.score)
