"""Every setting that a recipe can have, with its bounds. Imports no machine learning."""

import math
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from scoretrail.ledger.frozen import Frozen

Effort = Literal["quick", "standard", "paper"]
Family = Literal["random_forest", "catboost", "lightgbm", "hist_boosting"]
Sampler = Literal["none", "weights", "undersample", "smote", "smoteenn"]
Selector = Literal[
    "none", "boruta", "ft-ga", "chi-square", "mutual-information", "rfe", "l1", "forest"
]
Stacker = Literal["blend", "logistic", "catboost", "lightgbm"]
Direction = Literal["rising", "falling", "free"]
OwnLearner = Literal[
    "lightgbm", "xgboost", "catboost", "random_forest", "extra_trees", "logistic_regression"
]
MAX_EDGES = 100
Edges = Annotated[list[float], Field(min_length=1, max_length=MAX_EDGES)]
GroupValue = str | bool | int | float
Groups = Annotated[list[Annotated[list[GroupValue], Field(min_length=1)]], Field(min_length=2)]
Share = Annotated[float, Field(ge=0, le=1)]


def spell_edge(number: float) -> str:
    """As a person writes it: 25000000 and 0.00001, with no exponent and no idle decimal."""
    return f"{Decimal(str(number)).normalize():f}"


def without_open_ends(bins: object) -> object:
    """Edges without a first of minus infinity or a last of infinity, which every binning implies.

    JSON has no infinity, so there an open end is null, or a word such as "-inf".
    """
    if not isinstance(bins, list) or not bins:
        return bins
    start = 1 if bins[0] in (-math.inf, None, "-inf", "-Infinity") else 0
    end = -1 if bins[-1] in (math.inf, None, "inf", "+inf", "Infinity") else None
    return bins[start:end]


class Settings(Frozen):
    """The defaults are those of `standard` effort."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    # Evaluation
    out_of_time: bool = True
    holdout: float = Field(default=0.2, ge=0.05, le=0.5)
    nested_below: int = Field(default=600, ge=0, le=10_000_000)
    outer_folds: int = Field(default=5, ge=2, le=20)
    inner_folds: int = Field(default=3, ge=2, le=20)
    threshold_rule: Literal["f1", "accuracy", "ks"] = "f1"
    segments: list[str] = []

    # Features
    derive: bool = False
    categories: list[str] = []
    exclude: list[str] = []
    force: list[str] = []
    weight: str | None = None
    selector: Selector = "none"
    search_rows: int = Field(default=8000, ge=200, le=10_000_000)
    keep_share: float = Field(default=0.5, gt=0, le=1)
    boruta_iterations: int = Field(default=20, ge=8, le=500)
    ga_population: int = Field(default=12, ge=4, le=200)
    ga_generations: int = Field(default=8, ge=1, le=500)
    ga_parents: Literal["tournament", "roulette"] = "tournament"
    ga_crossover: Share = 0.8
    ga_mutation: Share = 0.05
    ga_elites: float = Field(default=0.1, ge=0, le=0.5)
    ga_auc_weight: Share = 0.8

    # Settings from here on exist only in the recipes that name them.
    trees: int = Field(default=300, ge=10, le=2000)
    sampler: Sampler = "none"
    forest_trials: int = Field(default=20, ge=2, le=500)
    search_trees: int = Field(default=50, ge=10, le=2000)
    tpot_families: list[Family] = Field(default=["lightgbm"], min_length=1, max_length=4)
    tpot_population: int = Field(default=5, ge=2, le=100)
    tpot_generations: int = Field(default=2, ge=1, le=100)
    discovery: float = Field(default=0.1, ge=0.05, le=0.5)
    stack_folds: int = Field(default=3, ge=2, le=20)
    stacker: Stacker = "blend"
    monotone: bool = False
    directions: dict[str, Direction] = {}
    booster_trials: int = Field(default=10, ge=2, le=500)
    max_bins: int = Field(default=8, ge=2, le=20)
    min_bin_share: float = Field(default=0.05, ge=0.005, le=0.5)
    bins: dict[str, Annotated[Edges | Groups, BeforeValidator(without_open_ends)]] = {}
    learner: OwnLearner = "lightgbm"
    params: dict[str, bool | int | float | str | None] = {}


_NAMES = list(Settings.model_fields)
COMMON = tuple(_NAMES[: _NAMES.index("trees")])

# What an effort changes in every recipe. Budgets count trials, so that a seed fixes the model.
BUDGETS: dict[Effort, dict[str, object]] = {
    "quick": {
        "nested_below": 0,
        "search_rows": 3000,
        "boruta_iterations": 10,
        "ga_population": 8,
        "ga_generations": 4,
    },
    "standard": {},
    "paper": {
        "search_rows": 10_000_000,
        "boruta_iterations": 100,
        "ga_population": 30,
        "ga_generations": 50,
    },
}
