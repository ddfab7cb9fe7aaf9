"""Dividing rows so that a borrower's loans, and identical rows, stay on one side."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints

Split = tuple[Ints, Ints]
MIN_SIDE = 10  # of each class, on each side of a split by date


def link(features: pd.DataFrame, borrowers: pd.Series | None) -> Ints:
    """Number the groups of rows that share a borrower or all their features."""
    count = len(features)
    twins = pd.factorize(pd.util.hash_pandas_object(features, index=False).to_numpy())[0]
    # A profile that a large part of the book shares is a kind of applicant, not a copied row.
    twins[np.bincount(twins)[twins] > max(20, count // 50)] = -1
    keys = [twins] if borrowers is None else [twins, pd.factorize(borrowers)[0]]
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


def by_date(days: Floats, bad: Ints, groups: Ints, share: float, seed: int) -> Split | None:
    """Earlier loans, and about `share` of later ones. None if no date leaves enough on each side.

    A group with loans on both sides of the date gives only its earlier or only its later ones.
    Undated loans count as earlier.
    """
    dates, counts = np.unique(days[~np.isnan(days)], return_counts=True)
    after = np.cumsum(counts[::-1])[::-1] / len(days)
    size = groups.max() + 1
    drawn = np.random.default_rng(seed).random(size) < 1 / 3
    for target in np.arange(share, 0.55, 0.1) if len(dates) > 1 else ():
        late = days >= dates[1 + np.abs(after[1:] - target).argmin()]
        has_early, has_late = (np.bincount(groups, side, size) > 0 for side in (~late, late))
        tested = (has_late & (drawn | ~has_early))[groups]
        train, test = np.flatnonzero(~late & ~tested), np.flatnonzero(late & tested)
        enough = min(independent(bad[side], groups[side]) for side in (train, test)) >= MIN_SIDE
        if enough and 2 * len(train) >= len(test):
            return train, test
    return None
