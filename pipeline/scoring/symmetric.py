"""How a split compares, and trees that ask one question on each level, as CatBoost's do."""

import numpy as np

from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.core.arrays import Floats

_ZERO = np.float32(1e-35)  # LightGBM takes anything this small for zero.
Split = tuple[int, float, bool]
"""A feature, its threshold, and whether a missing value goes left."""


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
