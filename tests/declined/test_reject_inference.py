import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.automl.plan import make_plan
from scoretrail.pipeline.automl.reject_inference import parcelled
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.development import develop, fit_for_test
from scoretrail.pipeline.evaluation.inference import WITHOUT
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.committee.cutoffs import cutoffs
from scoretrail.pipeline.services.committee.figures import CutoffRequest
from scoretrail.pipeline.services.loans.table import training_data
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training.reproduction import reproduce
from scoretrail.pipeline.services.training.requests import request_of
from support import book

SCRIPT = Path(__file__).parents[2] / "scripts/benchmark_models/rejects.py"
generated = SimpleNamespace(**runpy.run_path(str(SCRIPT)))
ASSUMED = {"infer_rejects": True, "declined": ["declined"]}


@pytest.mark.parametrize(
    ("lender", "helps"), [("inputs and an interview", True), ("inputs, with chance", False)]
)
def test_it_mends_the_level_only_if_the_lender_knew_more_than_the_model(lender, helps):
    data = generated.dataset(generated.applicants(lender, 5000, 0))
    fresh = generated.applicants(lender, 20_000, 1)
    plain, inferred = (
        generated.judged(generated.trained(data, "scorecard", odds).model, fresh)
        for odds in (None, 3)
    )
    errors = [abs(each["mean PD"] - each["true rate"]) for each in (inferred, plain)]
    smaller, larger = errors if helps else errors[::-1]
    assert 2 * smaller < larger


@pytest.mark.parametrize("seed", range(5))
def test_every_band_of_pds_gets_its_expected_defaults(seed):
    rng = np.random.default_rng(seed)
    pds = rng.random(500)
    bad = parcelled(pds, seed)
    assert set(bad) == {0, 1}
    for low, high in np.sort(rng.random((20, 2))):
        band = (low < pds) & (pds < high)
        assert abs(bad[band].sum() - pds[band].sum()) < 1


def test_the_test_is_that_of_the_model_without_inference(declining):
    plain, inferred = (
        Predictor.open(declining.home, id).evaluation()
        for id in (declining.plain, declining.inferred)
    )
    for name in ("rows", "bads", "bad_rate"):
        assert getattr(plain.metrics, name) == getattr(inferred.metrics, name)
        assert getattr(plain, name) == getattr(inferred, name)
    found = inferred.inference
    assert (found.without.auc, found.without.mean_pd) == (plain.metrics.auc, plain.metrics.mean_pd)
    assert found.without.declined_pd == pytest.approx(plain.never_booked.mean_pd, abs=0.02)
    assert found.without.declined_pd < found.with_inference.declined_pd < found.assumed_bad_rate
    assert WITHOUT in [row.name for row in inferred.leaderboard]
    for bins in inferred.scorecard.characteristics.values():
        assert sum(each.rows for each in bins) == inferred.rows


def test_no_test_row_has_a_say_in_what_is_inferred():
    everyone = generated.applicants("inputs, with chance", 2000, 0)
    data, plan = generated.dataset(everyone), make_plan("scorecard", "quick", 0, ASSUMED)
    tested = develop(data, plan, Progress()).held_out
    features = data.features.copy()
    features.iloc[tested.places] *= -1
    model = fit_for_test(replace(data, features=features), plan, Progress())
    assert model.predict_pd(data.features.iloc[tested.places]).tolist() == tested.pds.tolist()


def test_auto_stays_monotone_and_learns_nothing_from_a_blank_of_the_declined(declining):
    budgets = {"trees": 20}
    plan = make_plan("auto", "quick", 0, ASSUMED | budgets)
    data = training_data(book.snapshot(declining.home), plan.settings)
    model = develop(data, plan, Progress()).model
    assert "missing" not in model.columns["term"].usual
    loans = data.features.iloc[:200]
    for name, values in {"debt_ratio": np.linspace(0, 1.5, 16), "term": [12, 60, np.nan]}.items():
        pds = np.array([model.predict_pd(loans.assign(**{name: value})) for value in values])
        assert (np.diff(pds, axis=0) >= 0).all()
        assert (pds[-1] > pds[0]).all()


def test_the_assumption_is_committed_shown_and_reproduced(declining, cli):
    home, model = declining.home, declining.inferred
    assert ASSUMED.items() <= request_of(home, model).settings.items()
    for text in (
        book.artefact(home, model, "report").read_text(),
        cli(home, "models", "show", model, text=True),
        cli(home, "approve", model, "--cutoff", "0.3", "--dry-run", "--no-trial", text=True),
    ):
        assert "odds of default were 3 times those of booked loans" in " ".join(text.split())
    assert reproduce(home, model, Progress()).outcome == "reproduced"


def test_a_profit_does_not_correct_the_inference_away(declining):
    money = CutoffRequest(exposure="income", lgd="0.6", margin="0.2")
    table = cutoffs(declining.home, declining.inferred, money)
    assert not table.recalibrated
    assert "reject inference" in table.finding


def test_it_is_refused_with_no_declined_application_and_leaves_no_run(trained):
    with pytest.raises(BadInput, match="the portfolio has none"):
        book.train(trained.home, settings={"infer_rejects": True})
    assert len(catalogue.runs(trained.home, "loans")) == 1


def test_those_who_withdrew_are_told_apart_by_the_user(declining, applied, cli):
    home = declining.home
    book.register(home, [row | {"status": "withdrawn"} for row in applied(50, start=9000)])
    train = "train", "loans", "--recipe", "scorecard", "--effort", "quick", "--infer-rejects"
    assert "--declined LABEL" in " ".join(cli(home, *train, code=2, text=True).split())
    assert "None is labelled" in " ".join(
        cli(home, *train, "--declined", "x", code=2, text=True).split()
    )
    made = cli(home, *train, "--declined", "Declined", "--reject-odds", "1.5")
    found = Predictor.open(home, made["model_id"]).evaluation()
    assert (found.inference.rows, found.inference.odds) == (len(declining.declined), 1.5)
    assert found.never_booked.rows == len(declining.declined) + 50


@pytest.mark.parametrize(
    ("recipe", "settings", "cause"),
    [
        ("bacs", {"infer_rejects": True}, "auto, scorecard, own"),
        ("auto", {"reject_odds": 3}, "--infer-rejects"),
        ("auto", {"infer_rejects": True, "reject_odds": 0.5}, "reject_odds"),
        ("auto", {"infer_rejects": True, "sampler": "smote"}, "makes or drops rows"),
    ],
)
def test_settings_that_cannot_hold(recipe, settings, cause):
    with pytest.raises(BadInput, match=cause):
        make_plan(recipe, "quick", 0, settings)
