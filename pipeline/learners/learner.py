"""A learner with its settings, not yet trained. Imports no machine learning."""

from dataclasses import dataclass, field
from typing import Any, Literal

from scoretrail.pipeline.core.settings import Family, Sampler

Method = (
    Family
    | Literal["extra_trees", "xgboost", "splines", "logistic", "scorecard", "logistic_regression"]
)
FAMILIES: dict[Family, str] = {
    "random_forest": "Random forest",
    "catboost": "CatBoost",
    "lightgbm": "LightGBM",
    "hist_boosting": "HistGradientBoosting",
}


@dataclass(frozen=True)
class Learner:
    method: Method
    params: dict[str, Any] = field(default_factory=dict)
    """Settings in the library's own words, except that `trees` is the size of any ensemble."""
    encoding: Literal["native", "imputed", "ordinal"] = "native"
    sampler: Sampler = "none"
    k_best: int | None = None
    """Keep only this many features, by their ANOVA F."""
    early_stopping: bool = False
    """Let the folds decide how many of `trees` to boost."""
    starts_search: bool = False
    """A search tries these settings first."""
