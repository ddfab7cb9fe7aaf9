"""A thin file pays once for all that it lacks, and one who leaves out a few pays for each."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.model_file import MISSING, ModelSpec
from scoretrail.ledger.formats.reference_scorer import probability_of_default
from scoretrail.ledger.formats.scale import Scale
from scoretrail.ledger.formats.schema import Schema
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.export import pmml, sql
from scoretrail.pipeline.export.exportable import Exportable
from scoretrail.pipeline.export.scorecard import Scorecard
from scoretrail.pipeline.features.feature import compute
from scoretrail.pipeline.features.joint_gaps import groups_of
from scoretrail.pipeline.scoring import model_file
from support import engines
from support.replay import reference_shortfalls, shortfalls

FIELDS, JOINT = list("abcde"), "blank together"
RECIPES = {
    "scorecard": ("scorecard", {}),
    "auto": ("auto", {}),
    "lightgbm": ("own", {"params": {"n_estimators": 150, "num_leaves": 4}}),
    "regression": ("own", {"learner": "logistic_regression"}),
}


def book(gap=np.nan, rows=5000):
    """12% of the loans lack all five fields and default at 30%, the others at about 11%."""
    rng = np.random.default_rng(0)
    scores, thin = rng.normal(size=(rows, len(FIELDS))), rng.random(rows) < 0.12
    frame = pd.DataFrame((50 + 10 * scores).round(), columns=FIELDS)
    frame[thin] = gap
    frame["debt"] = rng.uniform(0, 100, rows).round()
    margins = np.where(thin, -0.9, -2.6 - 0.5 * scores.sum(axis=1)) + (frame.debt - 50) / 50
    truth = expit(margins.to_numpy())
    return Dataset(frame, (rng.random(rows) < truth).astype(int)), thin, truth


@pytest.fixture(scope="module")
def developed(train):
    return cache(lambda name: train(book()[0], RECIPES[name][0], **RECIPES[name][1]))


def applicants():
    """Typical ones who lack none, some or all of the fields, and one with an impossible value."""
    rows = [[np.nan] * count + [50.0] * (5 - count) for count in range(6)]
    return pd.DataFrame([*rows, [np.nan] * 4 + [1e9]], columns=FIELDS).assign(debt=50.0)


@pytest.mark.parametrize("name", RECIPES)
def test_thin_files_get_their_own_bad_rate_and_the_columns_keep_their_slopes(developed, name):
    (data, thin, truth), model = book(), developed(name).model
    pds, poor = model.predict_pd(data.features), ~thin & (truth > 0.3)
    assert pds[thin].mean() == pytest.approx(data.bad[thin].mean(), abs=0.03)
    # Their true mean is 0.42. Bins and trees reach about 0.35 even in a book with no thin files.
    assert 0.3 < pds[poor].mean() < 0.48


@pytest.mark.parametrize("name", RECIPES)
def test_one_who_leaves_out_only_some_fields_gains_nothing(developed, name):
    (data, thin, _), model = book(), developed(name).model
    frame = data.features[~thin][:200]
    assert data.bad[data.features.a.between(36, 40)].mean() < data.bad[thin].mean()
    for count in range(1, len(FIELDS)):
        blank, poor = (frame.assign(**dict.fromkeys(FIELDS[:count], v)) for v in (np.nan, 38.0))
        assert (model.predict_pd(blank) >= model.predict_pd(poor) - 1e-9).all()
    *others, impossible = model.predict_pd(applicants())
    assert impossible >= max(others)


def test_a_code_in_every_field_is_a_thin_file_too(train):
    data, thin, _ = book(gap=-9.0)
    model = train(data).model
    assert JOINT in [feature.name for feature in model.features]
    assert model.predict_pd(data.features[thin]).mean() == pytest.approx(
        data.bad[thin].mean(), abs=0.02
    )


def with_a_category(data, thin, truth):
    grades = pd.cut(data.features.e, [0, 40, 47, 53, 60, 100], labels=list("pqrst"))
    return data.features.assign(e=grades).astype({"e": "str"})


def with_a_safe_code(data, thin, truth):
    return data.features.assign(e=data.features.e.mask(~thin & (truth < 0.02), -7))


@pytest.mark.parametrize("name", ["scorecard", "auto"])
@pytest.mark.parametrize("changed", [with_a_category, with_a_safe_code])
def test_a_category_or_a_column_with_a_safe_code_shares_a_joint_gap(train, name, changed):
    data, thin, truth = book()
    frame = changed(data, thin, truth)
    model = train(Dataset(frame, data.bad), name, force=["e"]).model
    [joint] = [feature for feature in model.features if feature.is_joint_gap]
    assert (joint.of, joint.gaps) == (tuple(FIELDS), ((MISSING,),) * 5)
    pds = model.predict_pd(frame)
    assert pds[thin].mean() == pytest.approx(data.bad[thin].mean(), abs=0.03)
    assert 0.3 < pds[~thin & (truth > 0.3)].mean() < 0.48
    # What the last field charges is not given back to one who fills it in.
    safest = frame[~thin].iloc[[truth[~thin].argmin()]]
    one_blank = [model.predict_pd(safest.assign(**{name: np.nan}))[0] for name in FIELDS[:4]]
    assert model.predict_pd(safest.assign(**dict.fromkeys(FIELDS[:4], np.nan))) >= max(one_blank)
    rows = frame[:60].astype(object).where(frame[:60].notna(), None).to_dict("records")
    document = json.loads(model_file.dumps(model))
    spelled = [{n: None if v is None else str(v) for n, v in row.items()} for row in rows]
    assert [probability_of_default(document, row) for row in spelled] == pytest.approx(pds[:60])


@pytest.mark.parametrize("name", RECIPES)
def test_the_fields_of_a_thin_file_share_its_cost_and_an_auditor_agrees(developed, name):
    model = developed(name).model
    readings = model.read(applicants()[5:6])
    profile = {name: np.array([50.0]) for name in readings}
    costs = dict(
        zip(model.inputs, shortfalls(model, model.inputs, readings, profile)[0], strict=True)
    )
    if name != "lightgbm":  # Its trees do not treat the five equally strong fields alike.
        assert max(costs[name] for name in FIELDS) < 0.4 * sum(costs[name] for name in FIELDS)
    applicant = {name: float(values[0]) for name, values in readings.items()}
    assert reference_shortfalls(model, applicant, dict.fromkeys(applicant, 50.0)) == pytest.approx(
        costs
    )


def test_groups_are_risky_nested_or_apart_and_not_made_by_chance():
    rows = np.arange(4000)
    thin, thinner, safe, chance = rows < 800, rows < 300, rows >= 3500, rows % 3 == 0
    gaps = {"a": thin, "b": thin, "c": thinner, "d": safe, "e": safe, "f": chance}
    bad = np.where(thin, rows % 2 == 0, rows % 10 == 0).astype(int)
    assert groups_of(gaps, bad, np.ones(4000)) == [("a", "b"), ("a", "b", "c")]
    crossed = {"a": thin, "b": thin & ~thinner, "c": thinner}
    assert groups_of(crossed, bad, np.ones(4000)) == [("a", "b")]


def test_the_points_table_shows_the_joint_gap_and_adds_up(developed):
    made = developed("scorecard")
    card, thin = made.evaluation.scorecard, book()[1]
    given, lacking, _ = card.characteristics[JOINT]
    assert (given.points, lacking.rows) == (0, thin.sum())
    assert lacking.label == "each of a, b, c, d, e is blank"
    total = card.base_points + lacking.points
    total += sum(row.points for name in FIELDS for row in card.characteristics[name] if row.blank)
    total += card.characteristics["debt"][0].points
    [pd_] = made.model.predict_pd(applicants()[5:6].assign(debt=0.0))
    assert total == pytest.approx(Scale().score(logit(pd_)))


def cells():
    rows = applicants().to_dict("records")
    return [{name: "" if np.isnan(v) else f"{v:.0f}" for name, v in row.items()} for row in rows]


@pytest.mark.parametrize("name", RECIPES)
def test_the_reference_scorer_agrees(developed, name):
    model = developed(name).model
    document = json.loads(model_file.dumps(model))
    rows = [{name: cell or None for name, cell in row.items()} for row in cells()]
    found = [probability_of_default(document, row) for row in rows]
    assert found == pytest.approx(model.predict_pd(applicants()), abs=1e-9)


def test_exports_give_the_same_pds_and_charge_each_column_as_a_decision_does(developed):
    model = developed("scorecard").model
    readings = model.read(applicants())
    profile = {name: np.full(len(values), 50.0) for name, values in readings.items()}
    values = compute(model.features, model.columns, profile)[0].tolist()
    exportable = Exportable(
        "ab" * 32,
        ModelSpec.read(model_file.dumps(model)),
        Schema(columns=tuple(Column(name=name, type="number") for name in model.inputs)),
        typical={f.name: value for f, value in zip(model.features, values, strict=True)},
    )
    costs = Scale().factor * shortfalls(model, model.inputs, readings, profile)
    assert costs.sum(axis=1) == pytest.approx(
        Scale().factor * (logit(model.pd(readings)) - logit(model.pd(profile)))
    )
    parts = Scorecard.of(exportable).characteristics
    for results in (
        engines.sqlite(sql.write(exportable), cells(), None),
        engines.pmml(pmml.write(exportable), cells()),
    ):
        assert [float(row["pd"]) for row in results] == pytest.approx(model.pd(readings), abs=1e-9)
        thin_file = results[5]
        lost = [
            sum(part.baseline - thin_file[part.output] for part in parts if part.reason == name)
            for name in model.inputs
        ]
        assert lost == pytest.approx(costs[5], abs=1e-6)
        assert thin_file["reason_1"] == model.inputs[costs[5].argmax()]
