"""The tree learners, each on one thread and behind one signature."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import lightgbm
import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)

from scoretrail.ledger.formats import lightgbm_text
from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.executor import thread_count
from scoretrail.pipeline.learners import export
from scoretrail.pipeline.scoring.trees import vote_margin

LIGHTGBM: dict[str, Any] = {
    "objective": "binary",
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
PATIENCE = 30
ROWS_PER_TREE = 15_000
_CATBOOST = threading.Lock()
"""A CatBoost fit that ends clears a global interrupt handler, and one that is just calling that
handler then crashes the process. So they take turns, each on all threads, with the same result."""


@dataclass(frozen=True)
class TrainingData:
    """What a learner trains on. A booster that has `watched` rows stops when they stop gaining."""

    matrix: Floats
    bad: Ints
    weights: Floats | None
    seed: int
    watched: tuple[Floats, Ints] | None = None
    constraints: Sequence[int] = ()
    """For each feature, whether the log-odds may only rise (1), only fall (-1), or do either."""


@dataclass(frozen=True)
class Ensemble:
    margin: Callable[[Floats], Any]
    export: Callable[[], tuple[Tree, ...]]
    trees: int
    votes: bool = False
    drawn: Callable[[], Sequence[Ints]] | None = None
    """If each tree sees a sample: how many of its rows, at least, made each leaf's value."""


def _forest(kind: Any, data: TrainingData, trees: int, **params: Any) -> Ensemble:
    rows = min(len(data.bad), ROWS_PER_TREE)
    # Large leaves bound the size of the model, and no leaf describes one borrower.
    params["min_samples_leaf"] = max(params.get("min_samples_leaf", 0), 3, rows // 1000)
    if kind is RandomForestClassifier or rows < len(data.bad):
        params |= {"bootstrap": True, "max_samples": rows}
    forest = kind(trees, random_state=data.seed, **params)
    forest.fit(data.matrix, data.bad, data.weights)
    return Ensemble(
        lambda matrix: vote_margin(forest.predict_proba(matrix)[:, 1]),
        partial(export.forest, forest),
        trees,
        votes=True,
    )


def _lightgbm(data: TrainingData, trees: int, **params: Any) -> Ensemble:
    params = LIGHTGBM | {"seed": data.seed, "max_bin": 63, "bagging_freq": 1} | params
    rows = lightgbm.Dataset(data.matrix, data.bad, weight=data.weights, params=params)
    watched = []
    if data.watched:
        watched = [rows.create_valid(*data.watched, params=params)]
        params["early_stopping_round"] = PATIENCE
    booster = lightgbm.train(params, rows, trees, valid_sets=watched)
    return Ensemble(
        partial(booster.predict, raw_score=True, num_threads=1),
        lambda: lightgbm_text.read(booster.model_to_string()),
        booster.best_iteration or trees,
        drawn=partial(export.lightgbm_rows, booster),
    )


def _catboost(data: TrainingData, trees: int, **params: Any) -> Ensemble:
    from catboost import CatBoostClassifier  # slow to load, and not every recipe needs it

    booster = CatBoostClassifier(
        iterations=trees,
        random_seed=data.seed,
        thread_count=thread_count(),
        logging_level="Silent",
        allow_writing_files=False,
        **{"border_count": 63, "boost_from_average": True, "leaf_estimation_iterations": 1}
        | params,
    )
    with _CATBOOST:
        booster.fit(
            data.matrix,
            data.bad,
            sample_weight=data.weights,
            eval_set=data.watched,
            early_stopping_rounds=PATIENCE if data.watched else None,
        )
    return Ensemble(
        partial(booster.predict, prediction_type="RawFormulaVal", thread_count=1),
        partial(export.catboost, booster),
        booster.tree_count_,
    )


def _xgboost(data: TrainingData, trees: int, **params: Any) -> Ensemble:
    import xgboost  # slow to load, and not every recipe needs it

    params |= {"objective": "binary:logistic", "base_score": 0.5, "seed": data.seed}
    rows = xgboost.DMatrix(data.matrix, data.bad, weight=data.weights, nthread=1)
    booster = xgboost.train({"nthread": 1, "verbosity": 0, "max_bin": 64} | params, rows, trees)
    drawn = None
    if params.get("subsample", 1) < 1:
        weights = np.where(data.bad, params.get("scale_pos_weight", 1), 1.0)
        if data.weights is not None:
            weights *= data.weights
        drawn = partial(export.xgboost_rows, booster, float(weights.max()))
    return Ensemble(
        partial(booster.inplace_predict, predict_type="margin"),
        partial(export.xgboost, booster),
        trees,
        drawn=drawn,
    )


def _hist_boosting(data: TrainingData, trees: int, **params: Any) -> Ensemble:
    booster = HistGradientBoostingClassifier(
        max_iter=trees, max_bins=63, early_stopping=False, random_state=data.seed, **params
    ).fit(data.matrix, data.bad, data.weights)
    return Ensemble(booster.decision_function, partial(export.hist_boosting, booster), trees)


_METHODS: dict[str, Callable[..., Ensemble]] = {
    "random_forest": partial(_forest, RandomForestClassifier),
    "extra_trees": partial(_forest, ExtraTreesClassifier),
    "lightgbm": _lightgbm,
    "catboost": _catboost,
    "xgboost": _xgboost,
    "hist_boosting": _hist_boosting,
}


def fit_ensemble(method: str, data: TrainingData, params: dict[str, Any]) -> Ensemble:
    if not (data.matrix[1:] != data.matrix[0]).any() or np.isnan(data.matrix).all():
        method, params = "lightgbm", {"trees": 1}  # CatBoost refuses to learn just the bad rate
    elif any(data.constraints):
        is_scikit_learn = method not in ("lightgbm", "catboost", "xgboost")
        name = "monotonic_cst" if is_scikit_learn else "monotone_constraints"
        # LightGBM's "intermediate" method fits a little better, but breaks a constraint at times.
        params = params | {name: (tuple if method == "xgboost" else list)(data.constraints)}
        if method == "catboost":  # With constraints it would otherwise shrink the earlier trees.
            params["model_shrink_rate"] = 0
    return _METHODS[method](data, **params)
