from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.features.column import InputColumn
from scoretrail.pipeline.features.encoding import encode
from scoretrail.pipeline.features.feature import Feature, compute


def derive(data):
    rows = np.arange(len(data.bad))
    sample = TrainingRows(data, rows, rows)
    table = sample.table(sample.features(Settings(derive=True)))
    return pd.DataFrame(table.values, columns=table.names), sample, table


def test_ratios_flags_and_date_differences_are_found(loans):
    data, _ = loans(8000)
    frame, _, _ = derive(data)
    assert [name for name in frame if " / " in name] == ["income / debt"]
    assert frame["missing(income)"].tolist() == data.features.income.isna().tolist()
    days = (data.dates - data.features.first_credit).dt.days
    assert frame["days(first_credit to issued)"].tolist() == days.tolist()
    assert not {"issued", "first_credit"} & set(frame)


def test_a_monthly_series_is_summarised_but_merely_numbered_columns_are_not():
    rng = np.random.default_rng(0)
    level = rng.normal(size=500)
    months = {f"bill_{n}": level + rng.normal(size=500) for n in (10, 9, 8)}
    others = {f"A{n}": rng.normal(size=500) for n in range(4)}
    frame, _, _ = derive(Dataset(pd.DataFrame(months | others), rng.integers(0, 2, 500)))
    made = set(frame) - {*months, *others}
    assert made == {f"{kind}(bill_*)" for kind in ("level", "trend", "spread", "peak")}
    slope = (months["bill_10"] - months["bill_8"]) / 2
    assert frame["trend(bill_*)"].to_numpy() == pytest.approx(slope, abs=1e-5)


def test_summaries_skip_gaps_and_special_codes():
    columns = {name: InputColumn(name, "number", special=(-9.0,)) for name in "abcd"}
    readings = dict(zip("abcd", np.array([[1.0], [np.nan], [5.0], [-9.0]]), strict=True))
    features = [Feature(kind, kind, tuple("abcd")) for kind in ("level", "trend", "spread", "peak")]
    assert compute(features, columns, readings).tolist() == [[3, 2, 2, 5]]


def test_special_codes_are_no_quantity_but_keep_their_own_risks(train):
    rng = np.random.default_rng(0)
    months = rng.choice([-9, -8, 10, 20, 30], 4000).astype(float)
    margin = np.select([months == -9, months == -8], [0.5, -2.5], -months / 20)
    frame = pd.DataFrame({"months": months})
    data = Dataset(frame, (rng.random(4000) < expit(margin)) * 1, special={"months": (-9, -8)})
    assert derive(data)[0]["months"].min() == 10
    pds = train(data).model.predict_pd(frame)
    assert pds == pytest.approx(expit(margin), abs=0.06)


def test_useless_columns_are_dropped_with_reasons(loans):
    data, _ = loans()
    extra = {"same": 1.0, "empty": np.nan, "text": [f"row {n}" for n in range(1200)]}
    assert derive(replace(data, features=data.features.assign(**extra)))[1].dropped == {
        "same": "constant",
        "empty": "nearly always missing",
        "text": "no value occurs 5 times",
    }


def test_a_lenders_column_keeps_its_name_when_a_derived_one_would_take_it(loans):
    data, _ = loans()
    frame, _, _ = derive(
        replace(data, features=data.features.rename(columns={"noise": "missing(income)"}))
    )
    assert frame["missing(income)"].nunique() > 2
    assert frame["missing(income)'"].nunique() == 2


def test_a_category_with_many_levels_does_not_show_a_row_its_own_outcome():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"postcode": rng.integers(0, 200, 2000).astype(str)})
    table = derive(Dataset(frame, rng.integers(0, 2, 2000)))[2]
    encoding, matrix = encode(table, "native")
    assert auc(table.bad, encoding.apply(table.values)[:, 0]) > 0.62
    assert auc(table.bad, matrix[:, 0]) == pytest.approx(0.5, abs=0.04)


def test_ordinal_encoding_gives_gaps_the_mode_and_unknowns_minus_one():
    frame = pd.DataFrame({"home": ["own"] * 5 + ["rent"] * 9 + [None] * 20})
    _, sample, table = derive(Dataset(frame, np.arange(34) % 2))
    codes = sample.columns["home"].read(pd.Series(["own", "rent", None, "boat"]))
    assert encode(table, "ordinal")[0].apply(codes[:, None]).ravel().tolist() == [0, 1, 1, -1]
