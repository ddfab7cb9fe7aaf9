import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoretrail.pipeline.core.splits import ALONE, by_date, find_copies, folds, holdout, link


def test_copies_and_borrowers_link_rows_in_chains():
    features = pd.DataFrame({"a": [1, 1, 2, 3, 4, np.nan, np.nan]})
    borrowers = pd.Series(["x", "y", "y", None, None, "p", "q"])
    assert link(find_copies(features, np.arange(7) % 2), borrowers).tolist() == [
        0,
        0,
        0,
        1,
        2,
        3,
        3,
    ]


def test_a_profile_that_much_of_the_book_shares_is_not_one_group():
    copies = find_copies(pd.DataFrame({"a": np.arange(300) % 3}), np.arange(300) % 2)
    assert len(set(link(copies, None))) == 300


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 10_000), st.integers(150, 2000), st.integers(2, 10))
def test_no_random_split_parts_a_group(seed, borrowers, count):
    rng = np.random.default_rng(seed)
    bad, groups = (rng.random(2000) < 0.2) * 1, rng.integers(0, borrowers, 2000)
    out_of_fold = folds(bad, groups, count, seed)
    for fit, test in [*out_of_fold, holdout(bad, groups, 0.2, seed)]:
        assert not set(groups[fit]) & set(groups[test])
    assert sorted(np.concatenate([test for _, test in out_of_fold])) == list(range(2000))


def test_rare_defaults_are_shared_evenly():
    bad, groups = (np.arange(1000) < 40) * 1, np.arange(1000)
    assert [bad[test].sum() for _, test in folds(bad, groups, 5, 0)] == [8] * 5
    test = holdout(bad, groups, 0.25, 0)[1]
    assert (len(test), bad[test].sum()) == (250, 10)


def test_the_date_moves_back_until_enough_defaults_follow_it():
    days = np.arange(1000.0)
    days[5] = np.nan
    bad = ((np.arange(1000) % 5 == 0) & (np.arange(1000) < 780)) * 1
    fit, test = by_date(days, bad, np.arange(1000), np.full(1000, ALONE), 0.2)
    assert len(test) == pytest.approx(300, abs=1)
    assert 5 in fit
    assert by_date(days, bad * (days < 300), np.arange(1000), np.full(1000, ALONE), 0.2) is None


def test_an_out_of_time_test_has_every_later_loan_and_only_earlier_copies_are_set_aside():
    rng, days = np.random.default_rng(0), np.arange(2000.0)
    bad, borrowers = (rng.random(2000) < 0.3) * 1, rng.integers(0, 500, 2000)
    twins = np.full(2000, ALONE)
    twins[:100] = twins[-100:] = np.arange(100)
    fit, test = by_date(days, bad, borrowers, twins, 0.2)
    assert (fit.tolist(), test.tolist()) == (list(range(1600)), list(range(1600, 2000)))
    bad[-100:] = bad[:100]  # Now the twins are copies, and not loans that are alike by chance.
    fit, test = by_date(days, bad, borrowers, twins, 0.2)
    assert (fit.tolist(), test.tolist()) == (list(range(100, 1600)), list(range(1600, 2000)))


@pytest.mark.parametrize(
    ("differing", "excluded"),
    [(["serial"], []), (["source"], []), (["serial", "source", "batch"], ["source", "batch"])],
)
def test_copies_are_found_although_they_were_relabelled(differing, excluded):
    rng = np.random.default_rng(0)
    loans = pd.DataFrame({"income": rng.normal(size=300), "accounts": rng.integers(0, 40, 300)})
    bad = np.tile((rng.random(300) < 0.3) * 1, 2)
    labels = pd.DataFrame(
        {
            "serial": np.arange(600.0),
            "source": np.repeat(["a", "b"], 300),
            "batch": np.arange(600) // 7,
        }
    )
    frame = pd.concat([loans, loans], ignore_index=True).join(labels[differing])
    assert link(find_copies(frame, bad, excluded), None).tolist() == [*range(300), *range(300)]
