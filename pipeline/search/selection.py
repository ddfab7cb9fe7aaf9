"""Feature selectors. Each looks at one table and names the features to keep, perhaps none."""

import math
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import partial
from threading import Event
from typing import Any

import numpy as np
from boruta import BorutaPy
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, chi2, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import minmax_scale, scale

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.settings import Selector, Settings
from scoretrail.pipeline.core.splits import holdout
from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.features.encoding import encode
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.ensembles import LIGHTGBM
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train
from scoretrail.pipeline.search.trials import Fold, Params, Trials

TITLES: dict[Selector, str] = {
    "boruta": "Boruta",
    "ft-ga": "FT-GA",
    "chi-square": "Chi-square selection",
    "mutual-information": "Mutual-information selection",
    "rfe": "Recursive feature elimination",
    "l1": "L1 selection",
    "forest": "Forest-importance selection",
}
JUDGE = Learner("lightgbm", {"trees": 40, "learning_rate": 0.12, "num_leaves": 8})
TOURNAMENT = 3


def work_of(settings: Settings, rows: int) -> float:
    """Of selecting on one table, as a `Forecast` counts it."""
    work = {
        "none": 0,
        "boruta": settings.boruta_iterations / 3,
        "ft-ga": settings.ga_population * settings.ga_generations / 8,
    }
    return work.get(settings.selector, 1) * min(1, settings.search_rows / rows)


def select(
    tables: Sequence[Table], settings: Settings, seed: int, executor: FitExecutor, work: float = 0
) -> list[tuple[str, ...]]:
    """Run the settings' selector on each table, as one stage."""
    tables = [table.thin(settings.search_rows, seed) for table in tables]
    if settings.selector == "ft-ga":
        steps = len(tables) * settings.ga_population * settings.ga_generations
        executor.stage("FT-GA", steps, work)
        return [_fittest_features(table, settings, seed, executor) for table in tables]
    executor.stage(TITLES[settings.selector], len(tables), work)
    return executor.steps(partial(_select, settings, seed, executor.stopped), tables, portable=True)


def _select(settings: Settings, seed: int, stopped: Event, table: Table) -> tuple[str, ...]:
    if len(table.names) == 1:
        return table.names
    matrix = encode(table, "imputed")[1].astype(float)
    if settings.selector == "boruta":
        kept = _boruta(matrix, table.bad, settings.boruta_iterations, seed, stopped)
    else:
        count = math.ceil(settings.keep_share * len(table.names))
        merit = np.nan_to_num(_merit(settings.selector, matrix, table.bad, count, seed))
        kept = (merit > 0) & (np.argsort(np.argsort(-merit, stable=True)) < count)
    return tuple(table.names[place] for place in np.flatnonzero(kept))


def _boruta(matrix: Floats, bad: Ints, iterations: int, seed: int, stopped: Event) -> Flags:
    class Stoppable(BorutaPy):  # type: ignore[misc]
        def _get_imp(self, X: Floats, y: Ints) -> Any:
            if stopped.is_set():
                raise CancelledError
            return super()._get_imp(X, y)

    # LightGBM's random forest is several times faster than scikit-learn's. Its coarse bins also
    # stop continuous shadows from outscoring real features that have few values.
    forest = LGBMClassifier(
        boosting_type="rf",
        importance_type="gain",
        max_depth=4,
        min_child_samples=5,
        subsample=0.632,
        subsample_freq=1,
        colsample_bytree=max(0.15, min(0.5, 3 / math.sqrt(2 * matrix.shape[1]))),
        max_bin=15,
        **LIGHTGBM,
    )
    boruta = Stoppable(forest, n_estimators=50, max_iter=iterations + 1, random_state=seed)
    boruta.fit(matrix, bad)
    return np.asarray(boruta.support_ | boruta.support_weak_)


def _merit(selector: Selector, matrix: Floats, bad: Ints, count: int, seed: int) -> Any:
    """A score for each feature; zero means useless."""
    if selector == "chi-square":
        return chi2(minmax_scale(matrix), bad)[0]
    if selector == "mutual-information":
        return mutual_info_classif(matrix, bad, random_state=seed)
    if selector == "rfe":
        ranker = RFE(LogisticRegression(), n_features_to_select=count, step=0.05)
        return 1 / ranker.fit(scale(matrix), bad).ranking_
    if selector == "l1":
        # Not liblinear, whose random numbers all threads share.
        lasso = LogisticRegression(l1_ratio=1, C=0.1, solver="saga", tol=1e-3, random_state=seed)
        return np.abs(lasso.fit(scale(matrix), bad).coef_[0])
    forest = RandomForestClassifier(100, max_depth=8, min_samples_leaf=5, random_state=seed)
    return forest.fit(matrix, bad).feature_importances_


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


def _fittest_features(
    table: Table, settings: Settings, seed: int, executor: FitExecutor
) -> tuple[str, ...]:
    """FT-GA: a genetic search over sets of features, judged by boosted trees."""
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
