"""The default: strong fixed members, joined by whichever searches earn their place."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scoretrail.pipeline.learners.learner import FAMILIES, Learner
from scoretrail.pipeline.recipes.recipe import Recipe

if TYPE_CHECKING:
    from scoretrail.pipeline.blueprint import Blueprint
    from scoretrail.pipeline.workbench import Workbench

SMALL = 3000


def _fixed(bench: Workbench) -> dict[str, Learner]:
    """Trees whose errors differ, with sizes that follow the number of rows."""
    small, trees, sampler = len(bench.table) < SMALL, bench.settings.trees, bench.settings.sampler
    catboost = {"trees": 4 * trees, "learning_rate": 0.07, "depth": 6, "l2_leaf_reg": 10}
    if small:
        catboost = {"trees": trees, "learning_rate": min(0.3, 12 / trees), "depth": 4}
    lightgbm = {"trees": 5 * trees, "learning_rate": min(0.3, 7 / trees), "lambda_l2": 10}
    lightgbm |= {"num_leaves": 6 if small else 16, "min_data_in_leaf": 10 if small else 50}
    lightgbm |= {"feature_fraction": 0.4, "bagging_fraction": 0.8}
    forest = {"trees": trees // 2, "max_features": 0.35}
    return {
        "LightGBM": Learner("lightgbm", lightgbm, sampler=sampler, early_stopping=True),
        "CatBoost": Learner("catboost", catboost, sampler=sampler, early_stopping=not small),
        "Extra trees": Learner("extra_trees", forest, "imputed", sampler),
    }


def design(bench: Workbench) -> Blueprint:
    settings, referee = bench.settings, bench.referee
    fixed = _fixed(bench)
    probe = {"LightGBM": fixed.pop("LightGBM")}
    members = bench.candidates(probe | {"Spline regression": Learner("splines")})

    narrow = bench.select()
    if len(narrow.features) < len(bench.features):
        trimmed = narrow.candidates(probe)
        if referee.helps("Selection for the fixed trees", members[:1], trimmed):
            bench, members = narrow, trimmed + members[1:]
    members += bench.candidates(fixed)

    size = {"trees": settings.trees // 2}
    forest = narrow.tune(Learner("random_forest", size, "imputed", settings.sampler))
    searched = narrow.candidates({"Bayesian-tuned forest": forest})
    for family in dict.fromkeys(settings.tpot_families):
        winner = bench.evolve(FAMILIES[family], Learner(family, size, sampler=settings.sampler))
        searched += bench.candidates({f"TPOT's {FAMILIES[family]}": winner})
    for candidate in searched:
        if referee.helps(candidate.name, members, [*members, candidate]):
            members.append(candidate)
    return referee.lock(members, settings.stacker, [c for c in searched if c not in members])


RECIPE = Recipe(
    "a calibrated blend of boosted trees, extra trees, a spline regression and those searched "
    "pipelines that improve it",
    design,
    settings={
        "derive": True,
        "selector": "boruta",
        "stacker": "blend",
        "trees": 300,
        "search_trees": 30,
        "forest_trials": 6,
        "tpot_families": ["lightgbm", "catboost"],
        "tpot_population": 3,
        "tpot_generations": 2,
    },
    budgets={
        "quick": {
            "trees": 200,
            "search_trees": 15,
            "forest_trials": 3,
            "tpot_families": ["lightgbm"],
            "tpot_population": 2,
        },
        "paper": {
            "trees": 500,
            "nested_rows": 0,
            "inner_folds": 10,
            "search_trees": 100,
            "forest_trials": 100,
            "tpot_families": list(FAMILIES),
            "tpot_population": 10,
            "tpot_generations": 4,
        },
    },
)
