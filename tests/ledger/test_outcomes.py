"""A tape as lenders keep it gives its true bad rate, or a refusal that names the cause."""

import datetime
import math
import random
from collections import Counter

import orjson
import pytest

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.maturity import NOT_BOOKED, UNDATED, months_after
from scoretrail.ledger.formats.moments import days_after
from scoretrail.ledger.records import snapshots
from scoretrail.ledger.records.observation import observed_until
from scoretrail.ledger.records.period import Vintages
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training.job import TrainingRequest
from scoretrail.pipeline.services.validation.validations import validate
from support import book
from support.checks import audit
from support.dated_book import END, MONTHLY, ROLES, Habits, revise, tape_of

TRUE = 1 - (1 - MONTHLY) ** 12
"""The share of loans that default within a year."""


def outcomes(home, portfolio="loans", window=12, **period):
    request = TrainingRequest(window=window, **period)
    taken = snapshots.verified(
        home, portfolio, request, needs_outcome=True, mature=request.maturity
    )
    rule = taken.manifest.rule
    return [rule.is_bad(taken.schema, orjson.loads(each.content)) for each in taken.records], taken


def assert_true(bad):
    assert sum(bad) / len(bad) == pytest.approx(
        TRUE, abs=3 * math.sqrt(TRUE * (1 - TRUE) / len(bad))
    )


@pytest.mark.parametrize("seed", range(16))
def test_any_tape_gives_its_true_rate_or_a_refusal_that_names_the_cause(home, seed):
    rng = random.Random(seed)
    habits = Habits(
        months=rng.choice([18, 24, 40]),
        declined=rng.choice([0, 0.4]),
        declined_label=rng.choice(["Declined", "Not taken up", "D9", ""]),
        open_label=rng.choice(["current", "Active", "A1"]),
        cured=rng.choice([0, 0.5]),
        typos=rng.choice([0, 0.002, 0.02]),
        gaps=rng.choice([0, 0, 0.3]),
        no_date=rng.choice(["", "9999-12-31", "1900-01-01"]),
        by_month=rng.random() < 0.25,
    )
    habits.no_date = "" if habits.by_month else habits.no_date
    book.register(home, tape_of(habits, 2500, seed), roles=ROLES)
    try:
        bad, _ = outcomes(home)
    except BadInput as refusal:
        said = str(refusal)
    else:
        assert not habits.gaps
        assert_true(bad)
        return
    is_unsaid = habits.declined and habits.declined_label in ("D9", "")
    causes = {"--not-booked": is_unsaid or habits.open_label == "A1", "no date in": habits.gaps}
    assert {cause for cause in causes if cause in said} == {c for c in causes if causes[c]}
    if not habits.gaps:
        revise(home, open=(habits.open_label,), not_booked=(habits.declined_label,))
        assert_true(outcomes(home)[0])


def test_declines_and_cures_reach_the_pd_and_the_audit(home, cli):
    rows = tape_of(Habits(declined=0.4, cured=0.5), 3000)
    summary = book.register(home, rows, roles=ROLES)
    declined = sum(row["status"] == "Declined" for row in rows)
    cured = sum(row["status"] != "default" and bool(row["default_date"]) for row in rows)
    assert (summary.not_booked, summary.cured) == (declined, cured)
    model = book.train(home, window=12)
    predictor = Predictor.open(home, model)
    assert predictor.model.pd(predictor.readings(rows)).mean() == pytest.approx(TRUE, abs=0.03)
    assert predictor.evaluation().left_out[NOT_BOOKED] == declined
    assert audit(home, deep=True).verdict == "verified"
    assert cli(home, "reproduce", model)["outcome"] == "reproduced"


def test_cures_count_in_a_tape_that_lists_its_defaults_first(home):
    rows = tape_of(Habits(months=60, cured=0.5), 4000)
    book.register(home, sorted(rows, key=lambda row: not row["default_date"]), roles=ROLES)
    assert_true(outcomes(home)[0])


def test_one_late_date_ages_nothing_and_is_named(home):
    rows = tape_of(Habits())
    book.register(home, rows, "clean", roles=ROLES)
    young = next(row for row in rows if row["default_date"] and row["opened"] > "2024")
    young["default_date"] = "2026-03-04"
    [remark] = (r for r in book.register(home, rows, roles=ROLES).remarks if "tape" in r)
    assert "'2026-03-04'" in remark
    assert outcomes(home)[0] == outcomes(home, "clean")[0]


def test_a_stated_tape_date_holds_for_the_records_of_its_time(home):
    book.register(home, tape_of(Habits()), roles=ROLES.model_copy(update={"tape_date": END}))
    block = f"block:{home.chain.head()[0]}"
    revise(home, tape_date="2024-07-31")
    assert str(outcomes(home)[1].manifest.rule.maturity.until) == "2023-07-31"
    assert str(outcomes(home, as_of=block)[1].manifest.rule.maturity.until) == "2023-06-30"
    with pytest.raises(BadInput, match="lies in the future"):
        revise(home, tape_date="2999-01-01")


