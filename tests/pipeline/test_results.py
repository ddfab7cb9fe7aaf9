"""The figures that follow from test rows, with weights and without, and the scorecard's table."""

import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.evaluation.report import render
from scoretrail.pipeline.evaluation.results import results_of, with_results
from scoretrail.pipeline.evaluation.segments import by_segment
from scoretrail.pipeline.features.feature import compute


def held_out(places, weights=None):
    rng = np.random.default_rng(0)
    pds = expit(rng.normal(-1, 1, 600))
    bad, other = (rng.random(600) < pds) * 1, expit(np.log(pds) + rng.normal(size=600))
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 500, 600), "D")
    table = pd.DataFrame({name: rng.choice(["a", "b"], 600) for name in ("channel", "sex")})
    return HeldOutRows(
        *(places, bad[places], pds[places], places * 0, (0.3,), {"Scorecard": other[places]}),
        *(weights, pd.Series(days[places]), *(table[[name]].iloc[places] for name in table)),
    )


def figures(results, names):
    parts = [results.metrics, *results.leaderboard, *results.calibration, *results.cutoffs]
    parts += [*results.grades, *results.groups, *results.vintages, *results.segments]
    return [value for part in parts for name, value in part if names(name)]


def is_uncertainty(name):
    return name.endswith(("low", "high", "_p"))


def is_estimate(name):
    return not is_uncertainty(name) and name not in ("rows", "bads", "finding", "understated")


def test_a_weight_moves_estimates_as_copies_would_but_not_their_certainty():
    places = np.flatnonzero(held_out(np.arange(600)).pds > 0.07)  # No grade is then too small.
    counts = 1 + (held_out(places).bad == 0) * 3 + places % 2
    weighted, larger, copied = (
        results_of(rows, "model")
        for rows in (
            held_out(places, counts * 1.0),
            held_out(places, counts * 1024.0),
            held_out(np.repeat(places, counts)),
        )
    )
    assert figures(weighted, is_estimate) == pytest.approx(figures(copied, is_estimate))
    assert figures(weighted, is_uncertainty) == pytest.approx(figures(larger, is_uncertainty))
    assert (weighted.metrics.rows, weighted.weighting.loans) == (len(places), counts.sum())
    assert weighted.metrics.auc_low < copied.metrics.auc_low


def test_weighted_errors_match_the_spread_over_samples():
    rng, aucs, rates = np.random.default_rng(0), [], []
    for _ in range(300):
        pds = expit(rng.normal(-2.5, 1, 3000))
        bad = (rng.random(3000) < pds) * 1
        weights = np.where(bad == 1, 1, np.where(pds < 0.08, 20.0, 5))
        kept = rng.random(3000) < 1 / weights
        bad, pds, weights = bad[kept], pds[kept], weights[kept]
        aucs.append(statistics.auc_gain(bad, pds * 0, pds, weights))
        rows, bads = statistics.effective_counts(bad, weights)
        rates.append((bads / rows, math.sqrt(bads * (rows - bads) / rows**3)))
    for values, errors in (np.transpose(aucs), np.transpose(rates)):
        assert errors.mean() == pytest.approx(values.std(), rel=0.12)


def test_moved_pds_get_new_figures_and_keep_the_runs_cautions(trained):
    made = trained("scorecard")[0]
    assert with_results(made.evaluation, made.held_out) == made.evaluation
    before = made.evaluation.model_copy(update={"run_cautions": ["Of the run."]})
    after = with_results(before, replace(made.held_out, pds=made.held_out.pds / 3))
    assert after.metrics.mean_pd == pytest.approx(before.metrics.mean_pd / 3)
    assert any("beyond chance" in caution for caution in after.cautions)
    assert after.cautions[-1] == "Of the run."


def test_segments_keep_their_order_hide_small_groups_and_find_a_wrong_pd():
    rows = held_out(np.arange(600))
    tenure = np.array(["10+ years", "< 1 year", "2 years", "5 years"])[np.arange(600) % 4]
    table = pd.DataFrame({"tenure": tenure, "amount": np.arange(600) * 10.0})
    table.loc[:3, "tenure"] = "nobody else's"
    found = by_segment(
        replace(rows, segments=table, pds=rows.pds / (1 + 3 * (tenure == "2 years")))
    )
    assert [(segment.value, segment.finding) for segment in found[:5]] == [
        *(("< 1 year", None), ("2 years", "too low"), ("5 years", None), ("10+ years", None)),
        ("under 1,500", None),
    ]


@pytest.fixture(scope="module")
def card(train):
    """A weighted scorecard with a code, bands, blanks, and a real category named "other"."""
    rng, size = np.random.default_rng(1), 3000
    frame = pd.DataFrame(
        {
            "debt": rng.lognormal(0, 0.5, size),
            "enquiries": np.where(rng.random(size) < 0.1, -9, rng.poisson(2, size)),
            "tenure": rng.choice(["< 1 year", "2 years", "5 years", "10+ years"], size),
            "purpose": rng.choice(["car", "other", "missing", "house"], size),
        }
    ).astype({"enquiries": float})
    risk = frame.debt + np.abs(frame.enquiries) / 4 + 1.0 * (frame.tenure == "< 1 year")
    bad = (rng.random(size) < expit(risk - 3 - 1.5 * (frame.purpose == "other"))).to_numpy() * 1
    frame.loc[rng.random(size) < 0.1, "debt"] = np.nan
    data = Dataset(frame, bad, special={"enquiries": (-9,)}, weights=np.where(bad, 1.0, 4))
    return data, train(data)


