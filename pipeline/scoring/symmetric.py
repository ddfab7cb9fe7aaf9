"""Trees that ask one question on each level, as CatBoost's do, scored without walking them.

For many rows that is several times as fast as LightGBM's predictor, and gives the same bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.core.arrays import Floats, Ints

_CELLS = 1 << 20
_MAX_DEPTH = 8
_ZERO = np.float32(1e-35)  # LightGBM takes anything this small for zero.
Split = tuple[int, float, bool]
"""A feature, its threshold, and whether a missing value goes left."""
_ALWAYS_LEFT: Split = (0, np.inf, True)


@dataclass(frozen=True, eq=False)
class SymmetricTrees:
    splits: Floats
    """A row for each distinct one."""
    levels: Ints
    """For each level and tree, the place of its split."""
    leaves: Floats
    """A row for each tree, by the answers as a binary number."""

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> Self | None:
        """None unless every tree is symmetric."""
        found = []
        for tree in trees:
            if (own := levels_of(tree)) is None or len(own[0]) > _MAX_DEPTH:
                return None
            found.append((own[0], [tree.leaves[leaf] for leaf in own[1]]))
        if not (depth := max((len(splits) for splits, _ in found), default=0)):
            return None
        padded = [[_ALWAYS_LEFT] * (depth - len(splits)) + splits for splits, _ in found]
        splits, places = np.unique(np.reshape(padded, (-1, 3)), axis=0, return_inverse=True)
        leaves = np.array([np.resize(leaves, 1 << depth) for _, leaves in found])
        return cls(splits, places.reshape(-1, depth).T, leaves)

    def total(self, matrix: Floats) -> Floats:
        parts = np.array_split(matrix, len(matrix) * len(self.leaves) // _CELLS + 1)
        return np.concatenate([self._total(part) for part in parts])

    def _total(self, matrix: Floats) -> Floats:
        features, thresholds, missing_left = self.splits.T[:, :, None]
        values = as_compared(matrix)[features[:, 0].astype(int)]
        goes_right = ((values > thresholds) | (np.isnan(values) & (missing_left == 0))).view(
            np.uint8
        )
        answers = np.zeros((len(self.leaves), len(matrix)), np.uint8)
        for level in self.levels:
            answers += answers
            answers += goes_right[level]
        starts = np.arange(0, self.leaves.size, self.leaves.shape[1])[:, None]
        # Along this axis NumPy adds one tree after another, as LightGBM does.
        return np.asarray(np.add.reduce(self.leaves.take(answers + starts), axis=0))


def as_compared(matrix: Floats) -> Floats:
    """A row for each feature, with the values that a split compares to its threshold."""
    return np.ascontiguousarray(np.where(np.abs(matrix) <= _ZERO, 0, matrix).T)


def levels_of(tree: Tree) -> tuple[list[Split], list[int]] | None:
    """If it is symmetric, each level's split, and the places of its leaves from left to right."""
    splits, nodes = list[Split](), [0 if tree.feature else -1]
    while min(nodes) >= 0:
        asked = {(tree.feature[n], tree.threshold[n], tree.missing_left[n]) for n in nodes}
        if len(asked) > 1 or len(nodes) > len(tree.feature):
            return None
        splits += asked
        nodes = [child for n in nodes for child in (tree.left[n], tree.right[n])]
    return (splits, [~n for n in nodes]) if max(nodes) < 0 else None