def test_loans_that_were_made_after_the_defaults_stop_age_nothing(home):
    rows = tape_of(Habits())
    later = {"status": "current", "default_date": ""}
    rows += [
        row | later | {"loan_id": f"N{n}", "opened": str(END + datetime.timedelta(days=n))}
        for n, row in enumerate(rows[:360])
    ]
    book.register(home, rows, roles=ROLES)
    assert outcomes(home)[1].manifest.rule.maturity.until <= months_after(str(END), -12)


def test_the_dwindling_defaults_of_a_closed_book_are_no_slips():
    rng, start = random.Random(0), datetime.date(2015, 1, 1)
    days = [start + datetime.timedelta(days=rng.expovariate(1 / 250)) for _ in range(6000)]
    end = observed_until(Counter([str(start)]), Counter(map(str, days)))
    assert sum(day > end for day in days) < 30


def test_undated_defaults_count_once_the_user_says_how(home):
    rows = tape_of(Habits(gaps=0.3))
    book.register(home, rows, roles=ROLES)
    revise(home, undated_as_bad=True)
    bad, taken = outcomes(home)
    assert taken.manifest.left_out.keys() == {"too young to have had time to default"}
    assert sum(bad) / len(bad) > TRUE - 0.02


def test_a_date_that_may_be_a_cure_or_a_repayment_is_asked_about(home):
    rows = [row | {"dt_x": row.pop("default_date")} for row in tape_of(Habits(cured=0.4))]
    book.register(home, rows, roles=ROLES)
    with pytest.raises(BadInput, match=r"--fact dt_x\.meaning=default-date"):
        outcomes(home, outcome_date="dt_x")
    revise(home, fact=("dt_x.meaning=default-date",))
    assert_true(outcomes(home)[0])


def test_an_import_names_the_loans_that_go_from_bad_to_good(home):
    rows = tape_of(Habits(), 200)
    book.register(home, rows, roles=ROLES)
    kept, lost = [row for row in rows if row["status"] == "default"][:2]
    cures = [kept | {"status": "current"}, lost | {"status": "repaid", "default_date": ""}]
    summary = book.register(home, cures, roles=ROLES, amend=True)
    assert (summary.cured, summary.no_longer_bad_keys) == (1, (lost["loan_id"],))
    assert any(repr(lost["loan_id"]) in remark for remark in summary.remarks)


def forgotten(row):
    """As a system has it that keeps no trace of half of its defaults, since they were cured."""
    is_cured = row["status"] == "default" and row["debt"] < "0.5"
    return row | {"status": "repaid", "default_date": ""} if is_cured else row


@pytest.mark.parametrize("is_dated", [True, False])
def test_defaults_that_amendments_took_away_are_asked_about(home, is_dated):
    rows, asked = tape_of(Habits()), {"window": 12 if is_dated else None}
    cures = list(map(forgotten, rows))
    for row in () if is_dated else (*rows, *cures):
        row.pop("default_date", None)
    for name in ("cured", "corrected"):
        book.register(home, rows, name, roles=ROLES)
        before = sum(outcomes(home, name, **asked)[0])
        book.register(home, cures, name, roles=ROLES, amend=True)
        with pytest.raises(BadInput, match=r"--amend --cured.*status\.corrected=\d+"):
            outcomes(home, name, **asked)
    assert book.register(home, cures, "cured", amend=True, cured=True, roles=ROLES).amended
    assert not book.register(home, cures, "cured", amend=True, cured=True, roles=ROLES).amended
    assert sum(outcomes(home, "cured", **asked)[0]) == before
    revise(home, "corrected", fact=("status.corrected=15",))
    with pytest.raises(BadInput, match="--amend --cured"):
        outcomes(home, "corrected", **asked)
    revise(home, "corrected", fact=("status.corrected=1500",))
    assert sum(outcomes(home, "corrected", **asked)[0]) < 0.7 * before


@pytest.mark.parametrize(
    ("column", "lag", "dated"),
    [("closed_on", 180, "repaid"), ("closed_on", 180, None), ("last_paid_on", -120, "repaid")],
)
def test_a_date_that_is_not_the_defaults_own_needs_its_lag(home, column, lag, dated):
    rows = tape_of(Habits(months=48), 4000)
    for row in rows:
        row[column] = str(months_after(row["opened"], 18)) if row["status"] == dated else ""
        if defaulted := row.pop("default_date"):
            row[column] = str(days_after(defaulted, lag))
            if row[column] > str(END):
                row |= {"status": "current", column: ""}
    book.register(home, rows, roles=ROLES.model_copy(update={"tape_date": END}))
    with pytest.raises(BadInput, match=rf"--fact {column}\.lag={lag}"):
        outcomes(home)
    as_it_is = outcomes(home, outcome_date=column)[0]
    assert abs(sum(as_it_is) / len(as_it_is) - TRUE) > 0.04
    with pytest.raises(BadInput, match=f"must be {lag}"):
        revise(home, fact=(f"{column}.lag={-lag}",))
    revise(home, fact=(f"{column}.lag={lag}",))
    assert_true(outcomes(home)[0])


