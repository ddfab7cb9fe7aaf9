"""Mending trees so that no leaf's value rests on fewer than three training rows.

A model file outlives the erasure of its records, and a leaf of one row would tell that borrower's
outcome. No booster has a setting that rules this out, so each leaf of under three rows is mended
after training. A tree that was monotone stays so. Searches and calibration use the trees before
mending, and the reported test uses them after.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.scoring.symmetric import Split, as_compared, levels_of

MIN_ROWS = 3
_REMEMBERED_SPLITS = 4096


def without_small_leaves(
    trees: Sequence[Tree],
    matrices: Sequence[Floats],
    constraints: Sequence[int],
    drawn: Sequence[Ints] | None = None,
) -> tuple[Tree, ...]:
    """`matrices` are forms of the training rows, and a leaf needs enough rows of each.

    If each tree saw only a sample, `drawn` has its leaves' counts in that, which must suffice too.
    """
    counters, mended = [_RowCounter(matrix) for matrix in matrices], []
    for number, tree in enumerate(trees):
        counts = np.min([counter.by_leaf(tree) for counter in counters], axis=0)
        if drawn and tree.feature:
            counts = np.minimum(counts, drawn[number])
        if counts.min() >= MIN_ROWS:
            mended.append(tree)
        elif levels := levels_of(tree):
            mended.append(_refilled(tree, counts, *levels, constraints))
        else:
            mended.append(_pruned(tree, counts))
    return tuple(mended)


class _RowCounter:
    """Holds a set of rows as the bits of one integer, so that a split is a single `&`."""

    def __init__(self, matrix: Floats) -> None:
        self._columns, self._all = as_compared(matrix), (1 << len(matrix)) - 1
        self._going_left = lru_cache(_REMEMBERED_SPLITS)(self._answers)

    def by_leaf(self, tree: Tree) -> list[int]:
        counts, pending = [0] * len(tree.leaves), [(0 if tree.feature else -1, self._all)]
        while pending:
            node, rows = pending.pop()
            if node < 0:
                counts[~node] = rows.bit_count()
            elif rows:
                split = tree.feature[node], tree.threshold[node], tree.missing_left[node]
                left = rows & self._going_left(*split)
                pending += [(tree.left[node], left), (tree.right[node], rows ^ left)]
        return counts

    def _answers(self, feature: int, threshold: float, missing_left: bool) -> int:
        # NumPy would round a plain float to the single precision of the values.
        values, limit = self._columns[feature], np.float64(threshold)
        goes_left = ~(values > limit) if missing_left else values <= limit
        return int.from_bytes(np.packbits(goes_left, bitorder="little").tobytes(), "little")


def _refilled(
    tree: Tree, counts: Ints, splits: Sequence[Split], order: list[int], constraints: Sequence[int]
) -> Tree:
    """A symmetric tree keeps its shape, and each small leaf takes the value of a large one.

    That is the value nearest to the tree's mean, unless a large leaf that must not be above the
    small one, or below it, demands another.
    """
    values, is_large = np.array(tree.leaves), counts >= MIN_ROWS
    neutral = np.average(values, weights=counts if counts.any() else None)
    if is_large.any():
        neutral = values[is_large][np.abs(values[is_large] - neutral).argmin()]
    shape = (2,) * len(splits)  # An axis for each level, with the left side first.
    low = np.where(is_large, values, -np.inf)[order].reshape(shape)
    high = np.where(is_large, values, np.inf)[order].reshape(shape)
    for axis, (feature, _, _) in enumerate(splits):
        if constraints[feature]:
            safer, riskier = (0, 1) if constraints[feature] > 0 else (1, 0)
            lows, highs = low.swapaxes(0, axis), high.swapaxes(0, axis)
            lows[riskier] = np.maximum(lows[riskier], lows[safer])
            highs[safer] = np.minimum(highs[safer], highs[riskier])
    allowed = np.empty_like(values)
    allowed[order] = np.clip(neutral, low, high).ravel()
    return tree.model_copy(update={"leaves": np.where(is_large, values, allowed).tolist()})


class _Leaf(NamedTuple):
    value: float
    rows: int


class _Branch(NamedTuple):
    split: int
    left: "_Branch | _Leaf"
    right: "_Branch | _Leaf"


def _pruned(tree: Tree, counts: Ints) -> Tree:
    """Without the splits that set a small leaf apart. Its rows go the way of its sibling."""
    parts: dict[int, _Branch | _Leaf] = {
        ~place: _Leaf(value, int(counts[place])) for place, value in enumerate(tree.leaves)
    }
    for node in reversed(range(len(tree.feature))):  # A split comes before its children.
        left, right = parts[tree.left[node]], parts[tree.right[node]]
        small = [side for side in (left, right) if isinstance(side, _Leaf) and side.rows < MIN_ROWS]
        if len(small) == 2:
            parts[node] = _merged(*small)
        elif small:
            parts[node] = right if small[0] is left else left
        else:
            parts[node] = _Branch(node, left, right)
    return _numbered(tree, parts[0])


def _merged(one: _Leaf, other: _Leaf) -> _Leaf:
    rows = one.rows + other.rows
    share = other.rows / rows if rows else 0.5
    return _Leaf(one.value + share * (other.value - one.value), rows)


def _numbered(original: Tree, root: _Branch | _Leaf) -> Tree:
    branches, leaves = list[_Branch](), list[float]()

    def number(part: _Branch | _Leaf) -> int:
        if isinstance(part, _Leaf):
            leaves.append(part.value)
            return -len(leaves)
        branches.append(part)
        return len(branches) - 1

    number(root)
    left, right = [], []
    for branch in branches:  # The list grows as the children get their numbers.
        left.append(number(branch.left))
        right.append(number(branch.right))
    return Tree(
        feature=[original.feature[branch.split] for branch in branches],
        threshold=[original.threshold[branch.split] for branch in branches],
        missing_left=[original.missing_left[branch.split] for branch in branches],
        left=left,
        right=right,
        leaves=leaves,
    )
