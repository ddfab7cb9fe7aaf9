import random

import numpy as np
import pytest
from scipy.special import expit, logit

from scoretrail.api import Client
from scoretrail.ledger.decisions import log
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.records import erasure
from scoretrail.ledger.records.period import Vintages
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.validation import page
from scoretrail.pipeline.services.validation.calibration import calibration_of
from scoretrail.pipeline.services.validation.pack import pack_of
from scoretrail.pipeline.services.validation.validations import validate
from support import book, service
from support.checks import audit

pytestmark = pytest.mark.usefixtures("nobody_anchors")

LATER = book.loans(2500, seed=21, start=10_000)


def packed(home, model, *challengers):
    return pack_of(home, validate(home, model, Vintages(), "vera", challengers).validation_id)


def statuses(pack):
    return {check.topic: check.status for check in pack.conclusion.checks if not check.part}


def finding(pack, topic):
    return next(check.finding for check in pack.conclusion.checks if check.topic == topic)


def override(home, decision, to):
    log.override(home, decision.decision_id, log.Override(decision=to, reason="x"), "local:m")


def test_the_slope_and_its_interval_find_the_true_one():
    rng, covered = np.random.default_rng(0), 0
    for slope in np.tile([0.6, 1, 1.5], 30):
        pds = expit(rng.normal(-2, 1, 2000))
        bad = (rng.random(2000) < expit(-2 + slope * (logit(pds) + 2))).astype(int)
        found = calibration_of(bad, pds, None, None)
        covered += found.slope_low <= slope <= found.slope_high
        assert slope == 1 or not found.slope_low <= 1 <= found.slope_high
    assert 80 <= covered < 90
    apart = calibration_of(np.repeat([0, 1], 10), np.linspace(0.1, 0.9, 20), None, None)
    assert apart.slope is None


def test_a_cut_off_is_blamed_for_nothing_and_overrides_are_judged_by_their_loans(live):
    home = live.home
    made = list(zip(LATER, service.decide(home, LATER), strict=True))
    lifted = [pair for pair in made if pair[1].decision == "decline"]
    lifted = [pair for pair in lifted if pair[0]["sex"] == "male"][:40]
    for _, decision in lifted:
        override(home, decision, "approve")
    booked = [row for row, each in made if each.decision == "approve"]
    book.register(home, booked + [row for row, _ in lifted])
    pack = packed(home, live.model_id)
    assert pack.model.performance.below == 0.3
    assert pack.model.score.level == "shifted"
    assert "too few to show it. The first test had only" in finding(pack, "Discrimination")
    assert statuses(pack)["Stability"] == "passed"
    assert not [alert for alert in pack.alerts if "shifted" in alert or "AUC" in alert]
    assert "2,540 applicants who were decided" in finding(pack, "Stability")
    [up] = [o for o in pack.decided.overrides if (o.decision, o.final) == ("decline", "approve")]
    bad_rate = np.mean([row["status"] == "default" for row, _ in lifted])
    assert (up.decisions, up.loans, up.bad_rate) == (40, 40, bad_rate)
    assert (statuses(pack)["Overrides"], pack.conclusion.status) == ("act", "act")
    [favoured] = [check for check in pack.conclusion.checks if check.part == "In overrides"]
    assert "sex “female” (0.00" in favoured.finding
    assert sum(count for _, count in pack.accounting) == 600 + len(booked) + 40

    override(home, next(each for _, each in made if each.decision == "refer"), "decline")
    service.decide(home, book.loans(30, seed=1, start=50_000))
    book.register(home, [row | {"status": "default"} for row in booked[:50]], amend=True)
    assert pack_of(home, pack.validation_id) == pack
    assert pack_of(home, pack.validation_id, lambda _: 20).decided.decisions == 2540
    assert audit(home, pack.validation_id).verdict == "verified"


@pytest.mark.parametrize(
    ("shift", "slope", "topic", "words"),
    [
        (0.7, 1, "Calibration", "The PDs are too low."),
        (-0.7, 1, "Calibration", "The PDs are too high."),
        (0, 0.3, "Discrimination", "has fallen by more than chance"),
    ],
)
def test_a_model_that_no_longer_fits_needs_action(trained, shift, slope, topic, words):
    rng = random.Random(0)

    def changed(row, pd):
        risk = slope * (logit(pd) + 0.8) - 0.8 + shift
        return row | {"status": "default" if rng.random() < expit(risk) else "repaid"}

    scored = Predictor.open(trained.home, trained.model_id).score(trained.home, tape_of(LATER))
    book.register(trained.home, list(map(changed, LATER, (pd for _, pd in scored))))
    pack = packed(trained.home, trained.model_id)
    assert (pack.conclusion.status, statuses(pack)[topic]) == ("act", "act")
    assert words in finding(pack, topic)
    assert ("spread too widely" in finding(pack, "Calibration")) == (slope < 1)


def test_a_thin_referral_band_alone_is_not_taken_for_a_cut_off(live):
    pds = Predictor.to_examine(live.home, live.model_id)
    pds = pds.model.pd(pds.readings(LATER[:600]))
    book.register(
        live.home, [row for row, pd in zip(LATER, pds, strict=False) if not 0.3 <= pd < 0.4]
    )
    assert packed(live.home, live.model_id).model.performance.below is None


