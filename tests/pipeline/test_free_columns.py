"""`auto` leaves an amount free only where that clearly helps, and then says so."""

from dataclasses import replace

import numpy as np
import pytest

from scoretrail.ledger.formats.facts import NO_FACTS
from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.features.monotone import held_again, is_amount
from support.monotone import ROUNDING, crossed_book, pds_with, sweep


def shapes(result):
    return {effect.column: effect.shape for effect in result.evaluation.effects}


@pytest.fixture(scope="module")
def freed(train):
    return train(crossed_book(), "auto")


def test_amounts_that_act_only_together_are_free_and_named(freed):
    assert {name for name, shape in shapes(freed).items() if shape == "free"} == {"stock", "orders"}
    [caution] = (each for each in freed.evaluation.cautions if "free" in each)
    assert "stock, orders." in caution
    assert not any(effect.against for effect in freed.evaluation.effects)
    fresh = crossed_book(seed=1)
    assert auc(fresh.bad, freed.model.predict_pd(fresh.features)) > 0.77


def test_counts_and_steady_columns_keep_the_guarantee_beside_them(freed):
    applicants = crossed_book().features[:100]
    for name, values, sign in (("shops", np.arange(60.0), 1), ("cover", np.arange(-3, 3, 0.1), -1)):
        steps = np.diff(pds_with(freed.model, applicants, name, values), axis=0)
        assert (sign * steps).min() >= -ROUNDING
        blank = pds_with(freed.model, applicants, name, [np.nan])
        assert (blank >= freed.model.predict_pd(applicants) - ROUNDING).all()
    assert shapes(freed).get("vans") != "free"


def test_the_user_can_hold_one_column_or_all(train):
    data = crossed_book()
    known = NO_FACTS.updated(direction={"value": "rising", "source": "name"})
    one = train(replace(data, facts={"stock": known}), "auto", directions={"orders": "falling"})
    assert "free" not in {shapes(one)["stock"], shapes(one)["orders"]}
    held = train(data, "auto", allow_free=False)
    assert "turning" not in sweep(held.model, data.features).values()
    assert "Free columns" not in {choice.stage for choice in held.evaluation.choices}


def test_a_weak_but_steady_trend_is_held_although_freeing_it_would_help(train):
    data = crossed_book()
    tilted = data.features.stock + 0.3 * data.bad
    result = train(replace(data, features=data.features.assign(stock=tilted)), "auto")
    assert (shapes(result)["stock"], shapes(result)["orders"]) == ("rising", "free")


def test_nothing_is_free_where_risk_is_monotone(train):
    for seed in range(3):
        assert "free" not in shapes(train(crossed_book(seed=seed, crossing=0), "auto")).values()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.arange(2000) % 2, False),
        (np.arange(2000) % 11 - 2, False),
        (np.arange(2000) % 400, False),
        (np.arange(2000) * 50, True),
        (np.arange(2000) / 100, True),
        (np.arange(2000) % 400 - 200, True),
    ],
)
def test_flags_scales_and_counts_are_no_amounts(values, expected):
    assert is_amount(values.astype(float)) == expected


def test_a_column_that_is_held_again_takes_its_derived_features_along():
    features = [
        Feature("debt", "value", ("debt",)),
        Feature("code(debt)", "code", ("debt",)),
        Feature("pay", "value", ("pay",), direction=-1),
        Feature("late", "value", ("late",), direction=1),
        Feature("debt / pay", "quotient", ("debt",), ("pay",), direction=1),
        Feature("debt / late", "quotient", ("debt",), ("late",), direction=-1),
    ]
    found = {each.name: each.direction for each in held_again(features, {"debt": 1})}
    assert found == {"debt": 1, "code(debt)": 1, "pay": -1, "late": 1, "debt / pay": 1}
