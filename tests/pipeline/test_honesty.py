"""The reported figures owe nothing to the rows that they are measured on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scoretrail.pipeline import development
from scoretrail.pipeline.automl import training_rows
from scoretrail.pipeline.core.dataset import Dataset


def noise(rows, columns, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("noise ")
    frame["branch"] = rng.integers(0, 60, rows).astype(str)
    return frame, (rng.random(rows) < 0.3).astype(int)


def test_noise_scores_like_chance_and_gets_the_portfolio_rate(train, recipe):
    frame, bad = noise(800, 40, seed=1)
    result = train(Dataset(frame, bad), recipe, holdout=0.5, nested_below=0)
    assert result.evaluation.metrics.auc == pytest.approx(0.5, abs=0.08)
    pds = result.model.predict_pd(noise(2000, 40, seed=2)[0])
    assert np.abs(pds - bad.mean()).mean() < 0.08


def test_changing_the_tested_rows_changes_no_trial_choice_or_tested_model(
    loans, train, trained, recorder, recipe
):
    before, earlier = trained(recipe)
    data, _ = loans()
    tested = np.argsort(data.dates.to_numpy())[-before.evaluation.metrics.rows :]
    # Flipping every tested outcome turns the AUC over exactly, unless some fit saw one.
    bad = data.bad.copy()
    bad[tested] = 1 - bad[tested]
    settings = {"extras": "always"} if recipe == "auto" else {}
    after = train(replace(data, bad=bad), recipe, recorder, **settings).evaluation
    assert after.metrics.auc == pytest.approx(1 - before.evaluation.metrics.auc, abs=1e-12)
    assert after.metrics.mean_pd == before.evaluation.metrics.mean_pd
    assert (after.threshold, after.choices) == (before.model.threshold, before.evaluation.choices)
    assert [(t.params, t.score) for t in recorder.trials] == [
        (t.params, t.score) for t in earlier.trials
    ]


@pytest.mark.parametrize("recipe", ["scorecard", "tpot-stack"])
def test_no_fit_holds_a_row_that_it_is_tested_on(loans, train, recipe, monkeypatch):
    data = replace(loans(500)[0], dates=None)
    seen = []

    def spy(configuration, fit, frame, *rest):
        learned = {*fit.training.readings["noise"]}
        seen.append((learned, {*configuration.margins.groups}, {*frame.noise}))
        return sit(configuration, fit, frame, *rest)

    sit = development.evaluate_fold
    monkeypatch.setattr(development, "evaluate_fold", spy)
    extra = {"tpot_families": ["lightgbm"]} if recipe == "tpot-stack" else {}
    train(data, recipe, nested_below=1000, **extra)
    assert len(seen) == 3
    for learned, chose, tested in seen:
        assert not tested & learned
        assert not tested & {*data.features.noise[sorted(chose)]}


@pytest.mark.parametrize("tie", ["copies", "borrowers"])
def test_rows_that_belong_together_cannot_be_memorised_across_the_split(train, tie):
    frame, bad = noise(300, 8, seed=3)
    frame, bad = pd.concat([frame] * 6, ignore_index=True), np.tile(bad, 6)
    borrowers = None
    if tie == "borrowers":
        frame["noise 0"] += np.random.default_rng(0).normal(0, 1e-3, len(frame))
        borrowers = pd.Series(np.tile(np.arange(300), 6))
    data = Dataset(frame, bad, borrowers=borrowers)
    # Memorised rows would give nearly 1. Chance, on 150 separate rows, gives 0.5 ± 0.05.
    assert train(data, "lr-stack", sampler="none", holdout=0.5).evaluation.metrics.auc < 0.7


def test_a_leak_is_dropped_unless_the_user_put_it_back(loans, train):
    data, _ = loans()
    data = replace(data, features=data.features.assign(z=data.bad * 100.0))
    honest = train(data).evaluation
    assert "z" in honest.dropped
    assert honest.metrics.auc < 0.9
    warned = train(replace(data, confirmed=frozenset({"z"}))).evaluation
    assert "z" in warned.features
    assert any("rare in credit scoring" in caution for caution in warned.cautions)


def test_a_leak_that_shows_only_on_all_rows_is_not_shipped(loans, train, monkeypatch):
    data, _ = loans()
    monkeypatch.setattr(
        training_rows,
        "screen",
        lambda frame, *_: {"debt": "late"} if len(frame) == len(data.bad) else {},
    )
    result = train(data)
    assert "debt" not in result.model.inputs
    assert any("only on all rows" in caution for caution in result.evaluation.cautions)
