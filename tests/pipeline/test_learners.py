import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from scoretrail.pipeline.automl.stacking import Stacking, best_threshold
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners import leaves
from scoretrail.pipeline.learners.ensembles import TrainingData
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.scorecard import fit_scorecard
from scoretrail.pipeline.learners.training import balance, train

TREES = ["random_forest", "extra_trees", "lightgbm", "catboost", "xgboost", "hist_boosting"]


def table(values, margin, seed=0, sizes=None):
    bad = (np.random.default_rng(seed).random(len(values)) < expit(margin)).astype(int)
    names = tuple(map(str, range(values.shape[1])))
    return Table(
        names, sizes or (0,) * len(names), values.astype(np.float32), bad, np.arange(len(bad))
    )


def awkward(seed):
    """Gaps that matter, ties at zero and a category."""
    rng = np.random.default_rng(seed)
    values = np.column_stack(
        [rng.normal(size=(600, 2)), rng.integers(-1, 2, 600), rng.integers(0, 5, 600)]
    )
    gaps = rng.random(600) < 0.2
    margin = values[:, 0] + values[:, 2] + (values[:, 3] == 3) + 2 * gaps - 1
    values[gaps, 1] = np.nan
    return table(values, margin, seed + 1, (0, 0, 0, 5))


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in a run. OpenMP's threads crawl on a busy machine."""
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("method", TREES)
def test_exported_trees_score_as_their_library_does(method, monkeypatch):
    monkeypatch.setattr(leaves, "MIN_ROWS", 0)  # Mending has its own tests.
    trained, new = train(Learner(method, {"trees": 15}), awkward(0), 0), awkward(5)
    new.values[:20, 0] = np.nan  # never missing in training
    assert np.ptp(trained.margin(new)) > 0.5
    assert trained.export().margin(new.values) == pytest.approx(trained.margin(new), abs=1e-5)


@pytest.mark.parametrize("method", [*TREES, "splines", "logistic", "scorecard"])
@pytest.mark.parametrize("value", [1.0, np.nan])
def test_a_fold_with_nothing_to_learn_gives_the_bad_rate(method, value):
    rows = table(np.full((200, 2), value), -1.0)
    trained = train(Learner(method, {"trees": 5} if method in TREES else {}), rows, 0)
    margin = trained.export().margin(rows.keep(trained.features).values)
    assert expit(margin) == pytest.approx(rows.bad.mean(), abs=0.01)


def test_splines_follow_a_bend_and_let_noise_fade():
    values = np.random.default_rng(1).normal(size=(6000, 6))
    truth = 1.5 * np.abs(values[:, 0]) - 2
    rows = table(values, truth)
    trained = train(Learner("splines"), rows, 0)
    assert np.abs(trained.margin(rows) - truth).mean() < 0.15
    assert max(np.ptp(term.effects) for term in trained.export().terms[1:]) < 0.4


def test_the_scorecard_takes_many_levels_only_if_they_say_more_than_chance_would():
    def is_kept(seed, spread):
        chance = np.random.default_rng(seed)
        score, bank = chance.normal(size=4000), chance.integers(2, 42, 4000)
        risk = score - 1.5 + chance.normal(0, spread, 42)[bank]
        bad = (chance.random(4000) < 1 / (1 + np.exp(-risk))).astype(int)
        values = np.column_stack([score, bank]).astype(np.float32)
        return (
            "bank"
            in fit_scorecard(Table(("score", "bank"), (0, 42), values, bad, np.arange(4000)))[0]
        )

    assert sum(is_kept(seed, 0) for seed in range(10)) <= 2
    assert all(is_kept(seed, 0.5) for seed in range(3))


def test_the_scorecard_keeps_a_bin_without_defaults():
    secured = (np.arange(1000) < 300) * 1.0
    rows = table(secured[:, None], -1.5 - 50 * secured)
    margins = train(Learner("scorecard"), rows, 0).margin(rows)
    assert margins[-1] - margins[0] > 2


def test_the_logistic_yardstick_agrees_with_scikit_learn():
    values = np.random.default_rng(1).uniform(-2, 2, size=(8000, 3))
    rows = table(values, values @ [1, -0.7, 0.4] - 1)
    theirs = LogisticRegression().fit(values, rows.bad).decision_function(values)
    assert train(Learner("logistic"), rows, 0).margin(rows) == pytest.approx(theirs, abs=0.06)


@pytest.mark.parametrize("sampler", ["weights", "undersample", "smote", "smoteenn"])
def test_samplers_lift_the_rare_class(sampler):
    values = np.random.default_rng(1).normal(50, 5, size=(1000, 3))
    rows = table(values, (values[:, 0] - 62) / 5)
    data = balance(TrainingData(rows.values, rows.bad, None, 0), sampler)
    assert rows.bad.mean() < 0.2
    assert np.average(data.bad, weights=data.weights) == pytest.approx(0.5, abs=0.12)
    assert np.isin(data.matrix[data.bad == 0], rows.values).all()


@pytest.mark.parametrize("stacker", ["blend", "logistic", "catboost", "lightgbm"])
def test_stackers_undo_inflated_odds_and_ignore_a_useless_member(stacker):
    truth, useless = np.random.default_rng(1).normal(-1.5, 1, size=(2, 8000))
    rows = table(np.column_stack([2 * truth + 3, useless]), truth)
    stack = Stacking(stacker).fit(rows, 0)
    assert np.abs(stack.pd(rows.values) - expit(truth)).mean() < 0.02


@pytest.mark.parametrize(("rule", "expected"), [("f1", 0.2), ("accuracy", 0.9), ("ks", 0.2)])
def test_thresholds(rule, expected):
    pds = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.2, 0.15, 0.1, 0.05, 0.04, 0.03])
    assert best_threshold(pds, np.array([1, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0]), rule) == expected
