"""The default: strong fixed members, joined by whichever searches earn their place."""

from __future__ import annotations

from bisect import bisect
from typing import TYPE_CHECKING

from scoretrail.pipeline.automl.recipes.recipe import Recipe
from scoretrail.pipeline.learners.learner import FAMILIES, Learner

if TYPE_CHECKING:
    from scoretrail.pipeline.automl.configuration import LockedConfiguration
    from scoretrail.pipeline.automl.search_context import SearchContext


def _boosters(context: SearchContext) -> tuple[Learner, Learner]:
    """LightGBM and CatBoost. Their trees deepen with the rows, and the folds say when to stop."""
    trees, sampler = context.settings.trees, context.settings.sampler
    size = bisect((3000, 15_000, 60_000), len(context.table))
    lightgbm = {
        "trees": 5 * trees,
        "learning_rate": min(0.3, 7 / trees),
        "num_leaves": (6, 12, 16, 31)[size],
        "min_data_in_leaf": (10, 30, 50, 100)[size],
        "feature_fraction": 0.4,
        "bagging_fraction": 0.8,
        "lambda_l2": 10,
    }
    catboost = {
        "trees": 5 * trees,
        "learning_rate": min(0.3, 12 / trees),
        "depth": (4, 5, 6, 6)[size],
        "l2_leaf_reg": (5, 10, 20, 20)[size],
        "rsm": 0.4,
        "random_strength": 2,
    }
    return (
        Learner("lightgbm", lightgbm, sampler=sampler, early_stopping=True),
        Learner("catboost", catboost, sampler=sampler, early_stopping=True),
    )


def design(context: SearchContext) -> LockedConfiguration:
    settings, selector = context.settings, context.selector
    lightgbm, catboost = _boosters(context)
    members = context.candidates({"LightGBM": lightgbm, "Spline regression": Learner("splines")})

    narrow = context.select()
    if len(narrow.features) < len(context.features):
        trimmed = narrow.candidates({"LightGBM": lightgbm})
        if selector.helps("Selection for all the trees", members[:1], trimmed):
            context, members = narrow, trimmed + members[1:]

    size = {"trees": max(10, settings.trees // 2)}
    extra = Learner("extra_trees", size | {"max_features": 0.35}, "imputed", settings.sampler)
    *fixed, untuned = context.candidates({"CatBoost": catboost, "Extra trees": extra})
    members += fixed

    forest = narrow.tune(Learner("random_forest", size, "imputed", settings.sampler))
    candidates = [untuned, *narrow.candidates({"Bayesian-tuned forest": forest})]
    for family in dict.fromkeys(settings.tpot_families):
        winner = context.evolve(FAMILIES[family], Learner(family, size, sampler=settings.sampler))
        candidates += context.candidates({f"TPOT's {FAMILIES[family]}": winner})
    for each in candidates:
        if selector.helps(each.name, members, [*members, each], searched=each is not untuned):
            members.append(each)
    return selector.lock(members, settings.stacker, [c for c in candidates if c not in members])


RECIPE = Recipe(
    "a calibrated blend of boosted trees, a spline regression and whichever forests and "
    "searched pipelines improve it",
    design,
    settings={
        "derive": True,
        "sampler": "none",
        "selector": "boruta",
        "boruta_iterations": 12,
        "stacker": "blend",
        "trees": 300,
        "search_trees": 25,
        "forest_trials": 6,
        "tpot_families": ["lightgbm", "catboost"],
        "tpot_population": 3,
        "tpot_generations": 2,
    },
    budgets={
        "quick": {
            "boruta_iterations": 10,
            "trees": 200,
            "search_trees": 15,
            "forest_trials": 3,
            "tpot_families": ["lightgbm"],
            "tpot_population": 2,
        },
        "paper": {
            "boruta_iterations": 100,
            "trees": 500,
            "nested_below": 0,
            "inner_folds": 5,
            "search_trees": 100,
            "forest_trials": 100,
            "tpot_families": list(FAMILIES),
            "tpot_population": 10,
            "tpot_generations": 4,
        },
    },
)
