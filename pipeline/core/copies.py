"""Finding the rows that are copies of one loan, so that no split parts them.

The answer follows from the portfolio's records alone. It does not depend on which columns a run
uses, so all runs on one snapshot share their test rows.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scoretrail.pipeline.core.arrays import Ints

ALONE = -1
"""In place of a set's number, for a row that has no copy."""
MOST_DISAGREEMENT = 0.25
"""Copies differ in outcome at most this share as often as unrelated loans do."""
LEAST_EXPECTED = 5
"""How many differing outcomes unrelated loans would show, for their absence to mean anything."""


def find_copies(columns: pd.DataFrame, bad: Ints, excluded: Collection[str] = ()) -> Ints:
    """Number the sets of rows that are equal in all these columns.

    A copy may have been given a new serial number, or differ in one more column, or in those that
    the portfolio has `excluded`. Such rows are copies if their outcomes agree as copies' do.
    """
    whole = _fingerprints(columns, columns.columns)
    labels = [name for name in columns if _is_label(columns[name])]
    unlabelled = whole - _fingerprints(columns, labels)
    exact, best = _sets(whole), _sets(unlabelled)
    if not share_outcomes(best, bad):
        best = exact
    others = [name for name in columns if name not in labels]
    for ignored in [*([name] for name in others), [name for name in others if name in excluded]]:
        found = _sets(unlabelled - _fingerprints(columns, ignored))
        links_more = np.sum(found != ALONE) > np.sum(best != ALONE)
        if links_more and share_outcomes(found, bad, LEAST_EXPECTED):
            best = found
    # Exact copies stay together even where their wider set was too large to count.
    return np.where((best == ALONE) & (exact != ALONE), exact + len(bad), best)


def share_outcomes(sets: Ints, bad: Ints, least_expected: float = 0) -> bool:
    """Whether the rows of each set agree in outcome, as loans that are alike by chance do not."""
    linked = sets != ALONE
    numbers = np.unique(sets[linked], return_inverse=True)[1]
    rows, bads = np.bincount(numbers), np.bincount(numbers, bad[linked])
    # Each row counts by the share of its set's other rows that have the other outcome.
    seen = np.sum(2 * bads * (rows - bads) / (rows - 1))
    # By their own bad rate, since a book's commonest kinds of applicant may all be very safe.
    rate = bads.sum() / max(1, rows.sum())
    by_chance = rows.sum() * 2 * rate * (1 - rate)
    return bool(by_chance >= least_expected and seen <= MOST_DISAGREEMENT * by_chance)


def _is_label(cells: pd.Series) -> bool:
    """Whether no value repeats, and the values are no measurements with decimals."""
    known = cells.dropna()
    return known.is_unique and not (known.dtype.kind == "f" and (known % 1).any())


def _fingerprints(columns: pd.DataFrame, names: Collection[str]) -> NDArray[np.uint64]:
    """A sum of one hash for each cell, so that subtracting a column's leaves it out."""
    total = np.zeros(len(columns), np.uint64)
    for name in names:
        cells = pd.util.hash_pandas_object(columns[name], index=False).to_numpy()
        total += pd.util.hash_array(cells + pd.util.hash_array(np.array([name], object)))
    return total


def _sets(fingerprints: NDArray[np.uint64]) -> Ints:
    numbers = pd.factorize(fingerprints)[0]
    sizes = np.bincount(numbers)[numbers]
    # Values that a large part of the book shares are a kind of applicant, not a copied row.
    return np.where((sizes > 1) & (sizes <= max(20, len(numbers) // 50)), numbers, ALONE)
