import json
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from fractions import Fraction
from typing import get_args

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import lightgbm_text, reference_scorer
from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.model_file import FeatureKind, ScorerSpec, Tree
from scoretrail.ledger.formats.reference_scorer import probability_of_default
from scoretrail.pipeline.features.column import InputColumn, read
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.scoring.ensemble import Ensemble
from scoretrail.pipeline.scoring.symmetric import levels_of
from scoretrail.pipeline.services.loans.table import frame_of
from support.tools import ROOT


@pytest.fixture
def applicants(loans):
    data, _ = loans(40, seed=5)
    frame = data.features.assign(issued=data.dates)
    frame.loc[0, ["income", "debt", "enquiries", "noise"]] = [0, 1e308, -np.inf, np.inf]
    frame.loc[1, "home"] = "never seen"
    frame.loc[2] = None
    return frame


def test_a_row_has_one_pd_alone_in_a_batch_and_after_reloading(
    trained, recipe, applicants, recwarn
):
    model = trained(recipe)[0].model
    pds = model.predict_pd(applicants)
    assert ((pds > 0) & (pds < 1)).all()
    reloaded = model_file.loads(model_file.dumps(model))
    reordered = applicants[applicants.columns[::-1]].assign(extra=1)
    assert [reloaded.predict_pd(reordered.iloc[[row]])[0] for row in range(40)] == pds.tolist()
    assert reloaded.threshold == model.threshold
    assert reloaded.predict_pd(applicants[:0]).shape == (0,)
    assert not [w for w in recwarn if w.category is RuntimeWarning]


def test_the_reference_scorer_agrees_with_the_fast_path(trained, recipe, loans, applicants):
    model, (data, _) = trained(recipe)[0].model, loans()
    # The training rows lie on the trees' thresholds and the terms' knots.
    frame = pd.concat([applicants, data.features.assign(issued=data.dates)[:150]])
    assert reference_pds(model, frame) == pytest.approx(model.predict_pd(frame), abs=1e-9, rel=0)


def test_the_reference_scorer_has_every_kind_of_member():
    kinds = {get_args(spec.model_fields["kind"].annotation)[0] for spec in get_args(ScorerSpec)}
    assert reference_scorer.MARGINS.keys() == kinds


def reference_pds(model, frame):
    document = json.loads(model_file.dumps(model))
    rows = frame.astype(object).map(str, na_action="ignore").replace({np.nan: None, pd.NaT: None})
    return [probability_of_default(document, row) for row in rows.to_dict("records")]


@given(st.data())
@settings(max_examples=60)
def test_the_reference_scorer_derives_every_kind_of_feature_alike(data):
    numbers = st.floats() | st.sampled_from([0.0, -9.0, np.nan]) | st.floats(-5, 5)
    columns = {name: InputColumn(name, "number", special=(-9.0,)) for name in "abc"}
    row = {name: data.draw(numbers) for name in columns}
    for kind in set(get_args(FeatureKind)) - {"category"}:
        feature = Feature(
            "f",
            kind,
            ("a", "b", "c"),
            ("c", "b") * (kind in ("days", "ratio", "quotient")),
            gaps=((0,), (0, 2), (2,)),
        )
        [[fast]] = compute([feature], columns, read(columns.values(), pd.DataFrame([row])))
        listed = {name: asdict(column) for name, column in columns.items()}
        readings = {n: reference_scorer._read(listed[n], repr(row[n])) for n in columns}
        slow = reference_scorer._single(
            reference_scorer._feature(asdict(feature), listed, readings)
        )
        assert slow == fast or (np.isnan(slow) and np.isnan(fast)), kind


def test_the_reference_scorer_runs_alone_and_gives_the_specifications_vectors(tmp_path):
    text = (ROOT / "docs" / "formats.md").read_text("utf-8")
    [document] = re.findall(
        r'```json\n(\{\s*"format": "scoretrail/model/2".*?)```', text, re.DOTALL
    )
    vectors = re.findall(r"^\| `(\{.*\})` \| (0\.\d+) \|$", text, re.MULTILINE)
    rows, expected = [json.loads(row) for row, _ in vectors], [float(pd) for _, pd in vectors]
    shutil.copy(reference_scorer.__file__, tmp_path / "scorer.py")
    script = "import json, sys, scorer; model, rows = map(json.loads, sys.argv[1:]);"
    script += "print([scorer.probability_of_default(model, row) for row in rows])"
    command = [sys.executable, "-S", "-c", script, document, json.dumps(rows)]
    alone = json.loads(subprocess.check_output(command, cwd=tmp_path))
    model = model_file.loads(document.encode())
    types = [
        Column(name=c.name, type=c.kind if c.kind in ("number", "date") else "text")
        for c in model.columns.values()
    ]
    assert len(expected) >= 4
    assert alone == pytest.approx(expected, abs=1e-12)
    assert model.predict_pd(frame_of(types, rows)) == pytest.approx(expected, abs=1e-12)


