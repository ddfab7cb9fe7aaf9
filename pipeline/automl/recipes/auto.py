"""The default: a blend whose tree members get their settings from the searches.

LightGBM is tuned by Bayesian optimisation, and CatBoost by TPOT. Each winner has to beat the
settings that its search started from. A logistic regression on broken lines joins them, and so does
a tuned forest, except in a monotone model of over 5,000 rows. Boruta's selection is used if it
lowers the out-of-fold log loss by a standard error. The blend has non-negative weights on the
members' log-odds. They are pulled toward equal, and fitting them is also the calibration.
"""

from __future__ import annotations

from bisect import bisect
from dataclasses import replace
from typing import TYPE_CHECKING

from scoretrail.pipeline.automl.recipes.recipe import Recipe
from scoretrail.pipeline.core.settings import INFERENCE
from scoretrail.pipeline.learners.learner import FAMILIES, Learner

if TYPE_CHECKING:
    from scoretrail.pipeline.automl.configuration import Candidate, LockedConfiguration
    from scoretrail.pipeline.automl.search_context import SearchContext


MONOTONE_FOREST_ROWS = 5000
"""Constraints cost a forest so much that on more rows than this a blend gives it no weight."""


def _starting_points(context: SearchContext) -> dict[str, Learner]:
    """Where each family's search starts. Trees deepen with the rows, and folds say when to stop."""
    settings = context.settings
    trees, sampler, half = settings.trees, settings.sampler, max(10, settings.trees // 2)
    size = bisect((3000, 15_000, 60_000), len(context.table))
    lightgbm = {
        "trees": 8 * trees,
        "learning_rate": min(0.3, 7 / trees),
        "num_leaves": (6, 12, 16, 31)[size],
        "min_data_in_leaf": (10, 30, 50, 100)[size],
        "feature_fraction": 0.4,
        "bagging_fraction": 0.8,
        "lambda_l2": 10.0,
    }
    catboost = {
        "trees": 6 * trees,
        "learning_rate": min(0.3, 12 / trees),
        "depth": (4, 5, 6, 6)[size],
        "l2_leaf_reg": (5.0, 10.0, 20.0, 20.0)[size],
        "rsm": 0.4,
        "random_strength": 2.0,
    }
    forest = {"trees": half, "max_depth": 16, "min_samples_leaf": 3, "max_features": 0.3}
    return {
        "lightgbm": Learner(
            "lightgbm", lightgbm, sampler=sampler, early_stopping=True, starts_search=True
        ),
        "catboost": Learner(
            "catboost", catboost, sampler=sampler, early_stopping=True, starts_search=True
        ),
        "hist_boosting": Learner("hist_boosting", {"trees": half}, sampler=sampler),
        "random_forest": Learner("random_forest", forest, "imputed", sampler, starts_search=True),
        "extra_trees": Learner("extra_trees", forest, "imputed", sampler, starts_search=True),
    }


def _checked(context: SearchContext, name: str, winner: Learner, start: Learner) -> Candidate:
    """A winner that was found on a sample of the rows must also beat its start on all of them."""
    rows = len(context.splits[0][0])
    if rows <= context.settings.search_rows or winner == start or not start.starts_search:
        return context.candidates({name: winner})[0]
    both = context.candidates({"searched settings": winner, "starting settings": start})
    return replace(context.selector.better(name, both), name=name)


def design(context: SearchContext) -> LockedConfiguration:
    settings, selector, start = context.settings, context.selector, _starting_points(context)
    name, stage = "Bayesian-tuned LightGBM", "Bayesian optimisation: "
    tuned = context.tune(start["lightgbm"], settings.booster_trials, stage + "LightGBM")
    members = [_checked(context, name, tuned, start["lightgbm"])]
    splines = context.candidates({"Spline regression": Learner("splines")})

    narrow = context.select()
    if len(narrow.features) < len(context.features):
        trimmed = narrow.candidates({name: tuned})
        if selector.helps("Selection for all the trees", members, trimmed):
            context, members = narrow, trimmed

    for family in dict.fromkeys(settings.tpot_families):
        winner = context.evolve(FAMILIES[family], start[family])
        members.append(_checked(context, f"TPOT's {FAMILIES[family]}", winner, start[family]))
    if "catboost" not in settings.tpot_families:
        members += context.candidates({"CatBoost": start["catboost"]})
    if not settings.monotone or len(context.table) <= MONOTONE_FOREST_ROWS:
        # Random thresholds differ most from boosted trees, but do badly under constraints.
        forest = start["random_forest" if settings.monotone else "extra_trees"]
        tuned = context.tune(forest, settings.forest_trials, stage + "forest")
        members.append(_checked(context, "Bayesian-tuned forest", tuned, forest))
    return selector.lock(members + splines, settings.stacker)


RECIPE = Recipe(
    "a calibrated blend of searched tree ensembles and a spline regression",
    design,
    settings={
        **INFERENCE,
        "derive": True,
        "monotone": True,
        "directions": {},
        "sampler": "none",
        "selector": "boruta",
        "boruta_iterations": 12,
        "stacker": "blend",
        "trees": 300,
        "search_rows": 20_000,
        "search_trees": 25,
        "booster_trials": 12,
        "forest_trials": 4,
        "tpot_families": ["catboost"],
        "tpot_population": 3,
        "tpot_generations": 2,
    },
    budgets={
        "quick": {
            "boruta_iterations": 10,
            "trees": 200,
            "search_rows": 3000,
            "search_trees": 15,
            "booster_trials": 3,
            "forest_trials": 2,
            "tpot_population": 2,
            "tpot_generations": 1,
        },
        "paper": {
            "boruta_iterations": 100,
            "trees": 500,
            "nested_below": 0,
            "inner_folds": 5,
            "search_trees": 100,
            "search_rows": 10_000_000,
            "booster_trials": 100,
            "forest_trials": 100,
            "tpot_families": list(FAMILIES),
            "tpot_population": 10,
            "tpot_generations": 4,
        },
    },
    published=False,
    turns=True,
)
