"""What holds for every tree that is shipped: its constraints, and no leaf of one or two rows."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import expit

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.automl.plan import make_plan
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners import leaves
from scoretrail.pipeline.learners.constraints import broken_feature
from scoretrail.pipeline.learners.ensembles import TrainingData, fit_ensemble
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.own import own_learner
from scoretrail.pipeline.learners.training import train
from scoretrail.pipeline.scoring.symmetric import levels_of

GREEDY = {
    "catboost": Learner("catboost", {"trees": 12, "depth": 6}),
    "deep catboost": Learner("catboost", {"trees": 3, "depth": 10}),
    "xgboost": Learner("xgboost", {"trees": 12, "min_child_weight": 0, "reg_lambda": 0}),
    "lightgbm": Learner(
        "lightgbm",
        {"trees": 40, "learning_rate": 0.7, "min_child_samples": 3, "min_child_weight": 0},
    ),
    "forest on made-up rows": Learner("random_forest", {"trees": 8}, "imputed", "smote"),
}


def loans(directions):
    """Two quantities, a third with gaps, and a category of many levels."""
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=(400, 3)), rng.integers(2, 22, 400)])
    bad = (rng.random(400) < expit(values[:, 0] - values[:, 1] - 1.5)).astype(int)
    values[rng.random(400) < 0.2, 2] = np.nan
    names, sizes = ("debt", "income", "noise", "bank"), (0, 0, 0, 22)
    return Table(names, sizes, values.astype(np.float32), bad, np.arange(400), directions)


def value_of(tree, row):
    node = 0 if tree.feature else -1
    while node >= 0:
        value = float(row[tree.feature[node]])
        is_left = tree.missing_left[node] if np.isnan(value) else value <= tree.threshold[node]
        node = tree.left[node] if is_left else tree.right[node]
    return tree.leaves[~node]


def fewest_rows(scorer, table):
    """That share the value of any leaf."""
    matrix, counts = scorer.encoding.apply(table.values), []
    for tree in scorer.trees:
        reached = [value_of(tree, row) for row in matrix]
        counts += map(reached.count, set(tree.leaves))
    return min(counts)


@pytest.mark.parametrize("directions", [{}, {"debt": 1, "income": -1, "bank": 1}])
@pytest.mark.parametrize("name", GREEDY)
def test_no_value_rests_on_one_or_two_rows(name, directions, monkeypatch):
    table = loans(directions)
    trained = train(GREEDY[name], table, 0)
    shipped = trained.export()
    monkeypatch.setattr(leaves, "MIN_ROWS", 0)
    assert fewest_rows(trained.export(), table) < 3 <= fewest_rows(shipped, table)
    margins = shipped.margin(table.values)
    assert np.corrcoef(margins, trained.margin(table))[0, 1] > 0.8
    if directions:
        for place, step in ((0, 0.3), (1, -0.3)):
            worse = table.values.copy()
            worse[:, place] += step
            assert (shipped.margin(worse) >= margins - 1e-12).all()
    if name == "catboost":
        assert all(map(levels_of, shipped.trees))


@pytest.mark.parametrize("method", ["lightgbm", "xgboost"])
def test_a_leaf_needs_three_rows_of_its_trees_own_sample(method):
    params = {"trees": 1, "learning_rate": 1, "subsample": 0.4, "reg_lambda": 0}
    params |= {"min_child_weight": 1e-3}
    if method == "lightgbm":
        params |= {"min_child_samples": 1, "num_leaves": 100, "boost_from_average": False}
    table = loans({}).keep(["debt", "income"])
    grown = fit_ensemble(method, TrainingData(table.values, table.bad, None, 0), params)
    [tree], [drawn] = grown.export(), grown.drawn()
    [shipped] = train(Learner(method, params), table, 0).export().trees
    # With a value of its own for each leaf, the rows that reach it can be counted.
    numbered = tree.model_copy(update={"leaves": list(range(len(drawn)))})
    reached = np.bincount([value_of(numbered, row) for row in table.values])
    assert (drawn <= reached).all()
    assert drawn.sum() == pytest.approx(160, abs=25)
    assert ((drawn < 3) & (reached >= 3)).any()
    assert len(shipped.leaves) <= (drawn >= 3).sum() + drawn[drawn < 3].sum() // 3


def test_a_tree_without_small_leaves_is_shipped_as_it_was_grown():
    table = loans({"debt": 1}).keep(["debt", "income", "noise"])
    trained = train(Learner("lightgbm", {"trees": 20}), table, 0)
    assert np.array_equal(trained.export().margin(table.values), trained.margin(table))


def test_trees_that_break_a_constraint_are_refused():
    smoothed = Learner("lightgbm", {"trees": 60, "path_smooth": 50, "min_child_samples": 5})
    table = loans({"debt": 1, "income": -1})
    with pytest.raises(BadInput, match=r"monotone: in its tree \d+, the PD \w+ as '(debt|income)'"):
        train(smoothed, table, 0).export()
    assert train(smoothed, replace(table, directions={}), 0).export().trees


def test_path_smooth_is_refused_before_training():
    with pytest.raises(BadInput, match="path_smooth breaks"):
        make_plan("own", "quick", 0, {"params": {"path_smooth": 1.0}})
    assert own_learner("lightgbm", {"path_smooth": 1.0}, monotone=False).params["path_smooth"] == 1


def test_the_check_agrees_with_trying_every_input():
    rng, grid, verdicts = np.random.default_rng(0), [0, 1, 2], []
    for _ in range(400):
        tree = Tree(
            feature=rng.integers(0, 2, 5).tolist(),
            threshold=rng.choice([0.5, 1.5], 5).tolist(),
            missing_left=(rng.random(5) < 0.5).tolist(),
            left=[1, 3, -1, -3, -5],
            right=[2, -2, 4, -4, -6],
            leaves=rng.integers(0, 3, 6).astype(float).tolist(),
        )
        sign = int(rng.choice([-1, 1]))
        is_kept = all(
            sign * (value_of(tree, (x + 1, other)) - value_of(tree, (x, other))) >= 0
            for x, other in product(grid[:-1], [*grid, np.nan])
        )
        assert broken_feature(tree, [sign, 0]) == (None if is_kept else 0)
        verdicts.append(is_kept)
    assert 50 < sum(verdicts) < 350
