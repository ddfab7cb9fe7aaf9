import io
import pickle
import zipfile
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import skops.io

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.scoring import model_file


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


def test_the_file_holds_no_pickle_and_no_training_rows(loans, trained, recipe):
    archive = zipfile.ZipFile(io.BytesIO(model_file.dumps(trained(recipe)[0].model)))
    assert {name.rpartition(".")[2] for name in archive.namelist()} == {"json", "npy"}
    arrays = [
        np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        for name in archive.namelist()
        if name.endswith(".npy")
    ]
    assert max(array.size for array in arrays) < 30
    text = archive.read("schema.json").decode()
    debts = loans()[0].features.debt.to_numpy(np.float32)
    assert sum(repr(float(debt)) in text for debt in debts) < 0.1 * len(debts)


def test_a_rare_category_is_not_remembered(loans, train):
    data, _ = loans()
    data.features.loc[:2, "home"] = "12 acacia avenue"
    archive = zipfile.ZipFile(io.BytesIO(model_file.dumps(train(data).model)))
    assert b"family" in archive.read("schema.json")
    assert b"acacia" not in archive.read("schema.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps({}), "not a model file"),
        (skops.io.dumps([1]), "not a model file"),
        (skops.io.dumps({"version": 1, "model": 3}), "holds no model"),
        (skops.io.dumps({"version": 99, "model": None}), "format 99"),
        (skops.io.dumps({"version": 1, "model": Fraction(1, 2)}), "not allowed"),
    ],
    ids=["pickle", "list", "number", "version", "type"],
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
