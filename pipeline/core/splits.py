"""Dividing rows so that copies stay on one side, and in a random split a borrower's loans too."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.copies import ALONE, LEAST_EXPECTED, share_outcomes

Split = tuple[Ints, Ints]
MIN_SIDE = 10  # of each class, on each side of a split by date
_FEW_COPIES = 0.02
"""The share of rows that can be set aside as copies without a test, and bias nothing."""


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
    after = np.cumsum(counts[::-1])[::-1] / len(days)
    for target in np.arange(share, 0.55, 0.1) if len(dates) > 1 else ():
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
