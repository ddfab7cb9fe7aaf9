"""A model learns only what was known at application, from loans old enough to have defaulted."""

import datetime
import math
import random

import numpy as np
import pytest

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.maturity import TOO_YOUNG, months_after
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.services.monitoring.monitor import monitor
from scoretrail.pipeline.services.prediction import Predictor
from support import book, service
from support.checks import audit

ROLES = book.ROLES.model_copy(update={"date": "opened"})
TERM = 36


def running_book(count, oldest, youngest=0, seed=0, start=0):
    """Loans of three years as they stand today, and their true PDs over their whole lives.

    A default is as likely in any month of the term, and few loans are prepaid.
    """
    rng, rows, pds = random.Random(seed), [], []
    for number in range(start, start + count):
        age, debt = rng.randint(youngest, oldest), rng.random()
        opened = months_after(str(datetime.date(2025, 6, rng.randint(1, 28))), -age)
        pds.append(1 / (1 + math.exp(2.8 - 3 * debt)))
        is_bad = rng.random() < pds[-1]
        end = rng.randint(1, TERM) if is_bad or rng.random() < 0.1 else TERM
        status = "current" if end > age else "default" if is_bad else "repaid"
        rows.append(
            {
                "loan_id": f"L{number}",
                "opened": str(opened),
                "debt_ratio": f"{debt:.3f}",
                "amount": str(rng.randrange(1000, 20000)),
                "status": status,
                "default_date": str(months_after(str(opened), end)) * (status == "default"),
            }
        )
    return rows, np.array(pds)


def evaluation_of(home, model_id):
    return Evaluation.model_validate_json(book.artefact(home, model_id, "evaluation").read_bytes())


def mean_pd(home, model_id, rows):
    predictor = Predictor.open(home, model_id)
    return predictor.model.pd(predictor.readings(rows)).mean()


def test_the_mean_pd_is_true_although_young_loans_are_open(home, cli):
    rows, pds = running_book(5000, oldest=72)
    book.register(home, rows, roles=ROLES)
    mature, windowed = book.train(home), book.train(home, window=18)
    assert mean_pd(home, mature, rows) == pytest.approx(pds.mean(), rel=0.1)
    assert mean_pd(home, windowed, rows) == pytest.approx(pds.mean() / 2, rel=0.1)
    assert mean_pd(home, book.train(home, all_vintages=True), rows) > 1.2 * pds.mean()

    report = evaluation_of(home, mature)
    assert report.left_out[TOO_YOUNG] == sum(row["opened"] >= "2022-07" for row in rows)
    assert sum(period.used for period in report.maturity.periods) == report.rows
    assert report.maturity.periods[0].curve[-1] == pytest.approx(pds.mean(), abs=0.05)
    assert "within 18 months" in evaluation_of(home, windowed).maturity.horizon
    assert TOO_YOUNG in cli(home, "models", "show", mature, text=True)
    assert audit(home, deep=True).verdict == "verified"
    assert cli(home, "reproduce", windowed)["outcome"] == "reproduced"


def test_a_stored_report_gives_its_advice_in_words_that_fit_every_way_in(home):
    rows = running_book(1500, oldest=72)[0]
    for row in rows:
        row["closed_on"] = row.pop("default_date")
    tape_date = datetime.date(2025, 3, 31)
    book.register(home, rows, roles=ROLES.model_copy(update={"tape_date": tape_date}))
    lag, late = "with the fact closed_on.lag=DAYS.", "give a later tape date."
    cautions = evaluation_of(home, book.train(home, window=18, outcome_date="closed_on")).cautions
    assert all(any(each.endswith(advice) for each in cautions) for advice in (lag, late))

    shifting = evaluation_of(home, book.train(home, all_vintages=True)).cautions
    assert any("Training with a window, or only on older loans" in each for each in shifting)

    undated = [{name: row[name] for name in ("loan_id", "debt_ratio", "status")} for row in rows]
    book.register(home, undated, "undated")
    horizon = evaluation_of(home, book.train(home, "undated")).maturity.horizon
    assert "Name the portfolio's date column" in horizon


