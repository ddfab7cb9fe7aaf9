"""What every recipe promises, and what each one adds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.scale import Scale
from scoretrail.pipeline.automl.plan import make_plan
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.development import develop
from scoretrail.pipeline.evaluation.figures import Evaluation

TAIWAN = Path(__file__).parents[3] / "shared" / "data" / "taiwan.csv"


def test_new_loans_are_ranked_well_and_get_calibrated_pds(loans, trained, recipe):
    fresh, truth = loans(5000, seed=9)
    pds = trained(recipe)[0].model.predict_pd(fresh.features.assign(issued=fresh.dates))
    assert auc(fresh.bad, pds) > auc(fresh.bad, truth) - 0.08
    assert pds.mean() == pytest.approx(truth.mean(), abs=0.04)
    for third in np.array_split(np.argsort(pds), 3):
        assert pds[third].mean() == pytest.approx(truth[third].mean(), abs=0.08)


def test_the_evaluation_accounts_for_every_column_and_survives_json(loans, trained, recipe):
    evaluation = trained(recipe)[0].evaluation
    assert sorted([*evaluation.features, *evaluation.dropped]) == sorted(loans()[0].features)
    assert "out of time" in evaluation.protocol
    assert {recipe, "Logistic regression"} <= {row.name for row in evaluation.leaderboard}
    assert "scorecard" in {row.name.lower() for row in evaluation.leaderboard}
    assert evaluation.importance[0].column != "noise"
    assert Evaluation.model_validate_json(evaluation.model_dump_json()) == evaluation


def test_no_stage_takes_more_steps_than_it_announced(trained, recipe):
    stages = trained(recipe)[1].stages
    assert stages[-2][0] == "Refit on all rows"
    assert all(steps <= (total or 0) for _, total, steps in stages)


def test_a_seed_gives_the_same_pds_on_any_number_of_threads(
    loans, train, trained, recipe, monkeypatch
):
    first = trained(recipe)[0].model
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    data, _ = loans()
    frame = data.features.assign(issued=data.dates)
    settings = {"extras": "always"} if recipe == "auto" else {}
    assert np.array_equal(
        train(data, recipe, **settings).model.predict_pd(frame), first.predict_pd(frame)
    )


def test_the_shipped_model_learns_from_the_tested_rows_too(loans, train):
    data, _ = loans()
    newest = data.dates > data.dates.quantile(0.9)
    features = data.features.assign(home=data.features.home.mask(newest, "boat"))
    assert "boat" in train(replace(data, features=features)).model.columns["home"].levels


def test_autos_searches_set_the_members_that_ship(trained):
    result, recorder = trained("auto")
    assert {trial.stage for trial in recorder.trials} == {
        "Bayesian optimisation: LightGBM",
        "Bayesian optimisation: Forest",
        "TPOT search: CatBoost",
    }
    searched = {"LightGBM", "CatBoost", "Forest"}
    assert searched <= {row.name for row in result.evaluation.leaderboard}
    assert {member.name for member in result.model.members} & searched
    assert "Boruta" in {choice.stage for choice in result.evaluation.choices}


def test_autos_search_finds_the_capacity_that_interactions_need(train, recorder):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 4)), columns=list("abcd"))
    cells = (frame > 0).sum(axis=1)
    bad = rng.random(3000) < np.array([0.05, 0.6, 0.1, 0.7, 0.1])[cells]
    settings = {"monotone": False, "booster_trials": 16, "extras": "always"}
    train(Dataset(frame, bad * 1), "auto", recorder, **settings)
    start, *others = (trial for trial in recorder.trials if trial.stage.endswith("LightGBM"))
    best = max(others, key=lambda trial: trial.score)
    assert best.params["num_leaves"] > start.params["num_leaves"]
    assert best.score > start.score + 0.03


def test_auto_can_select_with_the_genetic_search(loans, train, recorder):
    train(loans(400)[0], "auto", recorder, selector="ft-ga", extras="always")
    assert "FT-GA" in {trial.stage for trial in recorder.trials}


def test_tpot_stack_compares_and_ablates_its_four_families(loans, train):
    evaluation = train(replace(loans(600)[0], dates=None), "tpot-stack").evaluation
    assert "discovery part of 240 rows" in evaluation.protocol
    assert evaluation.metrics.rows == 360
    assert len(evaluation.ablation) == 4
    challengers = [row for row in evaluation.leaderboard if row.role != "model"]
    assert len(challengers) == 7
    assert all(0 <= row.delong_p <= 1 and 0 <= row.fold_p <= 1 for row in challengers)


def test_the_scorecards_points_add_up_to_the_score_of_its_pd(loans, train):
    data, _ = loans()
    result = train(Dataset(data.features[["enquiries", "home"]], data.bad))
    card = result.evaluation.scorecard
    enquiries, home = card.characteristics["enquiries"], card.characteristics["home"]
    points = [row.points for row in enquiries[:-1]]
    assert points == sorted(points, reverse=True)
    assert sum(row.rows for row in enquiries) == sum(row.rows for row in home) == 1200
    (pd_,) = result.model.predict_pd(pd.DataFrame({"enquiries": [0.0], "home": ["rent"]}))
    total = card.base_points + points[0] + next(r.points for r in home if "rent" in r.label)
    assert total == pytest.approx(600 + 20 * np.log2((1 - pd_) / pd_ / 50))
    assert Scale().score(np.log(1 / 100)) == pytest.approx(620)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: replace(d, bad=d.bad * 0), "hold 0 and 1,200"),
        (lambda d: replace(d, bad=(np.arange(1200) < 5) * 1), "at least 20 defaults"),
        (lambda d: replace(d, bad=d.bad * 2), "0 .good. or 1 .bad."),
        (lambda d: replace(d, bad=d.bad[:-1]), "number of rows"),
        (lambda d: replace(d, borrowers=pd.Series(np.arange(1200) % 3)), "only 3"),
        (lambda d: replace(d, features=d.features[[]]), "No column"),
        (lambda d: replace(d, features=d.features[[]].assign(a=1.0)), "a: constant"),
        (lambda d: replace(d, features=d.features[["first_credit"]], dates=None), "another date"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(loans, train, change, message):
    with pytest.raises(BadInput, match=message):
        train(change(loans()[0]))


def test_the_least_data_allowed_gives_a_model_and_a_caution(train, recipe):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"only": rng.integers(0, 2, 200).astype(float)})
    result = train(Dataset(frame, (np.arange(200) < 20) * 1), recipe)
    assert result.model.predict_pd(frame).mean() == pytest.approx(0.1, abs=0.05)
    assert "too few to conclude" in result.evaluation.cautions[0]


def test_a_single_date_falls_back_to_a_random_split_and_says_so(loans, train):
    data, _ = loans()
    evaluation = train(replace(data, dates=data.dates.clip(lower=data.dates.max()))).evaluation
    assert "random hold-out" in evaluation.protocol
    assert any("not out of time" in caution for caution in evaluation.cautions)


@pytest.mark.parametrize("signal", [KeyboardInterrupt, SystemExit])
def test_a_cancellation_passes_through_tpot(loans, train, signal):
    class Cancelling(Progress):
        def trial(self, trial):
            raise signal

    with pytest.raises(signal):
        train(loans(400)[0], "tpot-stack", Cancelling())


@pytest.mark.skipif(not TAIWAN.exists(), reason="the Taiwan credit data is not here")
def test_bacs_on_the_taiwan_data():
    frame = pd.read_csv(TAIWAN).drop(columns=["ID", "SEX", "MARRIAGE"]).astype(float)
    bad = frame.pop("default_payment_next_month").to_numpy(int)
    evaluation = develop(
        Dataset(frame, bad), make_plan("bacs", "quick", 0, {}), Progress()
    ).evaluation
    assert evaluation.metrics.auc >= 0.76
    assert evaluation.metrics.calibration_error < 0.03
    assert "level(PAY_*)" in evaluation.selected
