import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoretrail.pipeline.core.splits import by_date, folds, holdout, link


def test_copies_and_borrowers_link_rows_in_chains():
    features = pd.DataFrame({"a": [1, 1, 2, 3, 4, np.nan, np.nan]})
    borrowers = pd.Series(["x", "y", "y", None, None, "p", "q"])
    assert link(features, borrowers).tolist() == [0, 0, 0, 1, 2, 3, 3]


def test_a_profile_that_much_of_the_book_shares_is_not_one_group():
    assert len(set(link(pd.DataFrame({"a": np.arange(300) % 3}), None))) == 300


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 10_000), st.integers(150, 2000), st.integers(2, 10))
def test_no_split_parts_a_group(seed, borrowers, count):
    rng = np.random.default_rng(seed)
    bad, groups = (rng.random(2000) < 0.2) * 1, rng.integers(0, borrowers, 2000)
    days = rng.integers(0, 36, 2000).astype(float)
    out_of_fold, dated = folds(bad, groups, count, seed), by_date(days, bad, groups, 0.2, seed)
    for fit, test in [*out_of_fold, dated, holdout(bad, groups, 0.2, seed)]:
        assert not set(groups[fit]) & set(groups[test])
    assert sorted(np.concatenate([test for _, test in out_of_fold])) == list(range(2000))
    assert days[dated[0]].max() < days[dated[1]].min()


def test_rare_defaults_are_shared_evenly():
    bad, groups = (np.arange(1000) < 40) * 1, np.arange(1000)
    assert [bad[test].sum() for _, test in folds(bad, groups, 5, 0)] == [8] * 5
    test = holdout(bad, groups, 0.25, 0)[1]
    assert (len(test), bad[test].sum()) == (250, 10)


def test_the_date_moves_back_until_enough_defaults_follow_it():
    days = np.arange(1000.0)
    days[5] = np.nan
    bad = ((np.arange(1000) % 5 == 0) & (np.arange(1000) < 780)) * 1
    fit, test = by_date(days, bad, np.arange(1000), 0.2, 0)
    assert len(test) == pytest.approx(300, abs=1)
    assert 5 in fit
    assert by_date(days, bad * (days < 300), np.arange(1000), 0.2, 0) is None
