"""A data profile's figures against other libraries', and what its page may not show."""

import re

import numpy as np
import pandas as pd
import pytest
from optbinning import OptimalBinning
from scipy import stats

from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.exploration import correlations
from scoretrail.pipeline.exploration.assembly import profile_of
from scoretrail.pipeline.exploration.binning import round_edges
from scoretrail.pipeline.exploration.page import render

ROWS = 3000
HOSTILE = "<script>alert(1)</script>"


def profiled(frame, bad, **more):
    data = Dataset(frame, np.asarray(bad, int), **more)
    found = profile_of(data, pd.concat([frame, data.dates], axis=1), "loans", {})
    return found, {column.name: column for column in found.columns}


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    dates = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 730, ROWS), "D"))
    income, use = rng.lognormal(10.5, 0.5, ROWS), rng.random(ROWS)
    housing = rng.choice(["rent", "own", "rare categories", HOSTILE], ROWS, p=[0.5, 0.3, 0.1, 0.1])
    risk = -1.8 - np.log(income / 36_000) + 10 * (use - 0.5) ** 2 + 0.5 * (housing == "rent")
    frame = pd.DataFrame(
        {
            "income": np.where(rng.random(ROWS) < 0.1, np.nan, income.round(2)),
            "limit": (income * rng.lognormal(0, 0.3, ROWS)).round(),
            "use": use,
            "bureau": rng.normal(600, 40, ROWS).round() + 60 * (dates < "2020-04-01"),
            "housing": housing,
            "tenure": rng.choice(["< 1 year", "2 years", "5 years", "10+ years"], ROWS),
            "first_credit": dates - pd.to_timedelta(rng.integers(300, 9000, ROWS), "D"),
            "remark": [f"Zebulon {n if n > 99 else 0}" for n in range(ROWS)],
        }
    )
    frame.loc[:199, "bureau"], frame.loc[200:209, "bureau"] = 9999, -9999
    frame.loc[:5, "housing"] = ["houseboat"] * 3 + ["lighthouse"] * 3
    frame.loc[:1, "use"] = np.nan
    return frame, rng.random(ROWS) < 1 / (1 + np.exp(-risk)), dates.rename("opened")


@pytest.fixture(scope="module")
def whole(loans):
    return profiled(*loans[:2], dates=loans[2])


def edges_of(column):
    return [each.low for each in column.bins if each.low is not None]


@pytest.mark.parametrize(("name", "codes"), [("income", {}), ("bureau", {"b": [9999]})])
def test_bins_equal_optbinnings_for_the_same_edges(loans, name, codes):
    frame, bad, _ = loans
    rows = frame[name] != -9999
    column = profiled(frame.loc[rows, [name]], bad[rows])[1][name]
    binning = OptimalBinning(
        user_splits=edges_of(column), monotonic_trend=None, special_codes=codes or None
    )
    binning.fit(frame[name][rows], bad[rows])
    table = binning.binning_table.build(add_totals=False).query("Count > 0")
    ours = [(b.rows, b.share, b.bads, b.bad_rate, b.woe, b.iv) for b in column.bins]
    theirs = table[["Count", "Count (%)", "Event", "Event rate", "WoE", "IV"]].to_numpy(float)
    assert np.array(ours) == pytest.approx(theirs)
    assert column.iv == pytest.approx(binning.binning_table.iv)
    assert [b.iv_share for b in column.bins] == pytest.approx(list(table["IV"] / column.iv))


def test_columns_are_read_as_training_reads_them(loans, whole):
    (frame, _, dates), columns = loans, whole[1]
    assert columns["bureau"].special == ("-9999", "9999")
    assert columns["bureau"].mean == pytest.approx(frame["bureau"][210:].mean())
    assert [b.label for b in columns["tenure"].bins] == [
        "< 1 year",
        "2 years",
        "5 years",
        "10+ years",
    ]
    days = (dates - frame["first_credit"]).dt.days
    assert columns["first_credit"].mean == pytest.approx(days.mean())
    assert columns["income"].missing_rate == pytest.approx(frame["income"].isna().mean())
    assert columns["income"].percentiles[50] == pytest.approx(frame["income"].median(), rel=0.003)
    directions = [columns[name].direction for name in ("income", "use", "tenure", "housing")]
    assert directions == ["falling", "valley", "unclear", None]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e5, -1e300])
def test_edges_are_round_and_near_the_deciles(scale):
    values = np.random.default_rng(1).lognormal(0, 1, 5000) * scale
    edges = round_edges(values, np.ones(5000))
    assert [float(f"{edge:.2g}") for edge in edges] == edges
    below = [np.mean(values < edge) for edge in edges]
    assert below == pytest.approx(np.arange(1, 10) / 10, abs=0.021)


def test_a_common_value_has_its_own_bin_and_the_rest_are_still_cut():
    values = np.append(np.zeros(4000), np.linspace(3.7, 900, 1000))
    edges = round_edges(values, np.ones(5000))
    assert 0 < edges[0] <= 3.7
    assert len(edges) == 9


def test_a_bin_with_only_defaults_does_not_hide_a_leak():
    bad = np.arange(400) < 100
    leak = profiled(pd.DataFrame({"x": np.where(bad, "a", "b")}), bad)[1]["x"]
    assert [b.woe for b in leak.bins] == pytest.approx(
        [np.log(300.5 / 300 / (0.5 / 100)), np.log(0.5 / 300 / (100.5 / 100))]
    )
    assert (leak.use, leak.iv > 10) == ("leak", True)


