"""One run's own choices: columns, hand-set bins, weights and the modeller's own learner."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from xgboost import XGBClassifier

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.estimator import CreditClassifier
from scoretrail.pipeline.learners.unfitted import settings_of


def book(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "debt": rng.integers(0, 101, rows) / 100,
            "channel": rng.choice(["north", "south", "east", "west"], rows),
            "tenure": rng.choice(["< 1 year", "1 year", "2 years", "3+ years"], rows),
            "noise": rng.normal(size=rows),
            "curve": rng.uniform(-1, 1, rows),
        }
    )
    margins = (
        -3.2 + 2.5 * frame.debt + 0.8 * frame.channel.isin(["north", "east"]) + 1.5 * frame.curve**2
    )
    truth = expit(margins - 0.6 * frame.tenure.isin(["2 years", "3+ years"]))
    return frame, (rng.random(rows) < truth).astype(int), truth


FRAME, BAD, _ = book(3000)


def fitted(recipe="scorecard", frame=FRAME, bad=BAD, **settings):
    return CreditClassifier(recipe, "quick", settings=settings).fit(frame, bad)


def pds(model, column, values):
    return model.predict_pd(FRAME.iloc[[0] * len(values)].assign(**{column: values}))


def test_bins_and_groups_are_honoured_exactly_and_unusual_values_still_gain_nothing():
    bins = {
        "debt": [0.3, 0.7],
        "channel": [["North", "east"], ["*"]],
        "tenure": [["< 1 year", "1 year"], ["2 years", "3+ years"]],
        "curve": [-0.6, 0.6],
    }
    model = fitted(bins=bins, directions={"curve": "free"})
    steps = np.sign(np.diff(pds(model, "debt", [0, 0.29, 0.3, 0.69, 0.7, 1])))
    assert steps.tolist() == [0, 1, 0, 1, 0]
    north, east, south, west, unseen, blank = pds(
        model, "channel", ["north", "east", "south", "west", "x", None]
    )
    assert blank == north == east > south == west == unseen
    new, one, two, three, unknown = pds(
        model, "tenure", ["< 1 year", "1 year", "2 years", "3+ years", None]
    )
    assert unknown == new == one > two == three
    left, middle, right = pds(model, "curve", [-0.9, 0, 0.9])
    assert left > middle < right


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bins": {"debt": [0.7, 0.3]}}, "edges must rise"),
        ({"bins": {"debt": [0.5, 7]}}, "the bin from 7 has 0 loans"),
        ({"bins": {"debt": [0.5]}, "directions": {"debt": "falling"}}, "its risk must be falling"),
        ({"bins": {"curve": [-0.6, 0.6]}}, 'set its direction to "free"'),
        ({"bins": {"channel": [0.5]}}, "give groups of them"),
        ({"bins": {"channel": [["north"], ["south"]]}}, "no group has 'east', 'west'"),
        ({"bins": {"channel": [["nroth"], ["*"]]}}, "Did you mean 'north'"),
        ({"bins": {"channel": [["north"], ["NORTH", "*"]]}}, "listed twice"),
        ({"bins": {"tenure": [["< 1 year", "3+ years"], ["*"]]}}, "must hold neighbours"),
        ({"bins": {"debt": "0.5"}}, "must be edges, such as"),
        ({"bins": {"dept": [0.5]}}, "Did you mean 'debt'"),
        ({"force": ["debt"], "exclude": ["debt"]}, "also excluded"),
        ({"force": ["debt"], "directions": {"debt": "falling"}}, "cannot keep 'debt'"),
        ({"weight": "noise"}, "zero or negative in"),
        ({"weight": "channel"}, "column of numbers"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(settings, cause):
    with pytest.raises(BadInput, match=cause):
        fitted(**settings)


def test_a_column_is_left_out_or_kept_on_request_but_a_protected_one_is_not():
    usual, steered = (
        fitted(),
        fitted(exclude=["channel"], force=["noise"], directions={"noise": "free"}),
    )
    assert ("channel" in usual.model_.inputs, "noise" in usual.model_.inputs) == (True, False)
    assert ("channel" in steered.model_.inputs, "noise" in steered.model_.inputs) == (False, True)
    assert steered.evaluation_.excluded["channel"] == "it is excluded from this run"
    with pytest.raises(BadInput, match="cannot force 'gender' in"):
        fitted(frame=FRAME.assign(gender=FRAME.channel), force=["gender"])


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("scorecard", {}), ("own", {"params": {"num_leaves": 4, "n_estimators": 60}})],
)
def test_a_sampled_book_gives_true_pds_in_each_segment(recipe, settings):
    frame, bad, truth = book(40_000, seed=1)
    share = np.where(bad, 0.5, np.where(frame.channel == "south", 0.03, 0.15))
    kept = np.random.default_rng(2).random(len(bad)) < share
    sample = frame[kept].assign(stands_for=1 / share[kept])
    model = fitted(recipe, sample, bad[kept], weight="stands_for", **settings)
    assert "stands_for" not in model.model_.inputs
    means = (
        pd.DataFrame({"pd": model.predict_pd(frame), "true": truth}).groupby(frame.channel).mean()
    )
    assert abs(logit(means.pd) - logit(means.true)).max() < 0.2


@pytest.mark.parametrize(
    ("learner", "trees"),
    [
        (LGBMClassifier(n_estimators=17, num_leaves=5, class_weight="balanced", n_jobs=4), 17),
        (XGBClassifier(n_estimators=13, max_depth=2, eval_metric="auc"), 13),
        (CatBoostClassifier(iterations=19, max_depth=2, verbose=0), 19),
        (RandomForestClassifier(11, min_samples_leaf=30, max_features=None), 11),
        (LogisticRegression(C=0.5, l1_ratio=1, solver="liblinear"), None),
    ],
)
def test_an_own_learner_is_trained_with_its_parameters_and_stays_monotone(learner, trees):
    model = fitted("own", **settings_of(learner)[0])
    [member] = model.model_.members
    assert trees is None or len(member.scorer.trees) == trees
    assert model.evaluation_.metrics.auc > 0.64
    along = pds(model, "debt", [*np.linspace(0, 1, 21), np.nan])
    assert along[0] < along[-1]
    assert (np.diff(along) >= 0).all()


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (SVC(), "must be one of"),
        (LogisticRegression().fit([[0], [1]], [0, 1]), "already fitted"),
        (LGBMClassifier(objective=len), "not code"),
        (LGBMClassifier(forcedsplits_filename="splits.json"), "cannot be given 'forcedsplits"),
        (LGBMClassifier(boosting_type="dart"), "cannot be given 'boosting_type'"),
        (XGBClassifier(n_estimators=10**6), "from 1 to 5000"),
    ],
)
def test_a_learner_that_would_bring_code_files_or_another_objective_is_refused(learner, cause):
    with pytest.raises(BadInput, match=cause):
        fitted("own", **settings_of(learner)[0])
