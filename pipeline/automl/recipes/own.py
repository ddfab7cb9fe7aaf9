"""The user's own learner, with their parameters and no search."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scoretrail.pipeline.automl.recipes.recipe import Recipe
from scoretrail.pipeline.core.settings import INFERENCE
from scoretrail.pipeline.learners.own import TITLES, own_learner

if TYPE_CHECKING:
    from scoretrail.pipeline.automl.configuration import LockedConfiguration
    from scoretrail.pipeline.automl.search_context import SearchContext


def design(context: SearchContext) -> LockedConfiguration:
    name, params = context.settings.learner, context.settings.params
    learner = own_learner(name, params, monotone=context.settings.monotone)
    return context.selector.lock(context.select().candidates({f"Your {TITLES[name]}": learner}))


RECIPE = Recipe(
    "the modeller's own learner and parameters, calibrated",
    design,
    settings={**INFERENCE, "learner": "lightgbm", "params": {}, "monotone": True, "directions": {}},
    budgets={},
    published=False,
)
