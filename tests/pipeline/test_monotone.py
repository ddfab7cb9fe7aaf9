"""A worse applicant never gets a better answer, and neither does one who leaves a field out."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from tapes.samples import real_schema, real_tape

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.reference_scorer import probability_of_default
from scoretrail.ledger.tapes.rows import Rows
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.features.bands import as_bands
from scoretrail.pipeline.features.special_values import special_codes
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.services.loans.table import frame_of
from support.monotone import ROUNDING, pds_with, sweep

JOBS = ["< 1 year", "1 year", "2 years", "5 years", "10+ years"]


@pytest.fixture(params=["auto", "scorecard"])
def recipe(request):
    return request.param


def coded_book(rows=5000):
    rng = np.random.default_rng(1)
    income, job = rng.lognormal(10.5, 0.5, rows).round(), rng.integers(0, 5, rows)
    frame = pd.DataFrame(
        {
            "income": np.where(unknown := rng.random(rows) < 0.06, 99999999, income),
            "debt": (income * rng.lognormal(-1.5, 1, rows)).round(),
            "late_payments": rng.poisson(0.7, rows).astype(float),
            "bankruptcies": (rng.random(rows) < 0.012) * 1.0,
            "time_in_job": pd.array(np.array(JOBS)[job], dtype="str"),
            "housing": rng.integers(1, 5, rows) * 1.0,
            "channel": pd.array(rng.choice(["web", "branch", "broker"], rows), dtype="str"),
            "term": rng.uniform(0, 60, rows).round(),
            **{f"noise_{letter}": rng.normal(size=rows) for letter in "abc"},
        }
    )
    margin = (
        -0.8
        + np.where(unknown, 1, 10.5 - np.log(income))
        + 0.6 * np.log(frame.debt / income)
        + 0.5 * frame.late_payments
        + 2 * frame.bankruptcies
        - 0.25 * job
        + 0.9 * (frame.housing == 2)
        + 0.6 * (frame.channel == "broker")
        + ((frame.term - 30) / 25) ** 2
    )
    bad = (rng.random(rows) < expit(margin)).to_numpy(int)
    frame.loc[np.flatnonzero(bad == 0)[:8], ["late_payments", "channel"]] = None
    return Dataset(frame, bad)


@pytest.fixture(scope="module")
def coded(train):
    made = {}

    def developed(recipe):
        if recipe not in made:
            settings = {"extras": "always"} if recipe == "auto" else {}
            made[recipe] = train(coded_book(), recipe, categories=["housing"], **settings)
        return made[recipe]

    return developed


@cache
def real_book(name):
    schema = real_schema(name)
    rows = [row.values for row in Rows(real_tape(name), schema)][::6]
    frame = frame_of([c for c in schema.columns if c.role in ("feature", "date")], rows)
    dates = frame[schema.name("date")] if schema.name("date") else None
    bad = np.array([schema.is_bad(row) for row in rows], int)
    return Dataset(frame[list(schema.names("feature"))], bad, dates), frame


def test_no_input_gains_by_a_worse_or_blank_value(coded, recipe):
    result = coded(recipe)
    directions = sweep(result.model, coded_book().features)
    assert directions.pop("term", "turning") == "turning" or recipe == "scorecard"
    assert "turning" not in directions.values()
    assert {name: way for name, way in directions.items() if "noise" not in name} == {
        "income": "falling",
        "debt": "rising",
        "late_payments": "rising",
        "bankruptcies": "rising",
        "time_in_job": "falling",
    }
    assert not any(effect.against for effect in result.evaluation.effects)


@pytest.mark.parametrize(
    ("name", "worse", "better"),
    [
        (
            "lendingclub_2007_2011.csv.gz",
            {"pub_rec_bankruptcies", "delinq_2yrs", "dti", "inq_last_6mths", "revol_util"},
            {"annual_inc", "fico_range_low"},
        ),
        ("taiwan.csv", {"PAY_0", "PAY_2"}, {"LIMIT_BAL", "PAY_AMT1"}),
    ],
)
def test_no_input_of_a_real_book_gains_by_a_worse_or_blank_value(
    train, recipe, name, worse, better
):
    data, frame = real_book(name)
    result = train(data, recipe)
    free = {effect.column for effect in result.evaluation.effects if effect.shape == "free"}
    assert not free & (worse | better)
    directions = sweep(result.model, frame, free)
    turning = {effect.column for effect in result.evaluation.effects if effect.shape == "turning"}
    assert {name for name, way in directions.items() if way == "turning"} <= turning
    assert {directions.get(name) or "rising" for name in worse} == {"rising"}
    assert {directions.get(name) or "falling" for name in better} == {"falling"}
    assert sum(bool(directions.get(name)) for name in worse | better) >= 2


def test_a_code_a_declared_category_and_a_rare_flag_have_their_own_effects(coded, recipe):
    model, applicants = coded(recipe).model, coded_book().features[:200]
    assert model.columns["income"].special == (99999999,)
    unknown, middle = pds_with(model, applicants, "income", [99999999, 36000]).mean(axis=1)
    assert unknown > middle + 0.08
    homes = pds_with(model, applicants, "housing", [1.0, 2.0, 3.0]).mean(axis=1)
    assert homes[1] > homes[[0, 2]].max() + 0.08
    clean, bankrupt = pds_with(model, applicants, "bankruptcies", [0.0, 1.0]).mean(axis=1)
    assert bankrupt > clean + 0.15


def test_a_scorecard_keeps_no_characteristic_that_says_nothing(coded):
    assert not [name for name in coded("scorecard").model.columns if "noise" in name]


def test_a_column_whose_direction_would_be_a_guess_is_left_out(coded):
    dropped = coded("auto").evaluation.dropped
    assert (
        sum("no steady direction" in why for name, why in dropped.items() if "noise" in name) >= 2
    )


def test_the_reference_scorer_reads_bands_codes_and_odd_values_alike(coded, recipe):
    model, frame = coded(recipe).model, coded_book().features[:60].copy()
    frame.loc[:3, "income"] = [-5, 1e12, np.nan, 0]
    frame.loc[4:5, ["time_in_job", "channel"]] = [["3 years", "post"], [None, None]]
    frame.loc[6:8, "housing"] = [9, np.nan, 2.5]
    document = json.loads(model_file.dumps(model))
    rows = frame.astype(object).map(lambda v: None if pd.isna(v) else str(v).removesuffix(".0"))
    rows = rows.replace({np.nan: None})
    slow = [probability_of_default(document, row) for row in rows.to_dict("records")]
    assert slow == pytest.approx(model.predict_pd(frame), abs=1e-9, rel=0)


def test_a_few_good_loans_earn_a_category_nothing(train, recipe):
    data = coded_book(2500)
    data.features.loc[np.flatnonzero(data.bad == 0)[20:28], "channel"] = "post"
    pds = pds_with(train(data, recipe).model, data.features[:100], "channel", ["post", "web"])
    assert pds[0].mean() >= pds[1].mean() - 0.01


def test_a_blank_or_a_code_with_few_defaults_expected_earns_nothing(train, recipe):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.uniform(0, 100, 5000).round() for name in ("ltv", "dti")})
    bad = (rng.random(5000) < expit(-8 + 0.04 * (frame.ltv + frame.dti))).to_numpy(int)
    frame.loc[:54, "ltv"], frame.loc[100:135, "dti"] = np.nan, 999
    model = train(Dataset(frame, bad), recipe).model
    for name, odd in (("ltv", np.nan), ("dti", 999.0)):
        pds = pds_with(model, frame[200:300], name, [odd, 100.0])
        assert (pds[0] >= pds[1] - ROUNDING).all()


def test_a_cliff_gets_a_bin_although_all_are_taken(train):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dti": rng.uniform(0, 100, 4000).round(1)})
    bad = (rng.random(4000) < np.where(frame.dti > 98.5, 0.97, frame.dti / 250)).astype(int)
    model = train(Dataset(frame, bad), "scorecard", max_bins=4).model
    pds = model.predict_pd(pd.DataFrame({"dti": np.arange(0, 100, 0.5)}))
    assert len(set(pds)) == 4
    assert pds[-1] > 0.8 > 0.5 > pds[-10]


def test_a_run_leaves_out_a_column_whose_values_tell_sex(train):
    data = coded_book(1000)
    data.features["party"] = pd.array(np.where(data.bad, "Female", "Male"), dtype="str")
    data.features.loc[::3, "party"] = "Female"
    assert train(data, "scorecard").evaluation.excluded["party"] == "its values tell sex"
    with pytest.raises(BadInput, match="cannot force 'party' in: its values tell sex"):
        train(data, "scorecard", force=["party"])


def test_the_user_sets_a_direction_or_lifts_them_all(train):
    data = coded_book(2500)
    chosen = train(data, "auto", directions={"term": "rising", "debt": "falling"})
    found = sweep(chosen.model, data.features)
    assert (found["term"], found.get("debt") or "falling") == ("rising", "falling")
    free = train(data, "auto", monotone=False).evaluation
    assert {effect.shape for effect in free.effects} == {"free", "unordered"}
    assert any(effect.against for effect in free.effects)
    with pytest.raises(BadInput, match="'channel', whose values have no order"):
        train(data, directions={"channel": "rising"})
    with pytest.raises(BadInput, match="no such column"):
        train(data, directions={"incme": "falling"})


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        ("auto", "age"),
        ("scorecard", "year_of_birth"),
        ("bacs", "year_of_birth"),
        ("lr-stack", "age"),
    ],
)
def test_an_age_that_is_put_back_never_costs_an_older_applicant(loans, train, recipe, name):
    data, _ = loans()
    age = np.random.default_rng(0).uniform(20, 65, 1200).round() + 15 * data.bad

    def as_given(years):
        return years if name == "age" else 2020 - years

    data = replace(data, features=data.features.assign(**{name: as_given(age)}))
    assert name not in train(data).model.columns
    model = train(replace(data, confirmed=frozenset([name])), recipe).model
    applicants = data.features.assign(issued=data.dates)[:100]
    pds = pds_with(model, applicants, name, as_given(np.array([21.0, 30, 50, 61, 62, 75, 100])))
    assert (pds[4:].max(axis=0) <= pds[:4].min(axis=0) + ROUNDING).all()


@pytest.mark.parametrize(
    ("quantities", "codes"),
    [
        (lambda rng: rng.lognormal(10, 1, 3000).round(), (99999999,)),
        (lambda rng: rng.normal(650, 60, 3000).round(), (-9999, -8888)),
        (lambda rng: -rng.integers(0, 15000, 3000), (365243,)),
        (lambda rng: rng.integers(0, 120, 3000), (-9, -8, -7)),
        (lambda rng: rng.integers(0, 14, 3000), (-9, -8, -7)),
        (lambda rng: rng.integers(33, 95, 3000), (-9,)),
        (lambda rng: rng.choice([499, 999, 1999, 4999, 9999], 3000), ()),
        (lambda rng: rng.poisson(0.5, 3000), (96, 98)),
        (lambda rng: rng.lognormal(8, 2, 3000).round(), ()),
        (lambda rng: rng.choice([12, 36, 60, 360], 3000), ()),
        (lambda rng: rng.integers(-2, 9, 3000), ()),
    ],
)
def test_special_codes_are_told_from_long_tails(quantities, codes):
    values = np.append(quantities(np.random.default_rng(0)), np.repeat(codes, 60))
    assert special_codes(values.astype(float)) == codes


@pytest.mark.parametrize(
    "levels",
    [
        JOBS,
        ["under 100", "100-499", "500-999", "1,000 or more"],
        ["under 6 months", "1 to 2 years", "more than 2 years"],
        ["low", "medium", "high"],
        ["emp_lt_1", "emp_1", "emp_2", "emp_ge_10"],
        ["trialperiod", "upto1year", "upto2years", "upto5years", "morethan5years"],
    ],
)
def test_bands_are_put_in_order(levels):
    assert as_bands("band", tuple(sorted(levels))).levels == tuple(levels)


def test_names_that_hold_numbers_are_no_bands():
    assert as_bands("purpose", ("A40", "A41", "A410", "A42")) is None
