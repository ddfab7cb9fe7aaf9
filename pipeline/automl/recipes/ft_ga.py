"""FT-GA: boosted trees on the features that a genetic search finds fittest.

It follows "FastTree-Guided Genetic Algorithm for Credit Scoring Feature Selection", with these
differences. LightGBM stands in for FastTree. The search runs inside each fold, because selecting on
all rows would overstate the AUC. The first generation includes the full set of features. A large
book is tested on a hold-out, and a sigmoid calibrates the trees.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from scoretrail.pipeline.automl.recipes.recipe import Recipe
from scoretrail.pipeline.learners.learner import Learner

if TYPE_CHECKING:
    from scoretrail.pipeline.automl.configuration import LockedConfiguration
    from scoretrail.pipeline.automl.search_context import SearchContext


def design(context: SearchContext) -> LockedConfiguration:
    params = {"trees": context.settings.trees, "learning_rate": 0.03, "num_leaves": 12}
    params |= {"feature_fraction": 0.5, "bagging_fraction": 0.8, "lambda_l2": 5}
    trees = Learner("lightgbm", params, sampler=context.settings.sampler, early_stopping=True)
    return context.selector.lock(context.select().candidates({"Boosted trees": trees}))


RECIPE = Recipe(
    "an ensemble of boosted trees on the features that a genetic search selects",
    design,
    settings={"selector": "ft-ga", "sampler": "none", "threshold_rule": "accuracy", "trees": 500},
    budgets={"paper": {"outer_folds": 10}},
)
