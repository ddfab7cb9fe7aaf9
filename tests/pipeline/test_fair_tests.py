"""A test's rows and figures owe nothing to how a run was steered."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.evaluation.report import render
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.services.training.requests import _as_by_hand


def book(rows=900, seed=0):
    """Two real drivers, and columns of many levels in which bins can fit chance."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"debt": rng.random(rows), "curve": rng.uniform(-1, 1, rows)})
    for n in range(4):
        frame[f"branch {n}"] = pd.array([f"b{k}" for k in rng.integers(0, 30, rows)], dtype="str")
    risk = -3 + 3 * frame.debt + 2 * frame.curve**2
    for n in range(4):
        risk += rng.normal(0, 0.5, 30)[pd.factorize(frame[f"branch {n}"])[0]]
    return Dataset(frame, (rng.random(rows) < expit(risk)).to_numpy(int))


def own_bins(development):
    return _as_by_hand(model_file.specify(development.model), {})["bins"]


@pytest.mark.parametrize("protocol", [{}, {"nested_below": 1000, "outer_folds": 2}])
def test_a_models_own_bins_passed_back_gain_nothing(train, protocol):
    data = book()
    first = train(data, **protocol)
    again = train(data, bins=own_bins(first), **protocol)
    assert again.held_out.pds == pytest.approx(first.held_out.pds)
    assert again.model.stack.weights == pytest.approx(first.model.stack.weights)
    assert again.evaluation.rebinned == sorted(own_bins(first))


def test_an_edit_is_shipped_exactly_and_the_test_shows_what_it_loses(train):
    data = book()
    first = train(data)
    edited = train(data, bins=own_bins(first) | {"debt": [0.05]})
    assert own_bins(edited)["debt"] == [0.05]
    assert edited.evaluation.rebinned == sorted(own_bins(first).keys() - {"debt"})
    assert edited.evaluation.metrics.auc < first.evaluation.metrics.auc - 0.03


def test_bins_that_add_nothing_earn_no_points_and_the_run_says_so(train):
    rng = np.random.default_rng(3)
    debt = rng.random(3000)
    # Guaranteed loans default more often, but less often than others with the same debt.
    guarantor = rng.random(3000) < 0.2 + 0.6 * debt
    bad = (rng.random(3000) < expit(-3 + 5 * debt - 0.6 * guarantor)) * 1
    frame = pd.DataFrame({"debt": debt, "guarantor": guarantor * 1.0})
    made = train(
        Dataset(frame, bad), bins={"debt": [0.2, 0.4, 0.6, 0.8], "guarantor": [[True], [False]]}
    )
    assert "bins of guarantor earn no points" in made.evaluation.cautions[-1]


def test_bins_that_follow_a_turn_are_tested_with_a_turn(train):
    data = book(2000)
    data = replace(data, features=data.features[["debt", "curve"]])
    turned = train(data, bins={"curve": [-0.6, 0.6]}, directions={"curve": "free"}).evaluation
    assert turned.metrics.auc > train(data).evaluation.metrics.auc


def test_free_bins_that_follow_luck_test_as_badly_as_they_do_on_fresh_loans(train):
    def drawn(rows, seed):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.random((rows, 4)).round(3), columns=["debt", *"xyz"])
        return Dataset(frame, (rng.random(rows) < expit(-2.5 + 2.5 * frame.debt)).to_numpy(int))

    data, fresh, bins = drawn(2000, 0), drawn(20_000, 1), {}
    for name in "xyz":
        tree = DecisionTreeClassifier(max_leaf_nodes=20, min_samples_leaf=20)
        nodes = tree.fit(data.features[[name]], data.bad).tree_
        bins[name] = sorted(nodes.threshold[nodes.feature == 0].round(4).tolist())
    protocol = {"nested_below": 1000, "outer_folds": 4}
    made = train(data, bins=bins, directions=dict.fromkeys(bins, "free"), **protocol)
    pds = made.model.predict_pd(fresh.features)
    tested, plain = (each.evaluation.metrics.auc for each in (made, train(data, **protocol)))
    assert tested < plain - 0.02
    assert tested == pytest.approx(roc_auc_score(fresh.bad, pds), abs=0.03)


