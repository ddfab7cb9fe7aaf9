"""A user's own learner, as a name and plain parameters. Imports no machine learning.

Only listed parameters reach a library: others can read files, open sockets or change the objective.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.core.settings import OwnLearner
from scoretrail.pipeline.learners.learner import Learner


class Span(NamedTuple):
    """Whole numbers, unless one of its ends is a float."""

    low: float
    high: float

    def admits(self, value: object) -> bool:
        kinds = (int,) if type(self.low) is type(self.high) is int else (int, float)
        return (
            type(value) in kinds
            and isinstance(value, int | float)
            and self.low <= value <= self.high
        )

    def __str__(self) -> str:
        noun = "whole number" if type(self.low) is type(self.high) is int else "number"
        return f"a {noun} from {self.low:g} to {self.high:g}"


Allowed = tuple[object, ...]
_SHARE, _SIZE, _RATE = (Span(0.01, 1.0),), (Span(0.0, 1e6),), (Span(1e-4, 1.0),)
_TREES, _BALANCED = (Span(1, 5000),), (None, "balanced")
_FOREST: dict[str, Allowed] = {
    "n_estimators": (Span(1, 2000),),
    "criterion": ("gini", "entropy", "log_loss"),
    "max_depth": (Span(1, 100), None),
    "min_samples_split": (Span(2, 10**6),),
    "min_samples_leaf": (Span(3, 10**6),),
    "max_features": ("sqrt", "log2", Span(1, 10_000), Span(0.01, 1.0)),
    "max_leaf_nodes": (Span(2, 10**5), None),
    "min_impurity_decrease": _SIZE,
    "min_weight_fraction_leaf": (Span(0.0, 0.5),),
    "ccp_alpha": _SIZE,
    "class_weight": _BALANCED,
}
# Each parameter goes by the name that the library's scikit-learn class gives it.
_PARAMETERS: dict[OwnLearner, dict[str, Allowed]] = {
    "lightgbm": {
        "n_estimators": _TREES,
        "learning_rate": _RATE,
        "num_leaves": (Span(2, 1024),),
        "max_depth": (Span(-1, 100),),
        "min_child_samples": (Span(3, 10**6),),
        **dict.fromkeys(("min_child_weight", "min_split_gain", "reg_alpha", "reg_lambda"), _SIZE),
        **dict.fromkeys(("subsample", "colsample_bytree", "colsample_bynode"), _SHARE),
        "subsample_freq": (Span(0, 1000),),
        "max_bin": (Span(2, 1023),),
        "path_smooth": _SIZE,
        "extra_trees": (True, False),
        "scale_pos_weight": (Span(1e-3, 1e3),),
        "class_weight": _BALANCED,
    },
    "xgboost": {
        "n_estimators": _TREES,
        "learning_rate": _RATE,
        "max_depth": (Span(1, 12),),
        "max_leaves": (Span(0, 1024),),
        **dict.fromkeys(("min_child_weight", "gamma", "reg_alpha", "reg_lambda"), _SIZE),
        **dict.fromkeys(("subsample", "colsample_bytree", "colsample_bylevel"), _SHARE),
        "colsample_bynode": _SHARE,
        "max_delta_step": _SIZE,
        "max_bin": (Span(2, 1024),),
        "grow_policy": ("depthwise", "lossguide"),
        "scale_pos_weight": (Span(1e-3, 1e3),),
    },
    "catboost": {
        "n_estimators": _TREES,
        "learning_rate": _RATE,
        "depth": (Span(1, 10),),
        **dict.fromkeys(("l2_leaf_reg", "random_strength", "bagging_temperature"), _SIZE),
        **dict.fromkeys(("subsample", "rsm"), _SHARE),
        "bootstrap_type": ("Bayesian", "Bernoulli", "MVS", "No"),
        "border_count": (Span(1, 1024),),
        "leaf_estimation_iterations": (Span(1, 20),),
        "scale_pos_weight": (Span(1e-3, 1e3),),
        "auto_class_weights": (None, "Balanced"),
    },
    "random_forest": _FOREST,
    "extra_trees": _FOREST,
    "logistic_regression": {
        "C": (Span(1e-6, 1e12),),
        "l1_ratio": (Span(0.0, 1.0),),
        "class_weight": _BALANCED,
    },
}
_SYNONYMS = {
    "n_estimators": "trees iterations num_iterations num_boost_round num_trees",
    "learning_rate": "eta",
    "depth": "max_depth",
    "min_child_samples": "min_data_in_leaf",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "min_gain_to_split",
    "gamma": "min_split_loss",
    "reg_alpha": "lambda_l1 alpha",
    "reg_lambda": "lambda_l2 lambda",
    "l2_leaf_reg": "reg_lambda",
    "subsample": "bagging_fraction",
    "subsample_freq": "bagging_freq",
    "colsample_bytree": "feature_fraction",
    "rsm": "colsample_bylevel",
    "border_count": "max_bin",
}
# The libraries' own defaults, where the searches of the other recipes start from cheaper ones.
_DEFAULTS: dict[OwnLearner, dict[str, Any]] = {
    "lightgbm": {"n_estimators": 100, "max_bin": 255, "subsample_freq": 0},
    "xgboost": {"n_estimators": 100, "max_bin": 256},
    "catboost": {"n_estimators": 1000, "border_count": 254, "leaf_estimation_iterations": 10},
    "random_forest": {"n_estimators": 100},
    "extra_trees": {"n_estimators": 100},
    "logistic_regression": {},
}
TITLES: dict[OwnLearner, str] = {
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "catboost": "CatBoost",
    "random_forest": "random forest",
    "extra_trees": "extra trees",
    "logistic_regression": "logistic regression",
}


def own_learner(name: OwnLearner, given: Mapping[str, object], *, monotone: bool = True) -> Learner:
    """Raises BadInput for a parameter that is unknown, repeated, out of range or not monotone."""
    allowed, params = _PARAMETERS[name], dict[str, Any]()
    known = {word: own for own in allowed for word in (own, *_SYNONYMS.get(own, "").split())}
    for word, value in given.items():
        if (own := known.get(word)) is None:
            raise BadInput(
                f"{TITLES[name]} cannot be given {word!r} here. It takes {', '.join(allowed)}."
            )
        if own in params:
            raise BadInput(f"The parameter {own} is given twice, once as {word}.")
        if not any(_admits(each, value) for each in allowed[own]):
            wanted = " or ".join(str(e) if isinstance(e, Span) else repr(e) for e in allowed[own])
            raise BadInput(f"The parameter {word} must be {wanted}, and not {value!r}.")
        params[own] = value
    if monotone and params.get("path_smooth"):
        raise BadInput(
            "The parameter path_smooth breaks LightGBM's monotone constraints. Leave it out."
        )
    params = _DEFAULTS[name] | params
    is_balanced = any([params.pop("class_weight", None), params.pop("auto_class_weights", None)])
    for own, native in (("n_estimators", "trees"), ("subsample_freq", "bagging_freq")):
        if own in params:
            params[native] = params.pop(own)
    is_boosted = name in ("lightgbm", "xgboost", "catboost")
    return Learner(
        name, params, "native" if is_boosted else "imputed", "weights" if is_balanced else "none"
    )


def _admits(allowed: object, value: object) -> bool:
    if isinstance(allowed, Span):
        return allowed.admits(value)
    return type(allowed) is type(value) and allowed == value
