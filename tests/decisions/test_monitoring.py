import math
from types import SimpleNamespace

import numpy as np
import pytest

from scoretrail.ledger.decisions import log, reviews
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import BadInput, IntegrityFailure
from scoretrail.ledger.records import erasure
from scoretrail.ledger.records.period import Vintages
from scoretrail.ledger.store import versions
from scoretrail.pipeline.evaluation.baseline import Bins
from scoretrail.pipeline.services.monitoring import page
from scoretrail.pipeline.services.monitoring.assessment import Drift
from scoretrail.pipeline.services.monitoring.monitor import monitor
from scoretrail.pipeline.services.validation.validations import validate
from support import book, service
from support.checks import audit
from support.service import decide

pytestmark = pytest.mark.usefixtures("nobody_anchors")

LATER = book.loans(1500, seed=21, start=10_000)


def test_psi_matches_a_worked_value_and_is_finite_for_an_empty_bin():
    bins = Bins(edges=(1.0,), shares=(0.2, 0.5, 0.3))
    assert bins.counts(np.array([np.nan, 1.0, 1.5, 7.0])).tolist() == [1, 1, 2]
    by_hand = -0.1 * math.log(0.1 / 0.2) - 0.1 * math.log(0.4 / 0.5) + 0.2 * math.log(0.5 / 0.3)
    assert bins.psi(np.array([100_000, 400_000, 500_000])) == pytest.approx(by_hand, rel=1e-4)
    assert 1 < bins.psi(np.array([0, 0, 1000])) < 10


def test_a_baseline_from_few_rows_raises_no_false_alert_and_still_shows_a_real_shift():
    rng = np.random.default_rng(0)

    def level(shift):
        edges = np.quantile(rng.normal(size=140), np.linspace(0.1, 0.9, 9)).tolist()
        baseline = SimpleNamespace(columns={}, score=Bins(edges=edges, shares=(0, *[0.1] * 10)))
        drift = Drift(SimpleNamespace(baseline=baseline, metrics=SimpleNamespace(rows=140)))
        return drift.score(rng.normal(shift, size=5000)).level

    assert sum(level(0) != "stable" for _ in range(200)) <= 2
    assert {level(1) for _ in range(20)} == {"shifted"}


def test_the_same_population_raises_no_alert_and_outcomes_give_an_auc(live):
    made = decide(live.home, LATER + live.loans[:100])
    assert monitor(live.home, "loans").performance is None
    book.register(live.home, LATER[:1000])
    other = "refer" if made[0].decision != "refer" else "decline"
    log.override(
        live.home, made[0].decision_id, log.Override(decision=other, reason="x"), "local:m"
    )
    result = monitor(live.home, "loans")
    assert (result.decisions, result.outcomes, result.rates["override"]) == (1640, 1000, 1 / 1640)
    assert {each.level for each in result.features} == {"stable"}
    assert result.performance.auc_p > 0.05
    assert [(g.column, g.value) for g in result.groups] == [("sex", "female"), ("sex", "male")]
    assert "Jeffreys" in page.render(result)
    assert monitor(live.home, "loans", until="2020-01-01").decisions == 0


def test_outcomes_are_the_current_verified_ones_and_only_their_batches_are_read(live, monkeypatch):
    home, rows = live.home, LATER[:5]
    decide(home, rows)
    book.register(home, [row | {"status": ""} for row in rows[:4]])
    assert monitor(home, "loans").outcomes == 0
    book.register(home, rows[:4], amend=True)
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[[rows[0]["loan_id"]]]), "lender")
    read, in_batch = [], versions.in_batch
    monkeypatch.setattr(versions, "in_batch", lambda db, n: read.append(n) or in_batch(db, n))
    assert (monitor(home, "loans").outcomes, len(read)) == (3, 2)
    book.sql(home, "DELETE FROM records WHERE version = 2 AND position = 1")
    with pytest.raises(IntegrityFailure, match="record-missing"):
        monitor(home, "loans")


@pytest.mark.parametrize("last", [None, 4])
def test_an_erased_decision_or_a_loan_erased_beside_a_monitored_one_is_no_fault(live, last):
    home, rows = live.home, LATER[:6]
    decide(home, rows[:5])
    anchor(home)
    book.register(home, rows)
    for row in (rows[4], rows[5]):
        erasure.erase(home, "loans", erasure.ErasureRequest(keys=[[row["loan_id"]]]), "lender")
    book.register(home, LATER[6:7])
    result = monitor(home, "loans", last=last)
    assert (result.erased, result.outcomes) == (1, 3 if last else 4)
    assert {g.value: g.decisions for g in result.groups}["(erased)"] == 1


@pytest.mark.real_parts
def test_the_last_decisions_are_the_models_own_whatever_came_between(home):
    book.register(home, book.loans(300))
    service.enrol(home)
    service.approve(home, first := book.train(home))
    decide(home, LATER[100:140])
    service.approve(home, book.train(home, seed=1))
    decide(home, LATER[:9])
    reviews.roll_back(home, "loans", first, "", "validator")
    for made in decide(home, LATER[9:12]):
        other = "refer" if made.decision != "refer" else "decline"
        log.override(home, made.decision_id, log.Override(decision=other, reason="x"), "local:m")
    found = [monitor(home, "loans", last=last) for last in (2, 10, 99)]
    assert [each.decisions for each in found] == [2, 10, 43]
    assert found[0].rates["override"] == 1


