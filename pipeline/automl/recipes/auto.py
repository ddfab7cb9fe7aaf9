"""The default: a blend of bagged boosters and a logistic regression on broken lines.

LightGBM is fitted to each of five folds, from settings that suit the number of rows, and the mean
of those fits is the member. CatBoost joins it in the same way, unless the book is so large or wide
that it would take most of the run. With `monotone = false`, so do extra trees. The blend has
non-negative weights on the members' log-odds. They are pulled toward equal, and fitting them is
also the calibration.

The searches run only if LightGBM clearly beats the regression out of fold. Otherwise the risk is
close to additive, and the trees' settings hardly matter. Bayesian optimisation then tunes LightGBM
and a forest, and TPOT tunes CatBoost. Each search starts from good settings, which its winner has
to beat. Boruta's selection is used if it lowers the out-of-fold log loss by a standard error. On
a large book, and in a nested test, which makes every choice six times, the only search is among
three settings of LightGBM. `extras = "always"` runs everything on any book.
"""

from __future__ import annotations

from bisect import bisect
from dataclasses import replace
from typing import TYPE_CHECKING

from scoretrail.pipeline.automl.recipes.recipe import Recipe
from scoretrail.pipeline.core.settings import INFERENCE
from scoretrail.pipeline.learners.learner import FAMILIES, Learner

if TYPE_CHECKING:
    from scoretrail.pipeline.automl.candidates import Candidate
    from scoretrail.pipeline.automl.configuration import LockedConfiguration
    from scoretrail.pipeline.automl.search_context import SearchContext

LIGHTGBM, CATBOOST, FOREST, SPLINES = "LightGBM", "CatBoost", "Forest", "Spline regression"
MONOTONE_FOREST_ROWS = 5000
"""Constraints cost a forest so much that on more rows than this a blend gives it no weight."""
CATBOOST_CELLS, SEARCHED_CELLS = 2_000_000, 1_000_000
"""The largest runs that can afford monotone CatBoost, and every search, within three minutes."""
UNCONSTRAINED_SPEED = 4
"""How many times as fast CatBoost is on a wide table when it has no constraints to keep."""


