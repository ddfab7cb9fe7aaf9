"""BACS (Yang et al. 2022): clean, balance, derive, select with Boruta, tune a forest.

It follows "BACS: blockchain and AutoML-based technology for efficient credit scoring
classification", with these differences. Classes are balanced by weights, since the paper names no
method. Boruta ranks with LightGBM's random forest, which is faster, and keeps the features that it
leans toward. Trials grow fewer trees than the final forest. A sigmoid turns the votes into PDs. The
test rows lie outside the tuning folds.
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
    forest = Learner("random_forest", {"trees": settings.trees}, "imputed", settings.sampler)
    search_work = context.search_work(forest, settings.forest_trials)
    context.expect(context.selection_work + search_work + context.work_of(forest))
    context = context.select()
    tuned = context.tune(forest, settings.forest_trials)
    return context.selector.lock(context.candidates({"Random forest": tuned}))


RECIPE = Recipe(
    "a random forest, tuned by Bayesian optimisation on the features that Boruta keeps",
    design,
    settings={
        "derive": True,
        "sampler": "weights",
        "selector": "boruta",
        "trees": 300,
        "search_trees": 50,
        "forest_trials": 20,
    },
    budgets={
        "quick": {"trees": 150, "search_trees": 30, "forest_trials": 8},
        "paper": {
            "trees": 500,
            "search_trees": 100,
            "forest_trials": 100,
            "inner_folds": 10,
            "nested_below": 0,
        },
    },
)
