import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.estimator import CreditClassifier

CARD = CreditClassifier("scorecard", "quick")


def test_it_works_on_arrays_inside_scikit_learn(loans):
    data, _ = loans()
    values = data.features.select_dtypes("number").to_numpy()
    pipeline = make_pipeline(StandardScaler(), CARD)
    assert cross_val_score(pipeline, values, data.bad, cv=2, scoring="roc_auc").min() > 0.68


def test_it_takes_any_column_type_and_any_two_labels(loans):
    data, _ = loans()
    frame = data.features.assign(
        issued=data.dates.dt.date,
        enquiries=data.features.enquiries.astype("Int64").mask(data.features.noise > 2),
        home=data.features.home.map({"rent": 1, "own": 2}).astype("Int64").astype("category"),
        indebted=data.features.debt > 9000,
    ).set_axis(np.arange(1200)[::-1] * 2)
    labels = pd.Series(np.where(data.bad, "default", "paid"))
    fitted = clone(CARD).fit(frame, labels, dates="issued")
    assert "out of time" in fitted.evaluation_.protocol
    assert fitted.model_.columns["home"].levels == ("1", "2")
    assert fitted.classes_.tolist() == ["default", "paid"]
    chances = fitted.predict_proba(frame)
    assert chances[:, 0].mean() == pytest.approx(data.bad.mean(), abs=0.03)
    assert [fitted.predict_pd(frame[n : n + 1])[0] for n in range(30)] == chances[:30, 0].tolist()
    assert np.array_equal(
        fitted.predict(frame) == "default", chances[:, 0] >= fitted.model_.threshold
    )


def test_misuse_is_explained():
    values = np.zeros((3, 1))
    with pytest.raises(NotFittedError):
        CARD.predict(values)
    with pytest.raises(BadInput, match="two values, not 3"):
        clone(CARD).fit(values, [0, 1, 2])
    with pytest.raises(BadInput, match="no outcome"):
        clone(CARD).fit(values, [0, 1, np.nan])
    with pytest.raises(BadInput, match="and not 'bad'"):
        clone(CARD).set_params(bad="bad").fit(values, [0, 1, 1])


@pytest.fixture(scope="module")
def small(loans):
    data, _ = loans(500)
    return data.features[["debt", "enquiries"]], data.bad


def test_weights_reach_the_model_through_a_search_and_a_pipeline(small):
    frame, bad = small
    weights = np.where(bad, 1, 5)
    search = GridSearchCV(make_pipeline(StandardScaler(), CARD), {"creditclassifier__seed": [0]})
    search.set_params(cv=2).fit(frame, bad, creditclassifier__sample_weight=weights)
    mean_pd = np.average(search.predict_proba(frame)[:, 1], weights=weights)
    assert mean_pd == pytest.approx(np.average(bad, weights=weights), abs=0.01)


def test_a_row_of_weight_zero_is_as_if_absent(small):
    frame, bad = small
    weights, borrowers = np.arange(500) % 4, np.arange(500) // 2
    kept = weights > 0
    weighted = clone(CARD).fit(frame, np.where(kept, bad, 7), None, borrowers, weights)
    without = clone(CARD).fit(frame[kept], bad[kept], None, borrowers[kept], weights[kept])
    assert np.array_equal(weighted.predict_pd(frame), without.predict_pd(frame))


@pytest.mark.parametrize(
    ("weights", "params", "message"),
    [
        ([1, 2], {}, "each of the 3 rows"),
        (np.ones((3, 2)), {}, "each of the 3 rows"),
        ([1, -1, np.nan], {}, "in 2 rows"),
        ([1, "heavy", None], {}, "in 2 rows"),
        (0, {}, "is zero"),
        ([1, 1, 1e7], {}, "million times"),
        ([1, 2, 3], {"settings": {"weight": "0"}}, "not both"),
        ([1, 2, 3], {"recipe": "auto", "settings": {"sampler": "smote"}}, "sampler smote"),
    ],
)
def test_weights_that_cannot_be_used_are_refused(weights, params, message):
    with pytest.raises(BadInput, match=message):
        clone(CARD).set_params(**params).fit(np.zeros((3, 1)), [0, 1, 1], sample_weight=weights)


def test_an_outcome_in_one_column_is_read_as_a_flat_one(small):
    frame, bad = small
    labels = np.where(bad, "default", "paid")
    expected = clone(CARD).fit(frame, labels).predict_proba(frame)
    for column in (labels[:, None], pd.DataFrame({"status": labels})):
        with pytest.warns(DataConversionWarning):
            fitted = clone(CARD).fit(frame, column)
        assert np.array_equal(fitted.predict_proba(frame), expected)
    with pytest.raises(BadInput, match=r"shape \(250, 2\)"):
        clone(CARD).fit(frame, bad.reshape(250, 2))


def test_a_duration_counts_in_days_and_a_sparse_column_as_a_dense_one(small):
    frame, bad = small
    frame = frame.assign(debt=frame.debt.round().mask(frame.debt > 20_000))
    spans = pd.to_timedelta(frame.debt, "D")
    sparse = frame.enquiries.astype(pd.SparseDtype(int, 0))
    fitted = clone(CARD).fit(frame.assign(debt=spans.dt.as_unit("s"), enquiries=sparse), bad)
    expected = clone(CARD).fit(frame, bad).predict_pd(frame)
    assert "debt" in fitted.model_.inputs
    for type in ("timedelta64[ns]", "timedelta64[ms]", "duration[us][pyarrow]", object):
        assert np.array_equal(fitted.predict_pd(frame.assign(debt=spans.astype(type))), expected)
    assert np.array_equal(fitted.predict_pd(csr_matrix(frame)), expected)
    blank = frame.debt.isna()
    assert np.array_equal(fitted.predict_pd(frame[blank].assign(debt=pd.NaT)), expected[blank])