@pytest.mark.parametrize(
    ("name", "usual"), [("dpd", 90), ("DaysLate", 90), ("months_in_arrears", 3)]
)
def test_active_loans_that_are_far_past_due_are_asked_about(home, name, usual):
    rows = tape_of(Habits(months=60))
    defaults = sum(row["status"] == "default" for row in rows)
    for number, row in enumerate(rows):
        row[name] = "1" if number % 20 == 0 else "0"
        if row["default_date"] and number % 2:
            row |= {"status": "Active", "default_date": "", name: str(usual + number % 5)}
    book.register(home, rows, roles=ROLES)
    for window in (12, None):
        with pytest.raises(BadInput, match=rf"--fact {name}\.default_at={usual}"):
            outcomes(home, window=window)
    revise(home, fact=(f"{name}.default_at={usual}",))
    with pytest.raises(BadInput, match=r"(?s)have no date in.*default_date\.lag=90"):
        outcomes(home)
    assert sum(outcomes(home, window=None, all_vintages=True)[0]) == defaults
    revise(home, fact=(f"{name}.default_at=none",))
    assert sum(outcomes(home, window=None, all_vintages=True)[0]) < 0.7 * defaults


def test_a_leak_of_the_label_is_found_although_later_defaults_count_as_good(home):
    rng, rows = random.Random(0), tape_of(Habits(months=40))
    for row in rows:
        row["x"] = str(rng.randrange(1, 900) if row["status"] == "default" else 0)
    book.register(home, rows, roles=ROLES)
    model = book.train(home, window=6, settings={"force": ["debt"]})
    assert "x" not in Predictor.open(home, model).model.inputs
    with pytest.raises(BadInput, match="within 6 months"):
        validate(home, model, Vintages(all_vintages=True), "validator")


def stale(row):
    """As a tape of the end of 2022 had the loan, if it was made by then."""
    is_unseen = row["opened"] < "2023" < row["default_date"]
    return row | {"status": "current", "default_date": ""} if is_unseen else row


def dated_by_extract(row):
    return row | {"default_date": str(END)} if row["default_date"][-1:] in tuple("123") else row


def due_to_end(row):
    return row | {"default_date": "", "end_date": str(months_after(row["opened"], 18))}


@pytest.mark.parametrize(
    ("kept", "roles", "message"),
    [
        (stale, {}, "made by the end of 2022-12, 0 defaulted after that"),
        (dict, {"tape_date": datetime.date(2025, 6, 30)}, "made by the end of 2024-06"),
        (dated_by_extract, {}, "defaults are dated 2024-06-30"),
        (due_to_end, {}, "open loans have a date in 'end_date'"),
        (lambda row: row | {"status": row["status"].replace("current", "120 DPD")}, {}, "--bad"),
    ],
)
def test_outcomes_that_cannot_be_as_they_stand_are_refused(home, kept, roles, message):
    rows = list(map(kept, tape_of(Habits(), 2000)))
    book.register(home, rows, roles=ROLES.model_copy(update=roles))
    with pytest.raises(BadInput, match=message):
        outcomes(home)


def test_a_bad_rate_that_fell_long_before_the_tapes_date_makes_no_loan_young(home):
    rng, rows = random.Random(0), []
    for number in range(2000):
        year = 2010 + number % 5
        status = "default" if rng.random() < (0.18 if year < 2013 else 0.03) else "repaid"
        rows.append({"loan_id": f"L{number}", "opened": f"{year}-06-01", "status": status})
    book.register(home, rows, roles=ROLES)
    assert len(outcomes(home, window=None)[0]) == 1200
    revise(home, tape_date=END)
    assert len(outcomes(home, window=None)[0]) == 2000


def test_defaults_that_are_dated_at_each_years_end_are_no_sign_of_a_stale_tape(home):
    rng, rows = random.Random(0), []
    for number in range(2400):
        year, is_bad = 2019 + number % 4, rng.random() < 0.15
        row = {"loan_id": f"L{number}", "opened": f"{year}-{rng.randint(1, 12):02}-05"}
        row["status"] = "default" if is_bad else "repaid"
        rows.append(row | {"default_date": f"{year}-12-31" if is_bad else ""})
    book.register(home, rows, roles=ROLES)
    bad, _ = outcomes(home)
    assert sum(bad) / len(bad) == pytest.approx(0.15, abs=0.02)


def test_a_code_for_no_origination_makes_no_loan_mature(home):
    rows = tape_of(Habits())
    rows.sort(key=lambda row: row["opened"])
    rows = [row | {"opened": "1900-01-01"} if row["opened"] > "2024" else row for row in rows]
    book.register(home, rows, roles=ROLES)
    assert outcomes(home)[1].manifest.left_out[UNDATED] == sum(r["opened"] < "2000" for r in rows)


def test_a_condition_with_a_point_between_thousands_is_asked_about(home):
    book.register(home, book.loans(50))
    with pytest.raises(BadInput, match="two ways"):
        book.snapshot(home, where="income>=30.000")
    rule = book.snapshot(home, where="income>=1.1250").manifest.rule
    assert book.snapshot(home, where=rule.population).manifest.rule == rule