def bin_of(value, bins, summary):
    """As docs/formats.md tells a reader of the JSON to find it."""
    low, high = summary["possible"].get(summary["of"][0], (-math.inf, math.inf))
    if pd.isna(value):
        return next(each for each in bins if each["blank"])
    text = value if isinstance(value, str) else f"{value:.15g}"
    rules = (
        lambda each: text in each["levels"],
        lambda each: each["kind"] == "unusual" and text is not value and not low <= value <= high,
        lambda each: (
            each["kind"] == "range"
            and (each["low"] is None or np.float32(each["low"]) <= np.float32(value))
            and (each["high"] is None or np.float32(value) < np.float32(each["high"]))
        ),
        lambda each: each["unlisted"],
    )
    return next(each for rule in rules for each in bins if rule(each))


def test_the_json_table_alone_gives_every_applicants_score(card):
    data, made = card
    table = json.loads(made.evaluation.model_dump_json())["scorecard"]
    assert {*data.features} == table["summaries"].keys()
    edges = [each["low"] for each in table["characteristics"]["debt"] if each["low"]]
    odd = {
        "debt": [*edges, None, -5, 1e9],
        "enquiries": [None, -9, -3, 1e6],
        "tenure": [None, "never"],
        "purpose": [None, "boat", "other", "missing"],
    }
    rows = data.features.head(100).to_dict("records")
    rows += [rows[0] | {name: value} for name, values in odd.items() for value in values]
    scores = [
        table["base_points"]
        + sum(
            bin_of(row[summary["of"][0]], table["characteristics"][name], summary)["points"]
            for name, summary in table["summaries"].items()
        )
        for row in rows
    ]
    pds = made.model.predict_pd(pd.DataFrame(rows))
    assert scores == pytest.approx(600 + 20 * np.log2((1 - pds) / pds / 50), abs=1e-4)
    real, unseen = (
        bin_of(value, table["characteristics"]["purpose"], table["summaries"]["purpose"])
        for value in ("other", "boat")
    )
    assert (real["label"], unseen["label"]) == ("other", "(blank), (any unlisted value)")


def test_evidence_is_weighted_and_the_report_says_so(card):
    data, made = card
    totals = pd.crosstab(data.features.purpose, data.bad, data.weights, aggfunc="sum")
    goods, bads = totals[0] / totals[0].sum(), totals[1] / totals[1].sum()
    evaluation, table = made.evaluation, made.evaluation.scorecard
    safest = table.characteristics["purpose"][0]
    assert safest.woe == pytest.approx(np.log(goods / bads)["other"])
    assert safest.woe > 0
    assert safest.bads == data.bad[data.features.purpose == "other"].sum()
    coefficient = table.summaries["purpose"].coefficient
    assert safest.points == pytest.approx(table.points_per_unit * coefficient * safest.fitted_woe)
    [purpose] = [row for row in evaluation.information if row.column == "purpose"]
    assert purpose.value == pytest.approx(((goods - bads) * np.log(goods / bads)).sum())
    assert evaluation.training.bad_rate == pytest.approx(evaluation.bad_rate, abs=0.002)
    assert "These figures are weighted" in render(evaluation, {}, {})


def test_a_coefficients_error_is_its_spread_over_new_outcomes(loans, trained):
    made, frame = trained("scorecard")[0], loans()[0].features.join(loans()[0].dates)
    [member], summaries = made.model.members, made.evaluation.scorecard.summaries
    values = compute(made.model.features, made.model.columns, made.model.read(frame))
    terms, rng = zip(member.scorer.terms, values.T, strict=True), np.random.default_rng(0)
    woe = np.column_stack([term.effect(own) / term.coefficient for term, own in terms])
    pds, regression = (
        expit(member.scorer.margin(values)),
        LogisticRegression(C=1e6, solver="newton-cholesky"),
    )
    drawn = [regression.fit(woe, rng.random(len(pds)) < pds).coef_[0] for _ in range(80)]
    errors = [summary.standard_error for summary in summaries.values()]
    assert errors == pytest.approx(np.std(drawn, axis=0), rel=0.25)


def test_an_unknown_segment_is_refused_before_training(loans, train):
    with pytest.raises(BadInput, match=r"segments names 'hom'.*home"):
        train(loans()[0], segments=["hom"])


def test_weights_that_only_restore_the_bad_rate_leave_a_scorecards_errors_as_they_are(loans, train):
    data, _ = loans()
    plain, weighted = (
        train(each).evaluation.scorecard.summaries
        for each in (data, replace(data, weights=np.where(data.bad, 1, 4.75)))
    )
    for name, summary in plain.items():
        assert weighted[name].standard_error == pytest.approx(summary.standard_error, rel=0.02)
