"""`auto` fits nothing twice, searches where that can pay, and says how long it will take."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from scoretrail.pipeline.automl import candidates
from scoretrail.pipeline.automl.plan import make_plan
from scoretrail.pipeline.core import forecast
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.progress import Progress, spell_time_left
from scoretrail.pipeline.features import table
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.bags import FoldTrees, averaged
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train as train_learner
from support.monotone import crossed_book


@pytest.fixture
def fits(monkeypatch):
    """Each learner that a member was trained with, and its rows."""
    found = []

    def spy(learner, rows, *rest, **more):
        found.append((learner, rows))
        return train_learner(learner, rows, *rest, **more)

    monkeypatch.setattr(candidates, "train", spy)
    return found


def test_a_bag_gives_the_mean_of_its_fits_although_they_rank_a_category_differently():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(2, 8, 900), rng.normal(size=900)]).astype(np.float32)
    bad = (rng.random(900) < expit(values[:, 1] * (values[:, 0] % 2 - 0.5) * 3)).astype(int)
    rows = Table(("shop", "size"), (8, 0), values, bad, np.arange(900))
    learner = Learner("lightgbm", {"trees": 15, "num_leaves": 6})
    folds = [train_learner(learner, rows.take(np.arange(n, 900, 3)), 0) for n in range(3)]
    member = averaged("bag", [FoldTrees(each.features, each.export()) for each in folds])
    assert Counter(member.features) == {"shop": 3, "size": 1}
    given = values[:, [rows.names.index(name) for name in member.features]]
    mean = np.mean([each.margin(rows) for each in folds], axis=0)
    assert member.scorer.margin(given) == pytest.approx(mean, abs=1e-12)


@pytest.mark.parametrize(("nested_below", "bags"), [(0, 2), (10_000, 4)])
def test_the_folds_fits_are_the_tested_model_and_a_refit_is_a_bag_too(
    loans, train, fits, nested_below, bags
):
    data = replace(loans(600)[0], dates=None)
    result = train(data, "auto", nested_below=nested_below, allow_free=False)
    assert sum(learner.method == "lightgbm" for learner, _ in fits) == 3 * bags
    [member] = (each for each in result.evaluation.members if each.name == "LightGBM")
    assert member.params["bagged_fits"] == 3


@pytest.mark.parametrize(
    ("crossing", "nested_below", "searches"),
    [
        (0, 0, set()),
        (2.5, 0, {"LightGBM", "CatBoost", "Forest"}),
        (2.5, 10_000, {"LightGBM"}),
    ],
)
def test_searches_run_where_trees_beat_the_regression(
    train, recorder, crossing, nested_below, searches
):
    data = crossed_book(1500, crossing=crossing)
    result = train(data, "auto", recorder, extras="where-useful", nested_below=nested_below)
    assert {trial.stage.split(": ")[-1] for trial in recorder.trials} == searches
    outcomes = {choice.stage: choice.outcome for choice in result.evaluation.choices}
    assert outcomes["Searches"].startswith("Run" if searches else "Skipped")
    assert ("Boruta" in outcomes) == ("Forest" in searches)


def test_a_search_that_the_user_changes_is_run():
    def extras(**overrides):
        return make_plan("auto", "standard", 0, overrides).settings["extras"]

    assert extras() == extras(trees=100) == extras(selector="boruta") == "where-useful"
    assert extras(selector="ft-ga") == extras(booster_trials=50) == "always"
    assert extras(booster_trials=50, extras="never") == "never"


def test_thinning_the_good_loans_leaves_the_pds_true(train, fits, monkeypatch):
    monkeypatch.setattr(table, "_AMPLE_CELLS", 100)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["debt", "pay"])
    truth = expit(-4.5 + frame.debt - 0.5 * frame.pay).to_numpy()
    model = train(Dataset(frame, (rng.random(20_000) < truth) * 1), "auto").model
    assert all(each.share < 0.2 for each, _ in fits if each.method in ("lightgbm", "splines"))
    pds = model.predict_pd(frame)
    assert pds.mean() == pytest.approx(truth.mean(), rel=0.15)
    riskiest = truth > np.quantile(truth, 0.9)
    assert pds[riskiest].mean() == pytest.approx(truth[riskiest].mean(), rel=0.2)


@pytest.mark.parametrize("nested_below", [0, 10_000])
@pytest.mark.parametrize("recipe", ["auto", "scorecard", "bacs"])
def test_the_time_left_is_near_the_truth_if_every_step_takes_as_long(
    loans, train, monkeypatch, recipe, nested_below
):
    class Clock(Progress):
        now, told = 0, ()

        def step(self):
            self.now += 1

        def trial(self, trial):
            self.now += 1

        def time_left(self, seconds):
            self.told += ((self.now, seconds),)

    clock = Clock()
    monkeypatch.setattr(forecast, "monotonic", lambda: clock.now)
    train(replace(loans(400)[0], dates=None), recipe, clock, nested_below=nested_below)
    middle = [(at, left) for at, left in clock.told if 0.3 < at / clock.now < 0.6]
    assert middle
    assert all(0.25 < left / (clock.now - at) < 4 for at, left in middle)
    assert clock.told[-1][1] == pytest.approx(0, abs=1e-6)


def test_the_time_left_is_spelled_roughly():
    assert list(map(spell_time_left, (None, 0.4, 43, 200, 9000))) == [
        "",
        "about 5 seconds left",
        "about 45 seconds left",
        "about 3 minutes left",
        "about 2 hours left",
    ]