def _starting_points(context: SearchContext) -> dict[str, Learner]:
    """Where each family's search starts. Trees deepen with the rows, and folds say when to stop."""
    settings, share = context.settings, context.table.share_worth_fitting
    trees, few = settings.trees, max(10, settings.trees // 3)
    size = bisect((3000, 15_000, 60_000), len(context.table))
    lightgbm = {
        "trees": 2 * trees,
        "learning_rate": min(0.3, (18, 18, 18, 27)[size] / trees),
        "num_leaves": (6, 12, 16, 31)[size],
        "min_data_in_leaf": (15, 30, 50, 100)[size],
        "feature_fraction": 0.4,
        "bagging_fraction": 0.8,
        "lambda_l2": 10.0,
    }
    shallow = {"num_leaves": 3}
    deep = {"num_leaves": 48, "min_data_in_leaf": 5, "feature_fraction": 0.6, "lambda_l2": 2.0}
    catboost = {
        "trees": 3 * trees // 2,
        "learning_rate": min(0.3, 36 / trees),
        "depth": (4, 5, 6, 6)[size],
        "l2_leaf_reg": (5.0, 10.0, 20.0, 20.0)[size],
        "rsm": 0.4,
        "random_strength": 2.0,
        "border_count": 32 if settings.monotone else 63,
    }
    forest = {"trees": few, "max_depth": 16, "min_samples_leaf": 3, "max_features": 0.3}
    fitted = Learner("splines", sampler=settings.sampler, share=share, starts=({},))
    booster = replace(fitted, early_stopping=True, bagged=True)
    # Random thresholds differ most from boosted trees, but do badly under constraints.
    random_forest = replace(fitted, method="random_forest", params=forest, encoding="imputed")
    return {
        "lightgbm": replace(
            booster, method="lightgbm", params=lightgbm, starts=({}, shallow, deep)
        ),
        "catboost": replace(booster, method="catboost", params=catboost),
        "hist_boosting": replace(fitted, method="hist_boosting", params={"trees": few}, starts=()),
        "random_forest": random_forest,
        "forest": random_forest
        if settings.monotone
        else replace(random_forest, method="extra_trees"),
        "splines": Learner("splines", share=share),
    }


def _others(context: SearchContext, start: dict[str, Learner]) -> dict[str, Learner]:
    """The members that join LightGBM and the regression, whether or not anything is searched."""
    settings, run, found = context.settings, context.run, {}
    if settings.extras == "never":
        return {}
    limit = CATBOOST_CELLS * (1 if settings.monotone else UNCONSTRAINED_SPEED)
    if settings.extras == "always" or run.cells <= limit:
        found[CATBOOST] = start["catboost"]
    if not settings.monotone:
        found[FOREST] = start["forest"]
    return found


def _improved(context: SearchContext, first: Candidate, winner: Learner) -> Candidate:
    """A search's trials are brief, so its winner must also beat the start in full."""
    if winner == first.learner:
        return first
    [searched] = context.candidates({"searched settings": winner})
    both = [replace(first, name="starting settings"), searched]
    return replace(context.selector.better(first.name, both), name=first.name)


def _tuned(context: SearchContext, first: Candidate, trials: int) -> Candidate:
    winner = context.tune(first.learner, trials, f"Bayesian optimisation: {first.name}")
    return _improved(context, first, winner)


def _searched(
    context: SearchContext, booster: Candidate, others: dict[str, Learner]
) -> list[Candidate]:
    """The tree members, after Bayesian optimisation, Boruta and TPOT."""
    settings, start = context.settings, _starting_points(context)
    booster = _tuned(context, booster, settings.booster_trials)
    narrow = context.select()
    if len(narrow.features) < len(context.features):
        [trimmed] = narrow.candidates({LIGHTGBM: booster.learner})
        if context.selector.helps("Selection for all the trees", [booster], [trimmed]):
            context, booster = narrow, trimmed

    members, left = [booster], dict(others)
    for family in dict.fromkeys(settings.tpot_families):
        name = CATBOOST if family == "catboost" else f"TPOT's {FAMILIES[family]}"
        left.pop(name, None)
        [first] = context.candidates({name: start[family]})
        members.append(_improved(context, first, context.evolve(FAMILIES[family], first.learner)))
    if left.pop(FOREST, None) or len(context.table) <= MONOTONE_FOREST_ROWS:
        [first] = context.candidates({FOREST: start["forest"]})
        members.append(_tuned(context, first, settings.forest_trials))
    return members + context.candidates(left)


def design(context: SearchContext) -> LockedConfiguration:
    from scoretrail.pipeline.automl.free_columns import with_free_columns

    settings, selector, start = context.settings, context.selector, _starting_points(context)
    others, always = _others(context, start), settings.extras == "always"
    is_small = context.run.choices == 1 and context.run.cells <= SEARCHED_CELLS
    searches_all = always or (settings.extras != "never" and is_small)
    search_work = _search_work(context, start, others) if searches_all else 0
    members_work = context.work_of(*others.values())
    first_work = context.work_of(start["lightgbm"], start["lightgbm"], start["splines"])

    context.expect(first_work + members_work + search_work)
    context, booster = with_free_columns(context, LIGHTGBM, start["lightgbm"])
    [splines] = context.candidates({SPLINES: start["splines"]})
    is_searched = always or (settings.extras != "never" and selector.trees_lead(booster, splines))

    context.expect(members_work + (search_work if is_searched else 0))
    if is_searched and searches_all:
        trees = _searched(context, booster, others)
    else:
        if is_searched:
            booster = _tuned(context, booster, len(booster.learner.starts))
        trees = [booster, *context.candidates(others)]
    return selector.lock([*trees, splines], settings.stacker)


def _search_work(
    context: SearchContext, start: dict[str, Learner], others: dict[str, Learner]
) -> float:
    settings, lightgbm = context.settings, start["lightgbm"]
    work = context.selection_work + context.work_of(lightgbm, lightgbm)
    work += context.search_work(lightgbm, settings.booster_trials)
    for family in settings.tpot_families:
        work += context.search_work(start[family]) + context.work_of(start[family])
    if FOREST in others or len(context.table) <= MONOTONE_FOREST_ROWS:
        forest = start["forest"]
        work += context.search_work(forest, settings.forest_trials) + context.work_of(forest)
    return work


RECIPE = Recipe(
    "a calibrated blend, chosen from bagged tree ensembles and a spline regression",
    design,
    settings={
        **INFERENCE,
        "derive": True,
        "monotone": True,
        "allow_free": True,
        "directions": {},
        "extras": "where-useful",
        "inner_folds": 5,
        "sampler": "none",
        "selector": "boruta",
        "boruta_iterations": 10,
        "stacker": "blend",
        "trees": 300,
        "search_rows": 10_000,
        "search_trees": 25,
        "booster_trials": 10,
        "forest_trials": 4,
        "tpot_families": ["catboost"],
        "tpot_population": 3,
        "tpot_generations": 2,
    },
    budgets={
        "quick": {
            "extras": "never",
            "inner_folds": 3,
            "trees": 200,
            "search_rows": 3000,
            "search_trees": 15,
            "booster_trials": 3,
            "forest_trials": 2,
            "tpot_population": 2,
            "tpot_generations": 1,
        },
        "paper": {
            "extras": "always",
            "boruta_iterations": 100,
            "trees": 500,
            "nested_below": 0,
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
