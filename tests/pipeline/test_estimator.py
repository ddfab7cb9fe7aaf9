import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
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
