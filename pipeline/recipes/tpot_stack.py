"""A TPOT search for each family of learner, stacked, with every choice made on a discovery part."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from scoretrail.pipeline.learners.learner import FAMILIES, Learner
from scoretrail.pipeline.recipes.recipe import Recipe

if TYPE_CHECKING:
    from scoretrail.pipeline.blueprint import Blueprint
    from scoretrail.pipeline.workbench import Workbench

VALIDATION_SHARE, SEARCH_FOLDS = 0.2, 3
BOOSTING = {"trees": 200, "learning_rate": 0.04}
# What each family's search has to beat.
REFERENCES = {
    "random_forest": Learner("random_forest", {"trees": 200, "max_depth": 12}),
    "catboost": Learner("catboost", BOOSTING | {"depth": 5}),
    "lightgbm": Learner("lightgbm", BOOSTING | {"num_leaves": 15}),
    "hist_boosting": Learner("hist_boosting", BOOSTING, sampler="weights"),
}
XGBOOST = Learner("xgboost", BOOSTING | {"max_depth": 4}, "ordinal")


def design(bench: Workbench) -> Blueprint:
    settings, referee = bench.settings, bench.referee
    bench = bench.select()
    search, validation = bench.divide(VALIDATION_SHARE, SEARCH_FOLDS)
    winners = {}
    for family in dict.fromkeys(settings.tpot_families):
        name = FAMILIES[family]
        reference = replace(REFERENCES[family], encoding="ordinal", k_best=25)
        if settings.sampler != "none":
            reference = replace(reference, sampler=settings.sampler)
        pair = {
            "reference pipeline": reference,
            "searched pipeline": search.evolve(name, reference),
        }
        winners[name] = referee.better(name, validation.candidates(pair)).learner
    members = bench.candidates(winners)
    stacking = referee.best_stacking(members, ["catboost", "lightgbm"])
    return referee.lock(
        members, stacking, bench.candidates({"XGBoost": XGBOOST}), settings.stack_folds
    )


RECIPE = Recipe(
    "a stack of the best pipeline of each family of learner, as searched by TPOT",
    design,
    settings={
        "discovery": 0.1,
        "nested_rows": 10_000_000,
        "inner_folds": 5,
        "stack_folds": 3,
        "search_trees": 50,
        "tpot_families": list(REFERENCES),
        "tpot_population": 6,
        "tpot_generations": 2,
    },
    budgets={
        "quick": {"outer_folds": 3, "inner_folds": 3, "search_trees": 30, "tpot_population": 3},
        "paper": {
            "outer_folds": 10,
            "search_trees": 200,
            "tpot_population": 10,
            "tpot_generations": 4,
        },
    },
)
