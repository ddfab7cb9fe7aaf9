import threading
from typing import get_args

import numpy as np
import pytest
from scipy.special import expit

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.core.executor import open_executor
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.core.settings import Selector, Settings
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.search import selection
from scoretrail.pipeline.search.selection import breed
from scoretrail.pipeline.search.trials import Trials
from scoretrail.pipeline.search.tuning import Range, evolve, optimise

SPACE = {"x": Range(0.0, 1.0), "n": Range(1, 100, log=True)}


@pytest.fixture
def executor(recorder):
    with open_executor(recorder) as executor:
        executor.stage("Search")
        yield executor


def hill(params, fold):
    return 1 - abs(params["x"] - 0.3)


def test_bayesian_optimisation_closes_in_on_the_top(executor):
    trials = Trials(executor, [None], hill)
    optimise(trials, SPACE, 20, seed=0)
    opening, guided = np.reshape([trial.score for trial in trials.done], (2, 10))
    assert np.median(guided) > np.median(opening) + 0.1
    assert trials.best().score > 0.98


def test_tpot_breeds_fitter_pipelines(executor):
    trials = Trials(executor, [None], lambda params, _: params["k"] / 900 + hill(params, None))
    evolve(trials, SPACE, kept=Range(300, 900), population=10, generations=5, seed=0)
    scores = [trial.score for trial in trials.done]
    assert 40 <= len(scores) <= 50
    assert np.mean(scores[-10:]) > np.mean(scores[:10]) + 0.1


@pytest.mark.parametrize(
    "search",
    [lambda t: optimise(t, SPACE, 12, 0), lambda t: evolve(t, SPACE, Range(1, 5), 4, 3, 0)],
)
def test_failed_trials_are_kept_and_a_search_of_mostly_failures_is_an_error(
    executor, recorder, search
):
    calls = []

    def second_fails(params, fold):
        calls.append(params)
        return 1 / (len(calls) != 2)

    trials = Trials(executor, [None], second_fails)
    search(trials)
    assert trials.best().score == 1
    assert [t.error for t in recorder.trials if t.score is None] == [
        "ZeroDivisionError: division by zero"
    ]

    trials = Trials(executor, [None], lambda *_: float("nan"))
    search(trials)
    with pytest.raises(BadInput, match=r"trials failed.*not a number"):
        trials.best()


@pytest.mark.parametrize("selector", [name for name in get_args(Selector) if name != "none"])
def test_each_selector_finds_the_planted_features(executor, selector):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1500, 10)).astype(np.float32)
    bad = (rng.random(1500) < expit(values[:, 2] - values[:, 7])) * 1
    table = Table(tuple("abcdefghij"), (0,) * 10, values, bad, np.arange(1500))
    (kept,) = selection.select([table], Settings(selector=selector), 0, executor)
    assert {"c", "h"} <= set(kept)
    assert len(kept) <= 7


@pytest.mark.parametrize("keep", [lambda names: (), lambda names: names], ids=["none", "all"])
def test_a_selector_that_keeps_none_or_all_leaves_every_feature(loans, train, monkeypatch, keep):
    monkeypatch.setattr(selection, "select", lambda tables, *_: [keep(t.names) for t in tables])
    evaluation = train(loans(400)[0], "bacs").evaluation
    assert evaluation.dropped == {}
    assert any("no feature better" in c for c in evaluation.cautions) == (not keep(("a",)))


@pytest.mark.parametrize("parents", ["tournament", "roulette"])
def test_breeding_keeps_the_elite_and_favours_the_fit(parents):
    rng = np.random.default_rng(0)
    masks = rng.random((200, 8)) < 0.5
    fitness = masks.mean(axis=1)
    children = breed(masks, fitness, Settings(ga_parents=parents), rng)
    assert children[:20].sum(axis=1).tolist() == sorted(masks.sum(axis=1), reverse=True)[:20]
    assert children[20:].mean() > masks.mean() + 0.02


def test_one_long_fit_can_be_cancelled():
    class Cancelling(Progress):
        def pulse(self):
            raise SystemExit

    finished = threading.Event()
    with pytest.raises(SystemExit), open_executor(Cancelling()) as executor:
        executor.run(lambda: finished.wait(60))
    assert executor.stopped.is_set()
    finished.set()
