"""The weight-of-evidence scorecard that validators expect beside every model.

Each feature is cut into the smallest bins that are allowed, and neighbours are pooled until their
bad rates are monotone. A characteristic needs a chi-square above its number of bins plus one,
either alone or beside all the others. The regression pulls the coefficients toward equal, which
matters where defaults are few. Characteristics are then dropped one by one, until each has the
right sign and a Wald chi-square above that same bar. There is at most one for every 8 defaults,
though five are always allowed. The calibration is folded into the points, so they add up to the
score of the PD.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from scoretrail.pipeline.automl.recipes.recipe import Recipe
from scoretrail.pipeline.core.settings import INFERENCE
from scoretrail.pipeline.learners.learner import Learner

if TYPE_CHECKING:
    from scoretrail.pipeline.automl.configuration import LockedConfiguration
    from scoretrail.pipeline.automl.search_context import SearchContext


def design(context: SearchContext) -> LockedConfiguration:
    bins = context.settings.model_dump(include={"max_bins", "min_bin_share"})
    return context.selector.lock(
        context.select().candidates({"Scorecard": Learner("scorecard", bins)})
    )


RECIPE = Recipe(
    "a scorecard of monotone weight-of-evidence bins under a logistic regression",
    design,
    settings={
        **INFERENCE,
        "max_bins": 8,
        "min_bin_share": 0.05,
        "monotone": True,
        "directions": {},
        "bins": {},
    },
    # Scorecards of fewer rows are noisier, so few folds would flatten the calibrated PDs.
    budgets={
        "quick": {"inner_folds": 5},
        "standard": {"inner_folds": 10},
        "paper": {"outer_folds": 10, "inner_folds": 10},
    },
    published=False,
)