def test_a_book_with_nothing_mature_is_told_how_to_go_on(home):
    book.register(home, running_book(1500, oldest=24)[0], roles=ROLES)
    with pytest.raises(BadInput, match="--window MONTHS"):
        book.train(home)
    with pytest.raises(BadInput, match="'amount' is no column of dates"):
        book.train(home, window=12, outcome_date="amount")
    assert book.train(home, window=12)


def test_what_follows_the_loans_life_or_the_calendar_is_no_feature(home):
    rng, (rows, _) = random.Random(0), running_book(1500, oldest=72)
    for row in rows:
        opened = datetime.date.fromisoformat(row["opened"])
        age = (datetime.date(2025, 7, 1) - opened).days // 30
        row["XS_recoveries"] = str(rng.randrange(1, 900) * (row["status"] == "default"))
        row["XS_extras"] = str(rng.randrange(50))
        row["income_so_far"] = f"{min(age, TERM) * rng.uniform(20, 60):.0f}"
        row["period"], row["ticks"] = f"Q{(opened.month + 2) // 3} {opened.year}", str(age)
    book.register(home, rows, roles=ROLES)
    report = evaluation_of(home, book.train(home))
    assert set(report.features) - {"amount"} == {"debt_ratio"}
    assert {"XS_recoveries", "XS_extras", "income_so_far", "period", "ticks"} <= {
        *report.excluded,
        *report.dropped,
    }


def test_a_column_that_later_tapes_keep_changing_is_no_feature(home):
    rng, rows = random.Random(0), book.loans(500)
    book.register(home, rows)
    corrected = [row | {"income": str(int(row["income"]) + 1)} for row in rows]
    for _ in range(2):
        later = [row | {"accounts": str(rng.randrange(12))} for row in corrected]
        book.register(home, later, amend=True)
    report = evaluation_of(home, book.train(home))
    assert "later tapes change it" in report.excluded["accounts"]
    assert "income" in report.features


def test_monitoring_judges_a_model_only_by_mature_loans(home):
    book.register(home, running_book(2500, oldest=90, youngest=50)[0], roles=ROLES)
    service.enrol(home)
    service.approve(home, book.train(home), cutoff="0.9")
    young, _ = running_book(1200, oldest=20, seed=1, start=10_000)
    service.decide(home, young)
    book.register(home, young)
    result = monitor(home, "loans")
    assert (result.too_young, result.performance, result.alerts) == (1200, None, ())


def test_a_blank_that_only_old_loans_had_wins_no_approval(home):
    rows, _ = running_book(1500, oldest=100, youngest=40)
    old = [row | {"debt_ratio": ""} if row["opened"] < "2018-06" else row for row in rows]
    book.register(home, old, roles=ROLES)
    service.enrol(home)
    service.approve(home, book.train(home), cutoff="0.35")
    risky, blank = service.decide(home, [rows[0] | {"debt_ratio": v} for v in ("0.98", "")])
    assert (risky.decision, blank.decision) == ("decline", "refer")
    assert blank.reasons[0].text == "debt_ratio is missing"


@pytest.mark.parametrize("tape", ["open are good", "open are good, undated", "open are left out"])
def test_young_vintages_are_found_in_a_tape_that_shows_nothing_open(home, tape):
    rows, pds = running_book(4000, oldest=96)
    if tape == "open are left out":
        rows = [row for row in rows if row["status"] != "current"]
    rows = [row | {"status": row["status"].replace("current", "repaid")} for row in rows]
    if tape.endswith("undated"):
        rows = [row | {"default_date": ""} for row in rows]
    book.register(home, rows, roles=ROLES)
    assert mean_pd(home, book.train(home), rows) == pytest.approx(pds.mean(), rel=0.1)
