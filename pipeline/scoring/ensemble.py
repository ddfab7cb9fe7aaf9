"""Adds up the leaves that rows reach in many trees, for 64 rows in each machine word.

A set of rows is an array of words, with a bit for each row. A split divides the set that reaches
it in two. The place of a row's leaf is then found one binary digit at a time, for all rows at once.

LightGBM's predictor gives the same bits. It takes several times as long, and half a second to
import.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.scoring.symmetric import Split, as_compared, levels_of

Sets = NDArray[np.uint64]
"""A row of words for each set."""
_WORD = np.dtype("<u8")
_WORD_ROWS = 64
_EVERY_ROW = ~np.uint64(0)
_BITS = np.array([1 << row for row in range(_WORD_ROWS)], _WORD)
_CELLS = 1 << 17
"""Rows times trees in one pass, which then stays in the processor's cache."""


class Ensemble:
    def __init__(self, trees: Sequence[Tree]) -> None:
        """Raises ValueError if a tree's branches join again."""
        symmetric = dict[int, list[Split]]()
        leaves = [tree.leaves for tree in trees]
        for place, tree in enumerate(trees):
            if found := levels_of(tree):
                symmetric[place], leaves[place] = found[0], [tree.leaves[n] for n in found[1]]
        sizes = np.array([len(each) for each in leaves])
        self._leaves = np.fromiter(chain.from_iterable(leaves), float)
        self._first_leaves = (sizes.cumsum() - sizes)[:, None]
        self._digit_count = int(sizes.max() - 1).bit_length()

        self._uneven = np.array([n for n in range(len(trees)) if n not in symmetric], int)
        uneven = [trees[place] for place in self._uneven]
        levels = np.array([*chain.from_iterable(symmetric.values())], float).reshape(-1, 3)
        parts = [_joined(uneven, name, float) for name in ("feature", "threshold", "missing_left")]
        self._splits = _Splits(np.hstack([levels.T, parts]))
        self._branches = _Branches(uneven, self._splits.places[len(levels) :], self._digit_count)

        # In a symmetric tree, each digit is the answer to one level's split.
        self._digit_splits = np.full((self._digit_count, len(trees)), self._splits.never)
        taken = 0
        for place, own in symmetric.items():
            splits = self._splits.places[taken : (taken := taken + len(own))]
            self._digit_splits[self._digit_count - len(own) :, place] = splits

    def total(self, matrix: Floats) -> Floats:
        size = _WORD_ROWS * max(1, _CELLS // (_WORD_ROWS * len(self._first_leaves)))
        ranks, totals = self._splits.ranks(matrix), np.empty(len(matrix))
        for start in range(0, len(matrix), size):
            totals[start : start + size] = self._total(ranks[:, start : start + size])
        return totals

    def _total(self, ranks: Ints) -> Floats:
        rows, going_right = ranks.shape[1], self._splits.going_right(ranks)
        digits = going_right.take(self._digit_splits, axis=0)
        if len(self._uneven):
            digits[:, self._uneven] = self._branches.digits(going_right)
        filled = digits.view(np.uint8)[:, :, : -(-rows // 8)]
        shape = len(self._first_leaves), 8 * filled.shape[2]
        places = np.zeros(shape, np.min_scalar_type((1 << self._digit_count) - 1))
        for digit in np.unpackbits(filled.ravel(), bitorder="little").reshape(-1, *shape):
            places += places
            places += digit
        # Along this axis NumPy adds one tree after another, so the bits do not depend on the batch.
        totals: Floats = np.add.reduce(self._leaves.take(places + self._first_leaves), axis=0)
        return totals[:rows]


class _Splits:
    """The distinct ones, by feature and then by threshold.

    In that order, a value goes right at each of its feature's splits up to some place, its rank.
    """

    def __init__(self, given: Floats) -> None:
        """`given` has a column for each split: its feature, threshold and `missing_left`."""
        order = np.lexsort(given[::-1])
        is_new = np.ones(len(order), bool)
        is_new[1:] = (given[:, order[1:]] != given[:, order[:-1]]).any(axis=0)
        self.places = np.empty(len(order), int)
        """Of each given split among the distinct ones."""
        self.places[order] = is_new.cumsum() - 1
        features, thresholds, missing_left = given[:, order[is_new]]
        self.never = len(features)
        """The place of one more split, at which no row goes right."""
        self._features, self._starts, self._owners = np.unique(
            features.astype(int), return_index=True, return_inverse=True
        )
        bounds = pairwise([*self._starts, self.never])
        self._thresholds = [thresholds[start:stop].copy() for start, stop in bounds]
        self._missing_right = np.where(missing_left == 0, _EVERY_ROW, np.uint64(0))[:, None]

    def ranks(self, matrix: Floats) -> Ints:
        """For each feature and row, how many thresholds lie below the value, or -1 for a gap."""
        values = as_compared(matrix.take(self._features, axis=1)).astype(float)
        found = list(map(np.ndarray.searchsorted, self._thresholds, values))
        ranks = np.array(found, int).reshape(values.shape)
        ranks[np.isnan(values)] = -1
        return ranks

    def going_right(self, ranks: Ints) -> Sets:
        """Each row's bit is flipped where a feature's splits start, and back at the row's rank."""
        words, rows = -(-ranks.shape[1] // _WORD_ROWS), np.arange(ranks.shape[1])
        word, bits = rows // _WORD_ROWS, np.empty(ranks.shape, _WORD)
        bits[:] = _BITS.take(rows, mode="wrap")
        flips = np.zeros((self.never + 1, words), _WORD)
        back = (self._starts[:, None] + np.maximum(ranks, 0)) * words + word
        np.bitwise_xor.at(flips.ravel(), back.ravel(), bits.ravel())
        flips[self._starts] ^= np.bitwise_or.reduceat(bits[:1], rows[::_WORD_ROWS], axis=1)
        sets: Sets = np.bitwise_xor.accumulate(flips, axis=0, out=flips)
        if (is_missing := ranks < 0).any():
            sets[:-1] |= _sets(is_missing).take(self._owners, axis=0) & self._missing_right
        return sets


class _Branches:
    """Trees of any shape, with the splits of all of them in levels from the roots down.

    A row that always goes left ends at the leftmost leaf. Each turn to the right leads to another
    leftmost leaf, and so flips the digits in which the places of those two differ.
    """

    def __init__(self, trees: Sequence[Tree], splits: Ints, digit_count: int) -> None:
        sizes = np.array([len(tree.feature) for tree in trees], int)
        roots, owners = sizes.cumsum() - sizes, np.repeat(np.arange(len(trees)), sizes)
        left, right = (
            np.where(children < 0, children, children + roots[owners])
            for children in (_joined(trees, "left", int), _joined(trees, "right", int))
        )
        self._count, self._levels = len(splits), list[tuple[Ints, Ints]]()
        """Each level has its splits, and the branches that lead to them.

        Branch 0 leads to the roots. Then come all the right ones, and then all the left ones.
        """
        nodes, branches, order, done = roots, np.zeros_like(roots), [roots[:0]], 0
        while len(nodes):
            self._levels.append((splits[nodes], branches))
            order.append(nodes)
            own = 1 + np.arange(done, done := done + len(nodes))
            if done > self._count:
                raise ValueError("two branches of a tree lead to one split")
            children = np.concatenate([right[nodes], left[nodes]])
            nodes = children[children >= 0]
            branches = np.concatenate([own, own + self._count])[children >= 0]

        leftmost = left.copy()
        while (is_split := leftmost >= 0).any():
            leftmost[is_split] = leftmost[leftmost[is_split]]
        turned = np.where(right < 0, right, leftmost[np.maximum(right, 0)])
        nodes = np.concatenate(order)
        flipped = np.concatenate([~leftmost[roots], (leftmost ^ turned)[nodes]])
        owners = np.concatenate([owners[roots], owners[nodes]])
        branches = np.concatenate([np.zeros_like(roots), 1 + np.arange(len(nodes))])

        by_tree, powers = np.argsort(owners, stable=True), np.arange(digit_count)[::-1, None]
        digits, places = np.nonzero(flipped[by_tree] >> powers & 1)
        self._flipping = np.concatenate([[0], branches[by_tree[places]]])
        """The branches that flip each digit of each tree, after one that only starts the sum."""
        runs = digits * len(trees) + owners[by_tree[places]]
        self._bounds = runs.searchsorted(np.arange(digit_count * len(trees) + 1))
        self._shape = digit_count, len(trees), -1

    def digits(self, going_right: Sets) -> Sets:
        """For each digit and tree, the rows whose leaf has a 1 there."""
        branches = np.empty((1 + 2 * self._count, going_right.shape[1]), _WORD)
        branches[0], start = _EVERY_ROW, 1
        for splits, leading in self._levels:
            reaching = branches.take(leading, axis=0)
            right = branches[start:][: len(splits)]
            np.bitwise_and(reaching, going_right.take(splits, axis=0), out=right)
            np.bitwise_xor(reaching, right, out=branches[start + self._count :][: len(splits)])
            start += len(splits)
        flips = branches.take(self._flipping, axis=0)
        so_far = np.bitwise_xor.accumulate(flips, axis=0, out=flips).take(self._bounds, axis=0)
        return np.asarray(so_far[1:] ^ so_far[:-1], _WORD).reshape(self._shape)


def _joined(trees: Sequence[Tree], name: str, kind: type) -> NDArray[Any]:
    return np.fromiter(chain.from_iterable(getattr(tree, name) for tree in trees), kind)


def _sets(flags: NDArray[np.bool_]) -> Sets:
    """One for each row of flags."""
    padded = np.zeros((len(flags), flags.shape[1] + -flags.shape[1] % _WORD_ROWS), bool)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, axis=1, bitorder="little").view(_WORD)
