"""A forest, XGBoost and CatBoost on resampled folds, under a logistic regression.

Each member trains on folds that SMOTEENN has resampled. Unlike the paper's, the stacker takes
log-odds and is fitted on rows that were not resampled, which restores the true bad rate. We had the
paper's text without its tables, so the members' settings are ours. `sampler = "smote"` and
`stacker = "catboost"` are the paper's variants.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from scoretrail.pipeline.automl.recipes.recipe import Recipe
from scoretrail.pipeline.learners.learner import Learner

if TYPE_CHECKING:
    from scoretrail.pipeline.automl.configuration import LockedConfiguration
    from scoretrail.pipeline.automl.search_context import SearchContext


def design(context: SearchContext) -> LockedConfiguration:
    settings = context.settings
    size = {"trees": settings.trees}
    boosting = size | {"learning_rate": min(0.3, 15 / settings.trees)}
    learners = {
        "Random forest": Learner("random_forest", size, "imputed", settings.sampler),
        "XGBoost": Learner("xgboost", boosting | {"max_depth": 4}, "imputed", settings.sampler),
        "CatBoost": Learner("catboost", boosting | {"depth": 5}, "imputed", settings.sampler),
    }
    context.expect(context.selection_work + context.work_of(*learners.values()))
    # The held-out folds are never resampled, so the stacker also restores the true bad rate.
    return context.selector.lock(context.select().candidates(learners), settings.stacker)


RECIPE = Recipe(
    "a stack of a random forest, XGBoost and CatBoost, trained on resampled folds",
    design,
    settings={"sampler": "smoteenn", "stacker": "logistic", "trees": 200},
    budgets={"quick": {"trees": 100}, "paper": {"trees": 300, "inner_folds": 5}},
)
