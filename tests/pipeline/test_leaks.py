"""Columns written with hindsight go, whatever their names. Strong honest ones stay."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from tapes.samples import REAL, real_schema, real_tape

from scoretrail.ledger.tapes.rows import Rows
from scoretrail.pipeline.automl.eligibility import eligible
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.features.facts import facts_of
from scoretrail.pipeline.leaks import screen as screening


def screen(features, bad, dates, confirmed, known=()):
    facts = facts_of(features.assign(**dict.fromkeys(known, 0.0)))
    return screening.screen(features, bad, dates, facts, confirmed, known)


def book(seed=0, size=3_000, base=-2.5):
    """Honest columns, several of them strong, then the outcome and the dates of origination."""
    chance = np.random.default_rng(seed)
    risk, noise = chance.normal(size=(2, size))
    bad = chance.random(size) < 1 / (1 + np.exp(-base - 2.2 * risk))
    made = pd.Series(
        pd.Timestamp("2020-01-01") + pd.to_timedelta(chance.integers(0, 700, size), "D")
    )
    amount = np.round(chance.lognormal(9 + 0.1 * risk, 0.7), -1)
    term = chance.choice([12.0, 36.0, 60.0], size)
    honest = {
        "amount": amount,
        "term": term,
        "instalment": np.round(amount * (1.2 + 0.03 * risk) / term, 2),
        "collateral": np.round(amount * np.exp(0.5 - 0.12 * risk + 0.03 * noise)),
        "score": np.round(690 - 40 * risk),
        "other_score": np.round(690 - 15 * risk + 35 * noise),
        "grade": pd.Series(pd.cut(risk + 0.3 * noise, 7, labels=list("ABCDEFG"))).astype("str"),
        "flag": np.where(chance.random(size) < 0.87, bad, ~bad).astype(float),
        "income": np.where(
            chance.random(size) < np.where(bad, 0.6, 0.1), np.nan, 5e4 + 1e4 * noise
        ),
        "guarantor": ((risk < -1.2) & ~bad).astype(float),
        "born": made - pd.to_timedelta(chance.integers(7_000, 25_000, size), "D"),
        "matures": made + pd.to_timedelta(np.round(term * 30.44), "D"),
    }
    return pd.DataFrame(honest), bad, made


def leaks(honest, bad, made):
    chance = np.random.default_rng(1)
    share, other = chance.random((2, len(bad)))
    amount = honest["amount"]
    return {
        "a copy": bad.astype(float),
        "a noisy copy": np.where(share < 0.01, ~bad, bad).astype(float),
        "a status": pd.Series(np.where(bad, "W", np.where(share < 0.5, "P", "E")), dtype="str"),
        "a code in the middle": np.where(bad, 2.0, np.where(share < 0.5, 1.0, 3.0)),
        "days behind": np.where(bad & (other < 0.7), 90 + 200 * share, 30 * share).round(),
        "non-zero for some bad loans": np.where(bad & (share < 0.1), amount * other, 0.0),
        "filled for some bad loans": np.where(bad & (share < 0.1), other, np.nan),
        "filled for good loans": np.where(~bad & (share < 0.7), other, np.nan),
        "a value of its own": np.where(bad & (share < 0.25), 72.0, 12 * np.ceil(4 * other)),
        "a later date": made + pd.to_timedelta((900 * share).round(), "D"),
        "principal back": amount * np.where(bad, 0.9 * share, 1),
        "cash back": amount * np.where(bad, 1.05 * share, 1.02 + 0.3 * other),
        "a later score": honest["score"] + np.where(bad, -130 * share, 0) + 130 * (other - 0.5),
    }


@pytest.mark.parametrize("size", [100, 400, 3_000, 20_000])
@pytest.mark.parametrize("base", [-5, -2.5, 0])
def test_strong_honest_columns_stay(size, base):
    for seed in range(3):
        assert screen(*book(seed, size, base), frozenset()) == {}


@pytest.mark.parametrize("kind", leaks(*book()))
def test_a_leak_goes_without_the_help_of_its_name(kind):
    honest, bad, made = book()
    features = honest.assign(x=leaks(honest, bad, made)[kind])
    assert list(screen(features, bad, made, frozenset())) == ["x"]
    assert screen(features, bad, made, frozenset({"x"})) == {}


def test_the_parts_of_a_leaked_total_go_with_it():
    honest, bad, made = book()
    principal = leaks(honest, bad, made)["principal back"].round(2)
    interest = (honest["amount"] * np.random.default_rng(2).random(len(bad)) / 5).round(2)
    features = honest.assign(a=principal, b=interest, c=principal + interest)
    assert screen(features, bad, made, frozenset())["b"] == "is part of c, a leak"


def left_out(features, bad, **more):
    return dict(eligible(Dataset(features, bad.astype(int), **more), Settings()).excluded)


def test_what_is_left_of_a_leak_goes_and_what_it_was_taken_from_stays():
    honest, bad, _ = book()
    chance = np.random.default_rng(3)
    repaid = (honest["amount"] * chance.random(len(bad))).round(2)
    age = chance.integers(0, 12, len(bad)).astype(float)
    features = honest.drop(columns="born").assign(
        a=honest["amount"] - repaid, b=honest["term"] - age, loan_age=age
    )
    assert left_out(features, bad, later=pd.DataFrame({"repaid": repaid})) == {
        "a": "differs from amount by repaid, a leak",
        "b": "differs from term by loan_age, a leak",
    }
    assert left_out(features, bad, confirmed=frozenset({"b"})) == {}


def test_a_shuffled_serial_number_goes_and_an_amount_that_never_repeats_stays():
    chance, (_, bad, _) = np.random.default_rng(4), book()
    serial, cents = (chance.choice(top, len(bad), replace=False) for top in (20_000, 10**8))
    features = pd.DataFrame({"a": serial + 70_000, "b": cents, "c": serial / 100}, dtype=float)
    assert left_out(features, bad) == {"a": "an identifier"}


def test_the_reason_does_not_depend_on_the_order_of_the_known_leaks():
    honest, bad, made = book()
    features, known = honest.assign(sv_fee=honest["term"]), ["sv_loss", "sv_paid"]
    found = [screen(features, bad, made, frozenset(), each) for each in (known, known[::-1])]
    assert found == [{"sv_fee": "belongs to the same family as sv_loss, a leak"}] * 2


@pytest.mark.parametrize(
    "name",
    [
        *("Modification Flag", "Remaining Months to Legal Maturity", "Estimated LTV"),
        *("Servicer Name", "WEEKDAY_APPR_PROCESS_START", "ApplicationSignedHour"),
    ],
)
def test_a_name_from_servicing_or_the_calendar_goes_without_its_namesakes(name):
    honest, bad, made = book(size=400)
    others = dict.fromkeys(("Original LTV", "NrOfDependants", "hours_worked"), honest["term"])
    features = honest.assign(**others, **{name: honest["term"]})
    assert list(screen(features, bad, made, frozenset(), ["NrOfReminders"])) == [name]


def test_a_fitting_name_lowers_the_bar():
    honest, bad, made = book()
    features = honest.rename(columns={"score": "current_score", "term": "recoveries"})
    assert list(screen(features, bad, made, frozenset())) == ["recoveries", "current_score"]


def test_the_origination_date_is_found_by_its_name():
    honest, bad, made = book()
    features = honest.assign(issued=made, x=leaks(honest, bad, made)["a later date"])
    assert list(screen(features, bad, None, frozenset())) == ["x"]


@pytest.mark.filterwarnings("error")
def test_degenerate_tables():
    honest, bad, made = book(size=200)
    odd = honest.assign(empty=np.nan, zero=0.0, never=made.where(made.isna()), huge=1e99)
    for features in (odd, odd[[]], odd[["grade"]], odd[["zero"]]):
        assert screen(features, bad, made, frozenset()) == {}
    assert screen(odd, np.zeros(200, bool), made, frozenset()) == {}


# Lending Club's servicing columns, listed apart from the vocabulary that is under test
SERVICING = (
    "out_prncp", "total_pymnt", "total_rec_", "recoveries", "collection_recovery", "last_", "next_",
    "hardship", "deferral", "payment_plan", "pymnt_plan", "orig_projected", "debt_settle", "settle",
)  # fmt: skip


@pytest.mark.parametrize("name", REAL)
def test_real_tapes_with_their_own_names_and_with_none(name):
    schema = real_schema(name)
    rows = [row.values for row in islice(Rows(real_tape(name), schema), 8_000)]
    rows = [row for row in rows if schema.is_bad(row) is not None]
    bad, table = np.array([schema.is_bad(row) for row in rows]), pd.DataFrame(rows)
    kinds = {"number": "float64", "date": "datetime64[us]"}
    table = table.astype({name: kinds.get(schema.column(name).type, "str") for name in table})
    dates = table.get(schema.name("date"))
    table = table[[name for name in schema.names("feature", "after-outcome") if name in table]]
    servicing = {name for name in table if name.startswith(SERVICING)}
    assert servicing == set(schema.names("after-outcome")) & set(table)
    assert screen(table.drop(columns=list(servicing)), bad, dates, frozenset()) == {}

    names = {f"c{n}": name for n, name in enumerate(table)}
    found = {names[n] for n in screen(table.set_axis(list(names), axis=1), bad, dates, frozenset())}
    assert {name for name in servicing if table[name].nunique() > 1} <= found <= servicing