def test_a_shifted_population_and_a_broken_model_raise_alerts(live, cli, tmp_path):
    flipped = {"default": "repaid", "repaid": "default"}
    rows = [
        row | {"income": None, "housing": "<b>tent", "status": flipped[row["status"]]}
        for row in LATER
    ]
    decide(live.home, rows)
    book.register(live.home, rows)
    result = cli(live.home, "monitor", "loans", "--out", "m.html")
    shifted = {each["name"] for each in result["features"] if each["level"] == "shifted"}
    assert shifted == {"income", "housing"}
    assert result["rates"]["unseen"] == result["rates"]["missing"] == 1500 / 1540
    assert any("AUC has fallen" in alert for alert in result["alerts"])
    assert any(grade["understated"] for grade in result["performance"]["grades"])
    assert "<b>tent" not in (tmp_path / "m.html").read_text()
    assert "Alert:" in cli(live.home, "monitor", "loans", text=True)


def test_a_challenger_is_tested_beside_the_live_model_on_rows_that_neither_saw(live, cli):
    home = live.home
    with pytest.raises(BadInput, match="0 records with an outcome"):
        validate(home, live.model_id, Vintages(), "validator")
    book.register(home, LATER[:200])
    challenger = book.train(home)
    book.register(home, [*LATER[200:900], live.loans[0] | {"income": "1"}], amend=True)
    result = validate(home, challenger, Vintages(), "validator")
    assert (result.rows, result.left_out, result.live.model_id) == (700, 800, live.model_id)
    assert result.metrics.auc > 0.75
    assert 0 <= result.delong_p <= 1
    assert audit(home, result.validation_id).checked["validation"] == 1
    assert "900, without 600" in cli(home, "validate", live.model_id, text=True)


def test_a_shift_in_the_latest_decisions_is_not_lost_among_earlier_ones(live):
    few = monitor(live.home, "loans")
    assert {each.level for each in (few.score, *few.features)} == {"too-few"}
    decide(live.home, book.loans(2500, seed=3, start=20_000))
    decide(live.home, [row | {"debt_ratio": "0.95"} for row in LATER[:300]])
    result = monitor(live.home, "loans")
    assert {each.name for each in result.features if each.level == "shifted"} == {"debt_ratio"}
    assert result.score.level == result.trend[-1].level == "shifted"
    assert "shifted" not in {stretch.level for stretch in result.trend[:-2]}


def test_a_shifted_input_is_remembered_after_ordinary_applicants_follow(live):
    decide(live.home, book.loans(500, seed=2, start=30_000))
    decide(live.home, [row | {"housing": "mortgage"} for row in LATER[:250]])
    decide(live.home, book.loans(6000, seed=3, start=20_000))
    result = monitor(live.home, "loans")
    assert "shifted" not in {each.level for each in (result.score, *result.features)}
    [shift] = result.shifts
    assert (shift.name, shift.decisions <= 600, shift.psi > 1) == ("housing", True, True)
    assert [alert.split(" among")[0] for alert in result.alerts] == ["housing had shifted"]
    worst = max(result.trend, key=lambda stretch: stretch.features["housing"])
    assert worst.shifted == ("housing",)
    assert "housing had shifted" in page.render(result)


def test_a_group_that_is_clearly_approved_less_is_an_alert(live):
    decide(
        live.home, [r | {"sex": "female"} if r["debt_ratio"] > "0.6" else r for r in LATER[:600]]
    )
    [alert] = monitor(live.home, "loans").alerts
    assert "four fifths of the highest rate: sex “female”" in alert


def test_a_cut_off_is_not_blamed_for_the_auc_and_a_low_pd_shows_in_the_whole_book(live):
    rows = book.loans(4000, seed=5, start=20_000)
    made = zip(rows, decide(live.home, rows), strict=True)
    booked = [row for row, each in made if each.decision == "approve"]
    book.register(live.home, booked)
    honest = monitor(live.home, "loans")
    assert honest.performance.below == 0.3
    assert not [alert for alert in honest.alerts if "AUC" in alert]
    book.register(live.home, [row | {"status": "default"} for row in booked[::15]], amend=True)
    worse = monitor(live.home, "loans")
    assert worse.performance.book_p < 0.001 < honest.performance.book_p
    assert any("whole book" in alert for alert in worse.alerts)


def test_a_recent_period_reads_no_older_decision_and_misses_none_of_its_own(live, clock):
    clock(days=10)
    start = service.decide(live.home, book.loans(7, seed=1, start=7000))[0].time
    anchor(live.home)
    service.decide(live.home, book.loans(2, seed=2, start=8000))
    book.sql(live.home, "UPDATE decisions SET body = '{}' WHERE number = 3")
    assert monitor(live.home, "loans", since=start.isoformat()).decisions == 9
    assert monitor(live.home, "loans", last=5).decisions == 5
    with pytest.raises(IntegrityFailure, match="decision-altered"):
        monitor(live.home, "loans")
