"""The settings that a search may vary, for each family of learner."""

from typing import NamedTuple

from scoretrail.pipeline.learners.learner import Learner


class Range(NamedTuple):
    """Whole numbers if the bounds are."""

    low: float
    high: float
    log: bool = False


_BOOSTING = {"trees": Range(60, 300, log=True), "learning_rate": Range(0.02, 0.12, log=True)}

SPACES: dict[str, dict[str, Range]] = {
    "random_forest": {
        "max_depth": Range(3, 16),
        "min_samples_leaf": Range(3, 60, log=True),
        "max_features": Range(0.08, 0.6, log=True),
    },
    "catboost": _BOOSTING
    | {"depth": Range(3, 7), "l2_leaf_reg": Range(1.0, 50.0, log=True), "rsm": Range(0.15, 0.6)},
    "lightgbm": _BOOSTING
    | {
        "num_leaves": Range(3, 40, log=True),
        "min_data_in_leaf": Range(5, 100, log=True),
        "feature_fraction": Range(0.2, 1.0),
        "bagging_fraction": Range(0.5, 1.0),
        "lambda_l2": Range(0.5, 100.0, log=True),
    },
    "hist_boosting": _BOOSTING
    | {
        "max_leaf_nodes": Range(3, 31, log=True),
        "min_samples_leaf": Range(10, 100, log=True),
        "l2_regularization": Range(0.5, 100.0, log=True),
    },
}

# For a booster whose folds say when to stop. Its capacity is searched, and its speed is not.
EARLY_STOPPED: dict[str, dict[str, Range]] = {
    "lightgbm": {
        "num_leaves": Range(2, 96, log=True),
        "min_data_in_leaf": Range(5, 200, log=True),
        "feature_fraction": Range(0.15, 1.0, log=True),
        "bagging_fraction": Range(0.4, 1.0),
        "lambda_l2": Range(0.5, 200.0, log=True),
    },
    "catboost": {
        "depth": Range(2, 8),
        "l2_leaf_reg": Range(1.0, 100.0, log=True),
        "rsm": Range(0.15, 0.8),
        "random_strength": Range(0.3, 8.0, log=True),
    },
}


def space_of(learner: Learner) -> dict[str, Range]:
    if learner.early_stopping:
        return EARLY_STOPPED[learner.method]
    return SPACES["random_forest" if learner.method == "extra_trees" else learner.method]