def test_the_file_names_no_code_and_holds_no_training_rows(loans, trained, recipe):
    text = model_file.dumps(trained(recipe)[0].model).decode()
    assert "scoretrail." not in text
    assert model_file.dumps(model_file.loads(text.encode())).decode() == text
    debts = loans()[0].features.debt.to_numpy(np.float32)
    assert sum(repr(float(debt)) in text for debt in debts) < 0.1 * len(debts)


def test_a_rare_category_is_not_remembered(loans, train):
    data, _ = loans()
    data.features.loc[:2, "home"] = "12 acacia avenue"
    text = model_file.dumps(train(data).model)
    assert b"family" in text
    assert b"acacia" not in text


@given(st.data())
@settings(max_examples=150)
def test_a_changed_file_is_refused_or_scored_alike_by_both_scorers(data):
    """LightGBM trusts its trees, so a child out of range would end the auditor's process."""
    text = (ROOT / "docs" / "formats.md").read_text("utf-8")
    document = place = json.loads(re.findall(r'```json\n(\{\s*"format".*?)```', text, re.DOTALL)[0])
    while True:
        key = data.draw(
            st.sampled_from(list(place if isinstance(place, dict) else range(len(place))))
        )
        if not (
            isinstance(place[key], dict | list) and place[key] and data.draw(st.integers(0, 9))
        ):
            break
        place = place[key]
    place[key] = data.draw(st.sampled_from([None, [], -7, -1, 0, 1, 99, "value", "income", True]))
    try:
        model = model_file.loads(json.dumps(document).encode())
    except BadInput:
        return
    cells = {
        "number": [3.0, np.nan],
        "category": ["rent", None],
        "band": ["1 year", "retired"],
        "date": pd.to_datetime(["2020-01-01", None]),
    }
    frame = pd.DataFrame({name: cells[column.kind] for name, column in model.columns.items()})
    assert reference_pds(model, frame) == pytest.approx(model.predict_pd(frame), abs=1e-9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps({}), "not a model file"),
        (skops.io.dumps([1]), "not a model file"),
        (skops.io.dumps({"version": 1, "model": 3}), "holds no model"),
        (skops.io.dumps({"version": 99, "model": None}), "format 99"),
        (skops.io.dumps({"version": 1, "model": Fraction(1, 2)}), "not allowed"),
        (b'{"format": "scoretrail/model/3"}', "format 3"),
    ],
    ids=["pickle", "list", "number", "version", "type", "newer"],
)
def test_other_files_are_refused(content, message):
    with pytest.raises(BadInput, match=message):
        model_file.loads(content)


def test_an_absent_or_mistyped_column_is_named(trained, applicants):
    model = trained("scorecard")[0].model
    with pytest.raises(BadInput, match="absent: debt"):
        model.predict_pd(applicants.drop(columns="debt"))
    with pytest.raises(BadInput, match="'debt' must hold numbers"):
        model.predict_pd(applicants.assign(debt=pd.Series(["much"] * 40)))


@pytest.mark.parametrize("seed", range(5))
def test_symmetric_trees_give_lightgbms_bits(seed):
    random, edges, trees = np.random.default_rng(seed), [-1.5, 0, 0.1, 2], []
    for depth in random.integers(0, 5, 40):
        count = 2**depth - 1
        level = np.log2(np.arange(count) + 1).astype(int)
        children = np.arange(1, 2 * count + 1)
        children = np.where(children < count, children, ~(children - count))
        trees.append(
            Tree(
                feature=random.integers(0, 3, depth)[level].tolist(),
                threshold=random.choice(edges, depth)[level].tolist(),
                missing_left=(random.random(depth) < 0.5)[level].tolist(),
                left=children[::2].tolist(),
                right=children[1::2].tolist(),
                leaves=random.normal(size=count + 1).tolist(),
            )
        )
    matrix = random.choice([*edges, np.nan, 1e-40, 7], (500, 3)).astype(np.float32)
    booster = lightgbm.Booster(model_str=lightgbm_text.write(trees, 3))
    expected = booster.predict(matrix, raw_score=True)
    assert Ensemble(trees).total(matrix).tolist() == expected.tolist()
    deep = next(tree for tree in trees if len(tree.feature) > 1)
    uneven = deep.model_copy(update={"threshold": [*deep.threshold[:-1], 9]})
    assert levels_of(deep)
    assert levels_of(uneven) is None
