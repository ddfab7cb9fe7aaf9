"""A TPOT search for each family of learner, stacked, with every choice made on a discovery part.

It follows Muslim et al., "TPOT AutoML-Guided Optimization of a Heterogeneous Stacking Ensemble for
P2P Lending Default Prediction". The rows outside the discovery part test the configuration by
cross-validation, or out of time if the loans are dated. Unlike the paper's, the discovery part
grows up to 40% until it holds 2,000 rows and 200 defaults, and the meta-learner is unweighted and
monotone in its members' log-odds. We had the paper's text without its tables, so the search ranges
and most reference pipelines are ours.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from scoretrail.pipeline.automl.recipes.recipe import Recipe
from scoretrail.pipeline.learners.learner import FAMILIES, Learner

if TYPE_CHECKING:
    from scoretrail.pipeline.automl.configuration import LockedConfiguration
    from scoretrail.pipeline.automl.search_context import SearchContext

VALIDATION_SHARE, SEARCH_FOLDS = 0.2, 3


def _references(trees: int) -> dict[str, Learner]:
    """What each family's search has to beat, and XGBoost as a challenger."""
    boosting = {"trees": trees, "learning_rate": min(0.3, 8 / trees)}
    return {
        "random_forest": Learner("random_forest", {"trees": trees, "max_depth": 12}, "ordinal"),
        "catboost": Learner("catboost", boosting | {"depth": 5}, "ordinal"),
        "lightgbm": Learner("lightgbm", boosting | {"num_leaves": 15}, "ordinal"),
        "hist_boosting": Learner("hist_boosting", boosting, "ordinal", "weights"),
        "xgboost": Learner("xgboost", boosting | {"max_depth": 4}, "ordinal"),
    }


def design(context: SearchContext) -> LockedConfiguration:
    settings, selector = context.settings, context.selector
    references, winners = _references(settings.trees), {}
    learners = [references[family] for family in settings.tpot_families]
    search_work = sum(map(context.search_work, learners)) * SEARCH_FOLDS / len(context.splits)
    context.expect(context.selection_work + search_work + 2 * context.work_of(*learners))
    context = context.select()
    search, validation = context.divide(VALIDATION_SHARE, SEARCH_FOLDS)
    for family in dict.fromkeys(settings.tpot_families):
        name = FAMILIES[family]
        reference = replace(references[family], k_best=25)
        if settings.sampler != "none":
            reference = replace(reference, sampler=settings.sampler)
        pair = {
            "reference pipeline": reference,
            "searched pipeline": search.evolve(name, reference),
        }
        winners[name] = selector.better(name, validation.candidates(pair)).learner
    members = context.candidates(winners)
    stacking = selector.best_stacking(members, ["catboost", "lightgbm"])
    return selector.lock(
        members,
        stacking,
        context.candidates({"XGBoost": references["xgboost"]}),
        settings.stack_folds,
    )


RECIPE = Recipe(
    "a stack of the best pipeline of each family of learner, as searched by TPOT",
    design,
    settings={
        "discovery": 0.1,
        "sampler": "none",
        "nested_below": 10_000_000,
        "inner_folds": 5,
        "stack_folds": 3,
        "trees": 200,
        "search_trees": 50,
        "tpot_families": list(FAMILIES),
        "tpot_population": 6,
        "tpot_generations": 2,
    },
    budgets={
        "quick": {
            "trees": 80,
            "outer_folds": 3,
            "inner_folds": 3,
            "search_trees": 30,
            "tpot_population": 3,
        },
        "paper": {
            "outer_folds": 10,
            "search_trees": 200,
            "tpot_population": 10,
            "tpot_generations": 4,
        },
    },
)
