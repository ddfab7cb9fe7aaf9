"""Dividing rows so that copies stay on one side, and in a random split a borrower's loans too.

Which rows are copies follows from the portfolio's records alone. It does not depend on which
columns a run uses, so all runs on one snapshot share their test rows.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints

ALONE = -1
"""In place of a set's number, for a row that has no copy."""
MOST_DISAGREEMENT = 0.25
"""Copies differ in outcome at most this share as often as unrelated loans do."""
LEAST_EXPECTED = 5
"""How many differing outcomes unrelated loans would show, for their absence to mean anything."""
Split = tuple[Ints, Ints]
MIN_SIDE = 10  # of each class, on each side of a split by date
_FEW_COPIES = 0.02
"""The share of rows that can be set aside as copies without a test, and bias nothing."""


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


def link(copies: Ints, borrowers: pd.Series | None) -> Ints:
    """Number the groups of rows that share a borrower or a set of copies."""
    count = len(copies)
    sets = pd.factorize(np.where(copies == ALONE, np.nan, copies))[0]
    keys = [sets] if borrowers is None else [sets, pd.factorize(borrowers)[0]]
    rows = np.concatenate([np.flatnonzero(key >= 0) for key in keys])
    hubs = np.concatenate([key[key >= 0] + count * n for n, key in enumerate(keys, 1)])
    graph = coo_array((np.ones(len(rows)), (rows, hubs)), shape=(3 * count, 3 * count))
    return np.asarray(connected_components(graph, directed=False)[1][:count])


def independent(bad: Ints, groups: Ints) -> int:
    """How many separate groups hold the rarer class."""
    return min(len(np.unique(groups[bad == label])) for label in (0, 1))


def _ranks(bad: Ints, groups: Ints, seed: int) -> Ints:
    """Rank each row's group by defaults, then size, then chance. Dealing by rank stratifies."""
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    chance = np.random.default_rng(seed).random(len(sizes))
    return np.argsort(np.lexsort((chance, sizes, np.bincount(groups, bad))))[groups]


def _split(held: Flags, bad: Ints) -> Split:
    if any(len(np.unique(bad[side])) < 2 for side in (held, ~held)):
        raise BadInput(
            "The defaults or the good loans belong to too few separate borrowers to be on both "
            "sides of a split. Add rows, or use fewer folds."
        )
    return np.flatnonzero(~held), np.flatnonzero(held)


def folds(bad: Ints, groups: Ints, count: int, seed: int) -> list[Split]:
    """Stratified folds; fewer than `count` when a class is too small to fill them."""
    count = max(2, min(count, independent(bad, groups) // 2))
    dealt = _ranks(bad, groups, seed) % count
    return [_split(dealt == fold, bad) for fold in range(count)]


def holdout(bad: Ints, groups: Ints, share: float, seed: int) -> Split:
    """A stratified split whose second part has `share` of the groups."""
    ranks = _ranks(bad, groups, seed)
    ranks = ranks.max() - ranks  # from the defaults down, so that they are shared most exactly
    return _split(np.floor((ranks + 1) * share + 0.5) > np.floor(ranks * share + 0.5), bad)


def by_date(days: Floats, bad: Ints, groups: Ints, copies: Ints, share: float) -> Split | None:
    """Earlier loans, and about `share` of later ones. None if no date leaves enough on each side.

    Every later loan is tested, and a returning borrower's earlier loans train, as they do in use.
    Only an earlier copy of a tested row is on neither side. Undated loans count as earlier.
    """
    dates, counts = np.unique(days[~np.isnan(days)], return_counts=True)
    if len(dates) < 2:
        return None
    after = np.cumsum(counts[::-1])[::-1] / len(days)
    for target in np.arange(share, 0.55, 0.1):
        late = days >= dates[1 + np.abs(after[1:] - target).argmin()]
        parted = (copies != ALONE) & np.isin(copies, copies[late]) & np.isin(copies, copies[~late])
        # Equal rows with other dates and unrelated outcomes are separate loans.
        least = LEAST_EXPECTED if parted.mean() > _FEW_COPIES else 0
        if not share_outcomes(np.where(parted, copies, ALONE), bad, least):
            parted[:] = False
        train, test = np.flatnonzero(~late & ~parted), np.flatnonzero(late)
        enough = min(independent(bad[side], groups[side]) for side in (train, test)) >= MIN_SIDE
        if enough and 2 * len(train) >= len(test):
            return train, test
    return None
