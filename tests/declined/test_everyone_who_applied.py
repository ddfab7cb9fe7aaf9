"""Approval rates and stability describe all applicants, and outcomes only the booked."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scoretrail.ledger.formats.manifests import Snapshot
from scoretrail.ledger.queries.impact import impact
from scoretrail.ledger.records import erasure, snapshots
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.records.related import formulas
from scoretrail.ledger.records.related.wording import named
from scoretrail.ledger.store import outbox
from scoretrail.ledger.tapes.options import Roles
from scoretrail.pipeline.core.applications import Applications, Booked
from scoretrail.pipeline.services.committee.cutoffs import cutoffs
from scoretrail.pipeline.services.loans.table import applications_of
from scoretrail.pipeline.services.monitoring.assessment import Drift
from scoretrail.pipeline.services.monitoring.monitor import monitor
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training.job import TrainingRequest
from scoretrail.pipeline.services.training.recalibration import recalibrate
from scoretrail.pipeline.services.training.requests import RecalibrationRequest
from support import book, related_book, service, tools
from support.checks import audit

pytestmark = pytest.mark.usefixtures("nobody_anchors")
NAMES = ["price", "amount", "income", "score"]


def pds_of(predictor, rows):
    return predictor.model.pd(predictor.readings(rows))


def test_cutoffs_foretell_the_approval_rates_of_fresh_applicants(declining, applied):
    predictor, fresh = Predictor.open(declining.home, declining.plain), applied(8000, seed=5)
    pds, is_female = pds_of(predictor, fresh), np.array([row["sex"] == "female" for row in fresh])
    table = cutoffs(declining.home, declining.plain)
    assert table.never_booked.rows == len(declining.declined)
    assert table.never_booked.share == pytest.approx(len(declining.declined) / 2000)
    assert table.never_booked.estimated == ("term",)
    for row in table.cutoffs:
        assert row.approval_rate == pytest.approx(np.mean(pds < float(row.cutoff)), abs=0.08)
    for row in predictor.evaluation().cutoffs:
        assert row.approval_rate == pytest.approx(np.mean(pds <= row.pd), abs=0.08)
    middle = min(table.cutoffs, key=lambda row: abs(row.approval_rate - 0.6))
    approved = pds < float(middle.cutoff)
    ratio = approved[is_female].mean() / approved[~is_female].mean()
    assert middle.least_approved.ratio == pytest.approx(ratio, abs=0.1)
    assert middle.rows / table.rows > middle.approval_rate + 0.15
    last = table.cutoffs[-1]
    assert (last.approval_rate, last.bad_rate) == (1, pytest.approx(predictor.metrics.bad_rate))
    assert last.unknown_share == pytest.approx(table.never_booked.share)


def test_the_command_and_the_report_say_whose_figures_they_are(declining, cli):
    said = cli(declining.home, "cutoffs", declining.plain, text=True)
    report = book.artefact(declining.home, declining.plain, "report").read_text()
    for text in (" ".join(said.split()), report):
        assert "of everyone who applied" in text
        assert "No outcome" in text
        assert "recorded only at booking (term)" in text


def test_the_same_applicants_raise_no_shift_but_would_against_the_booked(declining, applied):
    home, fresh = declining.home, applied(600, seed=9, start=9000)
    service.enrol(home)
    service.approve(home, declining.plain)
    service.decide(home, fresh)
    result = monitor(home, "loans")
    assert {each.level for each in (result.score, *result.features)} == {"stable"}
    booked = Predictor.open(home, declining.plain)
    assert Drift(booked).score(pds_of(booked, fresh)).level == "shifted"
    assert booked.for_applicants().baseline.columns["term"].shares[0] == 0


def test_a_recalibration_keeps_the_applicants(declining):
    home = declining.home
    child = recalibrate(home, declining.plain, RecalibrationRequest(rate="0.05"), "modeller")
    before, after = (Predictor.open(home, id) for id in (declining.plain, child))
    assert after.evaluation().never_booked.mean_pd < before.evaluation().never_booked.mean_pd / 2
    assert after.baseline.applicants.score.edges < before.baseline.applicants.score.edges
    assert cutoffs(home, child).never_booked == after.evaluation().never_booked


def test_an_erased_application_is_traced_hidden_and_audited(declining):
    home, key = declining.home, declining.declined[0]["loan_id"]
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[[key]]), "lender")
    assert set(impact(home, "loans").models) == {declining.plain, declining.inferred}
    assert Predictor.open(home, declining.plain).evaluation().withdrawn_groups == ("sex",)
    assert cutoffs(home, declining.plain).never_booked.rows == len(declining.declined) - 20
    assert audit(home).verdict == "verified"


@pytest.mark.parametrize("lie", [{"applications": 1}, {"applications": -1, "rows": 1}])
def test_a_snapshot_that_miscounts_its_applications(declining, lie):
    true = snapshots.verified(declining.home, "loans", Period(), needs_outcome=True).manifest
    false = Snapshot(**dict(true) | {name: getattr(true, name) + n for name, n in lie.items()})
    with declining.home.writing() as db:
        id = outbox.enqueue(db, false).id
    assert book.found(audit(declining.home)) == {("snapshot-mismatch", id)}


def test_a_sample_of_the_models_records_is_proved(declining, cli):
    cli(declining.home, "checkpoint", "--out", "kept.txt")
    cli(declining.home, "bundle", declining.plain, "--sample", 20, "--seed", 1, "--out", "b.json")
    found = cli(declining.home, "verify", "b.json", "--checkpoint", "kept.txt")
    assert found["verdict"] == "verified"


def test_only_applications_of_the_mature_vintages_and_the_population_are_held(home):
    def row(number, year, status, housing="own"):
        made = f"{year}-{1 + number % 12:02}-15"
        key = f"{year}{status}{housing}{number}"
        return {"loan_id": key, "made": made, "status": status, "housing": housing}

    counts = {(2020, "repaid"): 96, (2020, "default"): 24, (2021, "running"): 120}
    counts |= {(2020, "declined"): 36, (2021, "declined"): 48, (2020, "declined", "rent"): 12}
    roles = {"date": "made", "open": ("running",), "not_booked": ("declined",)}
    rows = [row(n, *kind) for kind, count in counts.items() for n in range(count)]
    book.register(home, rows, roles=book.ROLES.model_copy(update=roles))
    asked = TrainingRequest(where=("housing=own",))
    taken = snapshots.verified(home, "loans", asked, needs_outcome=True, mature=asked.maturity)
    assert (taken.manifest.rows, taken.manifest.applications) == (120, 36)
    december = np.flatnonzero([each.values()["made"] > "2020-12" for each in taken.records])
    assert applications_of(taken, None, {}).weights_beside(december).sum() == 3


def test_applications_get_their_own_history_unless_none_was_recorded(home):
    made = related_book.lender(60)
    loans = [
        each | {"status": "declined" if n % 3 == 0 else "default" if n % 3 == 1 else "repaid"}
        for n, each in enumerate(made.loans)
    ]
    loans += [loans[0] | {"loan_id": "W", "customer": "stranger", "status": "withdrawn"}]
    roles = dict(related_book.ROLES) | {"target": "status", "bad": ["default"], "good": ["repaid"]}
    book.register(home, loans, roles=Roles(**roles))
    related_book.add_rows(home, "earlier_loans", made.earlier_loans)
    taken = snapshots.verified(home, "loans", Period(), needs_outcome=True)
    tables = {name: each.table for name, each in taken.tables.items()}
    count = named(formulas.parse("count(earlier_loans)", tables), tables["earlier_loans"])
    counts, gaps = applications_of(taken, None, tables).related([count])
    declined = [each for each in loans if each["status"] == "declined"]
    earlier = [
        sum(
            r["customer"] == e["customer"] and r["approved"] < e["made"] for r in made.earlier_loans
        )
        for e in declined
    ]
    assert counts[count.name].fillna(0).tolist() == [*earlier, 0]
    assert any(earlier)
    assert gaps[count.name].tolist() == [False] * len(declined) + [True]


def applications(table, labels, weights=None):
    ones = np.ones(len(table))
    return Applications(
        table,
        np.array(labels),
        ones,
        None,
        Booked(None, weights),
        {},
        lambda _: (table[[]], {}),
    )


def test_a_sample_s_weights_say_how_many_loans_the_applications_stand_beside():
    found = applications(pd.DataFrame(index=range(5)), ["x"] * 5, np.array([4.75, 4.75, 1, 1]))
    assert found.weights_beside(np.array([0])).sum() == pytest.approx(5 * 4.75 / 11.5)


def test_only_a_blank_that_says_nothing_of_the_applicant_is_estimated():
    rng = np.random.default_rng(0)
    loans, true = (pd.DataFrame(rng.uniform(5, 50, (1000, 4)), columns=NAMES) for _ in range(2))
    loans["amount"], true["amount"] = 0.8 * loans.price, 0.8 * true.price
    loans.loc[:99, "score"] = np.nan
    table = true.copy()
    table.loc[20:, "amount"] = table.loc[:99, "income"] = table.loc[:799, "score"] = np.nan
    found = applications(table, ["declined"] * 1000)
    inputs, estimated = found.inputs(loans, None)
    assert (estimated, found.doubtful(loans)) == (["amount"], ["income", "score"])
    assert (inputs.amount - true.amount).abs().mean() < 1
    assert inputs.amount[:20].equals(true.amount[:20])
    assert inputs.isna().sum().tolist() == [0, 0, 100, 800]
    stated = replace(found, set_by_lender={"amount": False, "score": True})
    assert (stated.inputs(loans, None)[1], stated.doubtful(loans)) == (["score"], ["income"])


def test_the_car_lenders_rejects_are_not_marked_down_for_their_missing_term(home, cli):
    accepts, rejects = (tools.real_data(f"auto_{kind}.csv") for kind in ("accepts", "rejects"))
    cli(home, "import", accepts, "--portfolio", "cars", "--key", "app_id", "--target", "bad")
    cli(home, "import", rejects, "--portfolio", "cars", "--not-booked", "(blank)")
    cli(home, "portfolios", "revise", "cars", "--fact", "ltv.set_by_lender=true")
    settings = {"learner": "logistic_regression", "force": ["loan_term"]}
    model = book.train(home, "cars", recipe="own", settings=settings)
    found = Predictor.open(home, model).evaluation()
    assert {"loan_term", "ltv"} <= {*found.never_booked.estimated}
    assert found.never_booked.share == pytest.approx(4233 / (4233 + 1196 + 4.75 * 4641))
    assert found.never_booked.mean_pd < 1.5 * found.metrics.mean_pd
