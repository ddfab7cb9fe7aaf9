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
_WORK: dict[Method, float] = {
    "lightgbm": 1,
    "splines": 0.5,
    "logistic": 0.2,
    "logistic_regression": 0.2,
    "scorecard": 0.5,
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
    bagged: bool = False
    """The member is the mean of the folds' fits, and is not fitted again to all the rows."""
    share: float = 1.0
    """Of the commoner outcome's rows, which each fit draws. Calibration undoes the shift."""
    starts: tuple[dict[str, Any], ...] = ()
    """Good settings that a search tries first, each as its changes to `params`."""

    @property
    def work(self) -> float:
        """Roughly how many times as long as LightGBM's one of its fits takes."""
        return _WORK.get(self.method, 2.5)