def test_stability_equals_a_cross_table_by_quarter(loans, whole):
    (frame, bad, dates), column = loans, whole[1]["income"]
    bins = pd.cut(frame["income"], [-np.inf, *edges_of(column), np.inf], right=False).cat.codes
    quarters = dates.dt.to_period("Q")
    counts = pd.crosstab(quarters, bins) + 0.5
    for period, quarter in zip(column.periods, counts.index, strict=True):
        own, latest, rows = counts.loc[quarter], counts.iloc[-1], quarters == quarter
        assert period.label == quarter.strftime("%Y Q%q")
        assert period.psi == pytest.approx(stats.entropy(own, latest) + stats.entropy(latest, own))
        assert period.missing_rate == pytest.approx(frame["income"][rows].isna().mean())
        sides = pd.crosstab(bins[rows], bad[rows])
        good, default = sides[False], sides[True]
        assert period.iv == pytest.approx(
            stats.entropy(good, default) + stats.entropy(default, good)
        )
    assert column.stability == "stable"
    assert [p.level for p in whole[1]["bureau"].periods] == ["shifted"] + ["stable"] * 7


def test_correlations_equal_pandas_and_scipy(loans, whole):
    frame = loans[0]
    found = {(pair.first, pair.second): pair for pair in whole[0].correlations}
    numbers = frame.select_dtypes("number").replace([9999, -9999], np.nan)
    for (first, second), value in numbers.corr("spearman").stack().items():
        if pair := found.get((first, second)):
            assert (pair.measure, pair.value) == ("spearman", pytest.approx(value, abs=1e-4))
    assert next(iter(found)) == ("income", "limit")

    kinds = pd.DataFrame({"a": frame["tenure"].str[-2:], "b": frame["tenure"].str[0] + "x"})
    kinds.loc[:999, "b"] = "2x"
    [pair] = profiled(kinds, loans[1])[0].correlations
    plain = stats.contingency.association(pd.crosstab(kinds["a"], kinds["b"]))
    corrected = np.sqrt((plain**2 - 3 / (ROWS - 1)) / (1 - 1 / (ROWS - 1)))
    assert (pair.measure, pair.value) == ("cramers-v", pytest.approx(corrected, abs=1e-4))


def test_a_long_and_wide_book_is_sampled_for_its_correlations(loans, whole, monkeypatch):
    monkeypatch.setattr(correlations, "_WORK", 0)
    monkeypatch.setattr(correlations, "_LEAST_SAMPLE", 1000)
    found, _ = profiled(loans[0][["income", "limit"]], loans[1])
    assert found.correlations[0].value == pytest.approx(whole[0].correlations[0].value, abs=0.03)
    assert "random sample of 1,000 loans" in render(found)


def test_a_weight_counts_as_that_many_copies(loans):
    frame, bad = loans[0].loc[10:, ["income", "limit", "tenure"]], loans[1][10:]
    weights = np.where(bad, 1, 4)
    weighted, ours = profiled(frame, bad, weights=weights.astype(float))
    copied, theirs = profiled(frame.loc[frame.index.repeat(weights)], bad.repeat(weights))
    assert (weighted.rows, weighted.bad_rate) == (len(frame), pytest.approx(copied.bad_rate))
    assert weighted.correlations[:2] == copied.correlations[:2]
    for name in frame:
        a, b = (
            [c.iv, c.missing_rate, c.mean or 0, *(x for n in c.bins for x in (n.share, n.woe))]
            for c in (ours[name], theirs[name])
        )
        assert a == pytest.approx(b)


def test_nothing_describes_under_five_loans_or_shows_free_text(loans, whole):
    found, columns = whole
    for column in found.columns:
        assert min(each.rows for each in column.bins) >= 5
        assert sum(each.rows for each in column.bins) == ROWS
    assert [b.kind for b in columns["use"].bins if b.has_others or b.kind != "range"] == ["range"]
    assert [(b.label, b.rows) for b in columns["housing"].bins if b.kind == "rare"] == [
        ("Rare categories", 6)
    ]
    assert "rare categories" in [b.label for b in columns["housing"].bins]
    assert {0, 100}.isdisjoint(columns["income"].percentiles)
    shown = (render(found) + found.model_dump_json()).lower()
    assert not re.search("zebulon|houseboat|lighthouse", shown)


def test_the_page_loads_nothing_and_keeps_users_text_as_text(loans):
    frame = loans[0][["housing", "income", "limit"]].rename(columns={"income": f'">{HOSTILE}'})
    page = render(profiled(frame, loans[1])[0])
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search(r'<script|src=|url\(|href="[^#]', page)
    assert set(re.findall('href="#(.+?)"', page)) <= set(re.findall('id="(.+?)"', page))


def test_a_tiny_book_of_odd_columns_is_described():
    frame = pd.DataFrame(
        {
            "half": [1, 2, 3, None, None, None],
            "same": 7.0,
            "none": np.nan,
            "huge": [1e30, -1e30] * 3,
            "day": pd.to_datetime(["2020-01-01"] * 5 + [None]),
        }
    )
    found, columns = profiled(frame, [0] * 6)
    assert [[b.rows for b in column.bins] for column in found.columns] == [[6]] * 5
    assert (columns["half"].mean, columns["same"].reason) == (None, "constant")
    assert (columns["none"].kind, found.origin) == ("empty", "day")
    assert "stability cannot be measured" in render(found)
