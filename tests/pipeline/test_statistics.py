"""Against independent implementations, or values worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.metrics import roc_auc_score

from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.evaluation import performance
from scoretrail.pipeline.evaluation.fairness import by_group, ratios_at
from scoretrail.pipeline.evaluation.results import cautions

RNG = np.random.default_rng(0)
BAD = (RNG.random(400) < 0.3) * 1
FIRST = np.round(BAD + RNG.normal(size=400), 1)  # rounded, so that there are ties
SECOND = np.round(FIRST + RNG.normal(size=400), 1)


def jackknife_error(measure):
    """DeLong's variance equals the two-sample jackknife's."""
    variance = 0
    for label in (0, 1):
        left_out = [measure(np.arange(400) != row) for row in np.flatnonzero(label == BAD)]
        variance += (len(left_out) - 1) * np.var(left_out)
    return np.sqrt(variance)


def mann_whitney(scores, rows):
    bads, goods = scores[rows & (BAD == 1)], scores[rows & (BAD == 0)]
    return np.mean((np.sign(bads[:, None] - goods) + 1) / 2)


def test_auc_and_its_interval():
    centre, low, high = statistics.auc_interval(BAD, FIRST)
    assert centre == statistics.auc(BAD, FIRST) == pytest.approx(roc_auc_score(BAD, FIRST))
    reach = 1.959964 * jackknife_error(lambda rows: mann_whitney(FIRST, rows))
    assert (low, high) == pytest.approx((centre - reach, centre + reach))


def test_the_paired_delong_test():
    gap = roc_auc_score(BAD, FIRST) - roc_auc_score(BAD, SECOND)
    error = jackknife_error(lambda rows: mann_whitney(FIRST, rows) - mann_whitney(SECOND, rows))
    assert statistics.delong_p(BAD, FIRST, SECOND) == pytest.approx(2 * stats.norm.sf(gap / error))
    assert statistics.delong_p(BAD, FIRST, 2 * FIRST) == 1


def test_the_paired_t_test():
    # Gaps of 1, 2 and 3 give t = 2 * sqrt(3), and with two degrees p = 1 - t / sqrt(2 + t * t).
    assert statistics.paired_t_p([2, 4, 6], [1, 2, 3]) == pytest.approx(1 - np.sqrt(12 / 14))
    assert statistics.paired_t_p([1, 2, 3], [1, 2, 3]) == 1


def test_holm():
    assert statistics.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert statistics.holm([0.6, 0.7]) == [1, 1]


def test_jeffreys_is_the_posterior_mass_below_the_pd():
    def mass(end):
        return integrate.quad(lambda p: p**3.5 * (1 - p) ** 15.5, 0, end, epsabs=0)[0]

    assert statistics.jeffreys_p(20, 4, 0.08) == pytest.approx(mass(0.08) / mass(1))


def test_metrics_of_five_loans():
    bad, pds = np.array([0, 0, 1, 0, 1]), np.array([0.12, 0.18, 0.35, 0.65, 0.95])
    found = performance.metrics(bad, pds, pds >= 0.5)
    assert found.auc == pytest.approx(5 / 6)
    assert found.gini == pytest.approx(2 / 3)
    assert found.ks == pytest.approx(stats.ks_2samp(pds[bad == 0], pds[bad == 1]).statistic)
    assert found.brier == pytest.approx((0.0144 + 0.0324 + 0.4225 + 0.4225 + 0.0025) / 5)
    assert found.calibration_error == pytest.approx((0.30 + 0.65 + 0.65 + 0.05) / 5)
    assert (found.accuracy, found.recall, found.specificity) == pytest.approx((0.6, 0.5, 2 / 3))
    row = performance.cutoffs(bad, pds)[2]
    assert (row.pd, row.approval_rate, row.bad_rate) == pytest.approx((0.35, 0.6, 1 / 3))
    assert (row.bads_declined, row.goods_declined) == pytest.approx((0.5, 1 / 3))


def test_a_grade_with_too_low_a_pd_and_a_group_approved_less_are_cautioned():
    pds = np.repeat([0.03, 0.25], 1000)
    bad = np.concatenate([np.arange(1000) < 90, np.arange(1000) < 250]) * 1
    protected = pd.DataFrame({"sex": np.repeat(["m", "f", "m"], [900, 400, 700])})
    grades = performance.grades(bad, pds)
    assert [(g.name, g.bads, g.understated) for g in grades] == [("D", 90, True), ("H", 250, False)]
    women, men = by_group(protected, bad, pds, pds > 0.1)
    assert (women.approval_rate, men.approval_rate) == pytest.approx((100 / 400, 900 / 1600))
    assert (women.goods_declined, women.bads_approved) == pytest.approx((50 / 150, 0))
    ratios = ratios_at([0.1], protected, pds, None)
    said = " ".join(cautions(performance.metrics(bad, pds, pds > 0.1), grades, ratios))
    assert "grade D." in said
    assert "sex is f are approved at under four fifths" in said
    assert "0.44 when 50% of all are approved" in said
    assert "beyond chance" in said


def test_a_protected_quantity_is_banded_and_its_gaps_are_a_group():
    ages = pd.DataFrame({"stay": np.where(np.arange(400) < 40, np.nan, 20 + np.arange(400) % 40)})
    groups = by_group(ages, BAD, np.full(400, 0.3), FIRST > 0)
    assert [g.value for g in groups] == [
        "(missing)",
        "20 to 29",
        "30 to 39",
        "40 to 49",
        "50 to 59",
    ]