@pytest.mark.parametrize("protocol", [{}, {"nested_below": 1000, "outer_folds": 2}])
def test_leaving_a_column_out_keeps_the_test_rows_and_their_folds(train, protocol):
    data = book()
    data = replace(data, features=data.features[["debt", "branch 0", "branch 1"]])
    whole, less = (train(data, exclude=names, **protocol).held_out for names in ([], ["debt"]))
    assert (whole.places.tolist(), whole.folds.tolist()) == (
        less.places.tolist(),
        less.folds.tolist(),
    )


def test_an_out_of_time_test_keeps_the_returning_borrowers(loans, train):
    data, _ = loans()
    borrowers = pd.Series(np.random.default_rng(0).integers(0, 400, len(data.bad)))
    named, unnamed = train(replace(data, borrowers=borrowers)), train(data)
    assert named.held_out.places.tolist() == unnamed.held_out.places.tolist()
    assert named.evaluation.training.rows == len(data.bad) - len(named.held_out.places)


def test_a_small_group_that_a_feature_tells_is_found_beside_the_commonest(train):
    data, rng = book(seed=3), np.random.default_rng(1)
    origin = pd.Series(rng.choice(["a", "b"], 900, p=[0.7, 0.3]))
    protected = pd.DataFrame({"origin": origin.mask(data.features.debt > 0.9, "c")})
    found = train(Dataset(data.features, data.bad, protected=protected)).evaluation.proxies
    assert [(each.group, each.auc > 0.95) for each in found] == [("a", False), ("c", True)]


def test_blanks_shared_with_a_protected_column_are_no_proxy(train):
    data, rng = book(seed=3), np.random.default_rng(1)
    blank, sex = rng.random(900) < 0.6, pd.Series(rng.choice(["f", "m"], 900, p=[0.8, 0.2]))
    features = data.features[["debt"]].mask(pd.DataFrame({"debt": blank}))
    protected = pd.DataFrame(
        {"sex": sex.mask(blank), "origin": features.debt.gt(0.5).map(str).mask(blank)}
    )
    found = train(Dataset(features, data.bad, protected=protected)).evaluation.proxies
    assert {proxy.column: proxy.auc for proxy in found} == {
        "sex": pytest.approx(0.5, abs=0.12),
        "origin": pytest.approx(1, abs=0.03),
    }


def test_the_report_gives_approval_ratios_over_a_range_of_approval_rates(train):
    data = book(2000)
    sex = np.where(
        data.features.debt + np.random.default_rng(1).normal(0, 0.4, 2000) > 0.6, "f", "m"
    )
    made = train(replace(data, protected=pd.DataFrame({"sex": sex})))
    evaluation, rows = made.evaluation, made.held_out
    ratios = evaluation.approval_ratios
    assert [at.approval_rate for at in ratios] == pytest.approx([0.5, 0.6, 0.7, 0.8, 0.9], abs=0.02)
    for at in ratios:
        rates = pd.Series(rows.pds < at.cutoff).groupby(sex[rows.places]).mean()
        assert at.of("sex", "f") == pytest.approx(rates["f"] / rates["m"])
    assert evaluation.groups[0].approval_ratio == pytest.approx(ratios[3].of("sex", "f"))
    assert any("when 90% of all are approved" in caution for caution in evaluation.cautions)
    assert "Ratio, approving" in render(evaluation, {}, {})
    early = evaluation.model_dump(exclude={"approval_ratios", "groups_approval_rate", "rebinned"})
    assert "Approval is at its threshold" in render(type(evaluation)(**early), {}, {})
