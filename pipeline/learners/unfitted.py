"""Turns an unfitted estimator into the settings of the recipe `own`. No object is passed on."""

import math
from typing import Any

from scoretrail.ledger.errors import BadInput

_CLASSES = {
    ("lightgbm", "LGBMClassifier"): "lightgbm",
    ("xgboost", "XGBClassifier"): "xgboost",
    ("catboost", "CatBoostClassifier"): "catboost",
    ("sklearn", "RandomForestClassifier"): "random_forest",
    ("sklearn", "ExtraTreesClassifier"): "extra_trees",
    ("sklearn", "LogisticRegression"): "logistic_regression",
}
_SEEDS = "random_state", "random_seed", "seed"
# These change how a library runs or reports, and not what it learns.
_IDLE = {
    *("n_jobs", "nthread", "num_threads", "thread_count", "verbose", "verbosity", "silent"),
    *("logging_level", "allow_writing_files", "importance_type", "eval_metric", "oob_score"),
    *("solver", "max_iter", "tol", "enable_categorical"),
}
_USUAL = {
    "objective": ("binary", "binary:logistic"),
    "loss_function": ("Logloss",),
    "tree_method": ("hist", "auto"),
    "booster": ("gbtree",),
    "penalty": ("l2", "elasticnet"),
}


def settings_of(estimator: Any) -> tuple[dict[str, Any], int | None]:
    """The settings, and the estimator's own seed if it has one."""
    kind = type(estimator)
    if (name := _CLASSES.get((kind.__module__.partition(".")[0], kind.__name__))) is None:
        known = ", ".join(name for _, name in _CLASSES)
        raise BadInput(f"A learner must be one of {known}, and not a {kind.__name__}.")
    if _is_fitted(estimator):
        raise BadInput(
            "The learner is already fitted, and a model must be trained on verified records. "
            "Give an unfitted one, such as sklearn.base.clone(learner)."
        )
    defaults = kind().get_params()
    params = {
        key: value.item() if hasattr(value, "dtype") and hasattr(value, "item") else value
        for key, value in estimator.get_params().items()
        if key not in _IDLE and value not in _USUAL.get(key, ())
        if key not in defaults or repr(value) != repr(defaults[key])
    }
    seeds = [seed for key in _SEEDS if isinstance(seed := params.pop(key, None), int)]
    if name == "logistic_regression":
        penalty = params.pop("penalty", "l2")
        if penalty == "l1":
            params["l1_ratio"] = 1.0
        if penalty is None or params.get("C") == math.inf:
            params["C"] = 1e12
    if params.get("max_features", 0) is None:
        params["max_features"] = 1.0
    for key, value in params.items():
        if not isinstance(value, bool | int | float | str | None):
            raise BadInput(
                f"The parameter {key} must be a number or a word, and not code or a list."
            )
    return {"learner": name, "params": params}, next(iter(seeds), None)


def _is_fitted(estimator: Any) -> bool:
    for check in ("is_fitted", "__sklearn_is_fitted__"):
        if hasattr(estimator, check):
            return bool(getattr(estimator, check)())
    return hasattr(estimator, "classes_")
