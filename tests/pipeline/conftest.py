"""A generated loan book whose true PDs are known, and small budgets to train on it with."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from scoretrail.pipeline.automl.plan import RECIPES, make_plan
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.progress import Progress

SMALL_BUDGETS = {
    "extras": "never",
    "trees": 40,
    "search_trees": 10,
    "forest_trials": 3,
    "booster_trials": 3,
    "tpot_population": 2,
    "boruta_iterations": 8,
    "ga_population": 5,
    "ga_generations": 2,
    "outer_folds": 3,
    "stack_folds": 2,
}


class Recorder(Progress):
    def __init__(self):
        self.stages, self.trials = [], []

    def stage(self, name, total=None):
        self.stages.append([name, total, 0])

    def step(self):
        self.stages[-1][2] += 1

    def trial(self, trial):
        self.trials.append(trial)
        self.step()


def _loans(rows=1200, seed=0):
    """A data set and its true PDs."""
    rng = np.random.default_rng(seed)
    issued = pd.Series(
        pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    )
    history = rng.integers(100, 9000, rows)
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.6, rows),
            "debt": rng.lognormal(9, 0.6, rows),
            "enquiries": rng.poisson(1.2, rows).astype(float),
            "home": pd.array(rng.choice(["rent", "own", "family"], rows), dtype="str"),
            "first_credit": issued - pd.to_timedelta(history, "D"),
            "noise": rng.normal(size=rows),
        }
    )
    margin = -0.4 + np.log(frame.debt / frame.income) + 0.5 * frame.enquiries
    pds = expit(margin + 0.9 * (frame.home == "rent") - history / 6000).to_numpy()
    frame.loc[rng.random(rows) < 0.4 * pds, "income"] = np.nan
    frame.loc[rng.random(rows) < 0.05, "home"] = None
    data = Dataset(
        frame,
        (rng.random(rows) < pds).astype(int),
        dates=issued.rename("issued"),
        protected=pd.DataFrame({"sex": rng.choice(["female", "male"], rows)}),
    )
    return data, pds


def _train(data, recipe="scorecard", progress=None, seed=0, **overrides):
    from scoretrail.pipeline.development import develop

    known = make_plan(recipe, "quick", seed, {}).settings
    budgets = {name: value for name, value in SMALL_BUDGETS.items() if name in known}
    if recipe == "tpot-stack":  # auto covers breeding
        budgets["tpot_generations"] = 1
    plan = make_plan(recipe, "quick", seed, budgets | overrides)
    return develop(data, plan, progress or Progress())


@cache
def _trained(recipe):
    recorder = Recorder()
    settings = {"extras": "always"} if recipe == "auto" else {}
    return _train(_loans()[0], recipe, recorder, **settings), recorder


@pytest.fixture(scope="session")
def loans():
    return _loans


@pytest.fixture(scope="session")
def train():
    return _train


@pytest.fixture(scope="session")
def trained():
    """A recipe's development on the default loans, and its recorder. Made once."""
    return _trained


@pytest.fixture
def recorder():
    return Recorder()


@pytest.fixture(params=RECIPES)
def recipe(request):
    return request.param


@pytest.fixture(scope="module")
def evaluation(trained):
    return trained("scorecard")[0].evaluation
