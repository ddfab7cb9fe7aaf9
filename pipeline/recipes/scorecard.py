"""The weight-of-evidence scorecard that validators expect beside every model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.recipes.recipe import Recipe

if TYPE_CHECKING:
    from scoretrail.pipeline.blueprint import Blueprint
    from scoretrail.pipeline.workbench import Workbench


def design(bench: Workbench) -> Blueprint:
    bins = bench.settings.model_dump(include={"max_bins", "min_bin_share"})
    return bench.referee.lock(bench.select().candidates({"Scorecard": Learner("scorecard", bins)}))


RECIPE = Recipe(
    "a scorecard of monotone weight-of-evidence bins under a logistic regression",
    design,
    settings={"max_bins": 8, "min_bin_share": 0.05},
    budgets={"paper": {"outer_folds": 10, "inner_folds": 5}},
)