def test_a_stated_cut_off_explains_loans_that_were_chosen_elsewhere(trained, cli):
    model = Predictor.to_examine(trained.home, trained.model_id)
    pds = model.model.pd(model.readings(LATER))
    book.register(trained.home, [row for row, pd in zip(LATER, pds, strict=True) if pd < 0.3])
    unsaid = packed(trained.home, model.id)
    assert (statuses(unsaid)["Discrimination"], statuses(unsaid)["Fair lending"]) == (
        "act",
        "untested",
    )
    stated = cli(trained.home, "validate", model.id, "--cutoff", "30%")["validation_id"]
    found = statuses(pack_of(trained.home, stated))
    assert (found["Discrimination"], found["Stability"]) == ("watch", "untested")
    assert audit(trained.home, stated).verdict == "verified"
    income = int(next(row for row, pd in zip(LATER, pds, strict=True) if pd < 0.3)["income"])
    one = ["--where", f"income>{income - 1}", "--where", f"income<{income + 1}"]
    refusal = cli(trained.home, "validate", model.id, *one, code=2)["error"]
    assert refusal.startswith("There are under 5 records with an outcome, besides")


def test_a_failing_vintage_and_a_wronged_group_do_not_hide_in_the_total(home):
    rng = random.Random(1)
    old = [row | {"made": f"2019-{n % 12 + 1:02}-15"} for n, row in enumerate(book.loans(800))]
    book.register(home, old, roles=book.ROLES.model_copy(update={"date": "made"}))
    model = book.train(home, all_vintages=True)
    later = [row | {"made": f"2020-{n % 6 + 1:02}-15"} for n, row in enumerate(LATER)]
    for row in later:
        if row["made"] == "2020-06-15":
            row["status"] = rng.choice(LATER)["status"]
        if row["status"] == "default" and rng.random() < 0.4:
            row["sex"] = "male"
    book.register(home, later)
    made = validate(home, model, Vintages(all_vintages=True), "vera")
    pack = pack_of(home, made.validation_id)
    assert statuses(pack)["Discrimination"] == "act"
    assert "lower in the vintage of 2020-06 (0." in finding(pack, "Discrimination")
    assert "The mean PD is too high for sex “female”" in finding(pack, "Fair lending")
    assert "2020-06 has an AUC" in page.render(pack)


def test_few_defaults_conclude_nothing_and_new_blanks_are_named(trained):
    book.register(trained.home, LATER[:50])
    assert packed(trained.home, trained.model_id).conclusion.status == "inconclusive"
    book.register(trained.home, [row | {"income": ""} for row in LATER[50:80]] + LATER[80:600])
    pack = packed(trained.home, trained.model_id)
    first = pack.model.details.quality[0]
    assert (first.name, first.blank, first.blank_at_training) == ("income", 0.05, 0)
    assert finding(pack, "Data quality").endswith("has changed in income.")


def test_a_model_is_tested_alone_when_the_live_one_has_seen_its_loans(live, cli, tmp_path):
    home = live.home
    book.register(home, LATER[:500])
    newer = book.train(home, settings={"exclude": ["debt_ratio"]})
    service.approve(home, newer)
    alone = cli(home, "validate", live.model_id, "--out", "pack.html")
    assert (alone["rows"], alone["live"], alone["challengers"][0]["test"]) == (500, None, None)
    html = (tmp_path / "pack.html").read_text()
    cli(home, "validations", "show", alone["validation_id"], "--out", "again.html")
    assert (tmp_path / "again.html").read_text() == html
    assert alone["conclusion"]["summary"] in html

    book.register(home, LATER[500:1200])
    both = packed(home, live.model_id)
    assert (both.rows, both.live.performance.metrics.rows) == (1200, 700)
    assert "ranks worse" in finding(both, "Challenger")
    with Client(home.path) as client:
        challenged = client.model(newer).validate(challengers=[live.model_id])
        challenged.save(tmp_path / "pack.html")
    assert statuses(challenged)["Challenger"] == "watch"
    assert len(cli(home, "validations", "list", live.model_id)["validations"]) == 2
    with pytest.raises(BadInput, match="itself"):
        packed(home, newer, newer)
    assert audit(home).verdict == "verified"
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[[LATER[600]["loan_id"]]]), "lender")
    assert audit(home).verdict == "verified"
    assert "female" not in page.render(pack_of(home, both.validation_id))


def test_declined_applications_show_the_gap_that_booked_loans_hide(home):
    def applications(count, seed):
        for row in book.loans(count, seed, start=seed * 10_000):
            debt = float(row["debt_ratio"])
            sex = "<b>f" if debt > 0.6 else row["sex"].replace("female", "<b>f")
            yield row | {"sex": sex, "status": "declined" if debt > 0.6 else row["status"]}

    roles = book.ROLES.model_copy(update={"not_booked": ("declined",)})
    book.register(home, list(applications(1200, 1)), roles=roles)
    model = book.train(home)
    book.register(home, later := list(applications(1500, 2)))
    pack = packed(home, model)
    details = pack.model.details
    assert details.not_booked == sum(row["status"] == "declined" for row in later)
    assert (details.applicants, pack.model.score.level) == (1500, "stable")
    [gap] = [group for group in details.fair_lending.groups if group.value == "<b>f"]
    assert gap.high < 0.9
    assert gap.drivers[0].column == "debt_ratio"
    assert "<b>f" not in page.render(pack)
    assert audit(home, pack.validation_id).verdict == "verified"
