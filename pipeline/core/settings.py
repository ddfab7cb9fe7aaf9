"""Every setting that a recipe can have, with its bounds. Imports no machine learning."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.tapes.headers import suggestion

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
_NAMING = ("categories", "directions", "exclude", "force", "bins")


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
    """Whether a portfolio with a date of origination is tested on its newest loans."""
    holdout: float = Field(default=0.2, ge=0.05, le=0.5)
    """The share of the rows that is set apart for the test, by date or at random."""
    nested_below: int = Field(default=600, ge=0, le=10_000_000)
    """With fewer loans of the rarer outcome than this, test by nested cross-validation."""
    outer_folds: int = Field(default=5, ge=2, le=20)
    """The number of folds of that cross-validation."""
    inner_folds: int = Field(default=3, ge=2, le=20)
    """The number of folds for tuning, bagging, stacking and calibration."""
    threshold_rule: Literal["f1", "accuracy", "ks"] = "f1"
    """What the report's threshold maximises. Decisions use the signed cut-off instead."""
    segments: list[str] = []
    """The columns by which the report divides its results. An excluded column may be one."""

    # Features
    derive: bool = False
    """Whether to derive flags for blanks, summaries of monthly series, and ratios of amounts."""
    categories: list[str] = []
    """Columns of numbers to treat as categories."""
    exclude: list[str] = []
    """Columns to leave out of this run. One may also be a related table, or its TABLE.COLUMN."""
    force: list[str] = []
    """Columns to keep, although a screen or a selector would drop them. A protected or after-
    outcome column cannot be forced, and the run fails if a forced column has no effect."""
    weight: str | None = None
    """The column that says how many loans of the book each row stands for."""
    aggregates: Annotated[list[str], Field(max_length=200)] = []
    """Features to add from related tables, such as `max(earlier.paid - earlier.due, 12)`."""
    max_aggregates: int = Field(default=30, ge=0, le=200)
    """The most features that are selected from related tables, besides those that you add."""
    selector: Selector = "none"
    """How features are selected."""
    search_rows: int = Field(default=8000, ge=200, le=10_000_000)
    """The most rows that a selector or a trial trains on."""
    keep_share: float = Field(default=0.5, gt=0, le=1)
    """The greatest share of the features that a selector other than Boruta and FT-GA keeps."""
    boruta_iterations: int = Field(default=20, ge=8, le=500)
    """The number of Boruta's rounds."""
    ga_population: int = Field(default=12, ge=4, le=200)
    """The number of feature sets in each generation of the genetic search."""
    ga_generations: int = Field(default=8, ge=1, le=500)
    """The number of its generations."""
    ga_parents: Literal["tournament", "roulette"] = "tournament"
    """How it picks parents."""
    ga_crossover: Share = 0.8
    """Its rate of crossover."""
    ga_mutation: Share = 0.05
    """Its rate of mutation."""
    ga_elites: float = Field(default=0.1, ge=0, le=0.5)
    """The share of each generation that survives unchanged."""
    ga_auc_weight: Share = 0.8
    """The weight of the AUC in a feature set's fitness. Accuracy has the rest."""

    # Settings from here on exist only in the recipes that name them.
    trees: int = Field(default=300, ge=10, le=2000)
    """The size of the ensembles. In `auto`, a forest gets a third, and each fit of a booster at
    most twice as many."""
    extras: Literal["never", "where-useful", "always"] = "where-useful"
    """When `auto` adds its searches and its other members to LightGBM and the regression. If you
    change a search's own setting, such as `selector` or `booster_trials`, it is `always`."""
    sampler: Sampler = "none"
    """How the outcomes are balanced for tree learners."""
    forest_trials: int = Field(default=20, ge=2, le=500)
    """The number of trials of Bayesian optimisation for the forest."""
    search_trees: int = Field(default=50, ge=10, le=2000)
    """The number of trees in a forest that is on trial."""
    tpot_families: list[Family] = Field(default=["lightgbm"], min_length=1, max_length=4)
    """The learners that TPOT searches over."""
    tpot_population: int = Field(default=5, ge=2, le=100)
    """The number of pipelines in each of TPOT's generations."""
    tpot_generations: int = Field(default=2, ge=1, le=100)
    """The number of TPOT's generations."""
    discovery: float = Field(default=0.1, ge=0.05, le=0.5)
    """The least share of the rows on which every choice is made."""
    stack_folds: int = Field(default=3, ge=2, le=20)
    """The number of folds that the meta-learner is fitted on."""
    stacker: Stacker = "blend"
    """What combines the members' outputs."""
    monotone: bool = False
    """Whether each ordered column may move the PD one way only. Directions that you set always
    hold."""
    allow_free: bool = False
    """Whether a monotone model may leave an amount or a ratio free, if it has no steady direction
    and that clearly helps out of fold."""
    directions: dict[str, Direction] = {}
    """For a column, how the PD moves as it grows: `rising`, `falling` or `free`."""
    booster_trials: int = Field(default=10, ge=2, le=500)
    """The number of trials of Bayesian optimisation for LightGBM."""
    max_bins: int = Field(default=8, ge=2, le=20)
    """The most bins that a feature gets."""
    min_bin_share: float = Field(default=0.05, ge=0.005, le=0.5)
    """The least share of the rows in a bin."""
    bins: dict[str, Annotated[Edges | Groups, BeforeValidator(without_open_ends)]] = {}
    """For a column, its edges or its groups of values. A bin starts at its edge. In a group, "*" is
    every other value and "" is a blank. A date's edges are days before origination. Each bin needs
    five loans."""
    infer_rejects: bool = False
    """Whether to learn from declined applications too, with outcomes that are inferred."""
    reject_odds: float = Field(default=2, ge=1, le=20)
    """The assumption of that inference: how many times the odds of default of a declined applicant
    are those of a booked loan with the same inputs."""
    declined: list[str] = []
    """Of the labels of applications that were never booked, those that the lender declined. It is
    needed unless there is just one such label."""
    learner: OwnLearner = "lightgbm"
    """The learner to train."""
    params: dict[str, bool | int | float | str | None] = {}
    """Its parameters. Any that could read files or change the objective is refused, and LightGBM's
    `path_smooth` needs `monotone = false`."""


_NAMES = list(Settings.model_fields)
INFERENCE: dict[str, object] = {"infer_rejects": False, "reject_odds": 2.0, "declined": []}
"""The settings of a recipe that offers reject inference."""
OF_SEARCHES = ("selector", "boruta_", "ga_", "search_", "booster_trials", "forest_trials", "tpot_")
"""How the names of the searches' own settings begin."""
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


def require_columns(settings: Mapping[str, Any], known: Sequence[str]) -> None:
    """Raises BadInput if a setting names any other column."""
    named = [(setting, name) for setting in _NAMING for name in settings.get(setting, ())]
    for setting, name in [*named, ("weight", settings.get("weight"))]:
        if name is not None and name not in known:
            hint = suggestion(name, known)
            raise BadInput(f"Setting {setting} names {name!r}, but there is no such column. {hint}")
