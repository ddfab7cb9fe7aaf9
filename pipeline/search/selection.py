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
from scoretrail.pipeline.features.encoding import encode
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.ensembles import LIGHTGBM
from scoretrail.pipeline.search.genetic import fittest_features

TITLES: dict[Selector, str] = {
    "boruta": "Boruta",
    "ft-ga": "FT-GA",
    "chi-square": "Chi-square selection",
    "mutual-information": "Mutual-information selection",
    "rfe": "Recursive feature elimination",
    "l1": "L1 selection",
    "forest": "Forest-importance selection",
}


def select(
    tables: Sequence[Table], settings: Settings, seed: int, executor: FitExecutor
) -> list[tuple[str, ...]]:
    """Run the settings' selector on each table, as one stage."""
    tables = [table.thin(settings.search_rows, seed) for table in tables]
    if settings.selector == "ft-ga":
        executor.stage("FT-GA", len(tables) * settings.ga_population * settings.ga_generations)
        return [fittest_features(table, settings, seed, executor) for table in tables]
    executor.stage(TITLES[settings.selector], len(tables))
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
