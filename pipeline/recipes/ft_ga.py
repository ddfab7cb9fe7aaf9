"""FT-GA: boosted trees on the features that a genetic search finds fittest."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.recipes.recipe import Recipe

if TYPE_CHECKING:
    from scoretrail.pipeline.blueprint import Blueprint
    from scoretrail.pipeline.workbench import Workbench


def design(bench: Workbench) -> Blueprint:
    params = {"trees": bench.settings.trees, "learning_rate": 0.03, "num_leaves": 12}
    params |= {"feature_fraction": 0.5, "bagging_fraction": 0.8, "lambda_l2": 5}
    trees = Learner("lightgbm", params, sampler=bench.settings.sampler, early_stopping=True)
    return bench.referee.lock(bench.select().candidates({"Boosted trees": trees}))


RECIPE = Recipe(
    "an ensemble of boosted trees on the features that a genetic search selects",
    design,
    settings={"selector": "ft-ga", "sampler": "none", "threshold_rule": "accuracy", "trees": 500},
    budgets={"paper": {"outer_folds": 10}},
)
