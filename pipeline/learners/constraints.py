"""Checking from a tree's structure that it keeps its monotone constraints, for every input.

A library takes the constraints as a wish, and some of its settings break them. A sum of trees that
each keep them keeps them too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.scoring.symmetric import levels_of

_ROUNDING = 1e-12
"""Two leaves that a library has made equal can differ in their last bits."""


def require_monotone(
    trees: Sequence[Tree], constraints: Sequence[int], names: Sequence[str]
) -> None:
    """Raises BadInput if a tree's value moves against the constraint of a feature anywhere."""
    for number, tree in enumerate(trees, 1):
        if (feature := broken_feature(tree, constraints)) is not None:
            wrong_way = "falls" if constraints[feature] > 0 else "rises"
            raise BadInput(
                f"The learner did not keep the model monotone: in its tree {number}, the PD "
                f"{wrong_way} as {names[feature]!r} rises. Change the learner's parameters, or "
                "set monotone = false and give that column no direction."
            )


def broken_feature(tree: Tree, constraints: Sequence[int]) -> int | None:
    """The place of a feature whose constraint the tree breaks, if there is one.

    Two inputs that differ in one feature part at a split on that feature. So at each such split,
    the leaves of one side are compared with those of the other that share inputs in the rest.
    """
    if not any(constraints) or _is_symmetric_and_ordered(tree, constraints):
        return None
    values, regions = tree.leaves, None
    below = {~leaf: [leaf] for leaf in range(len(values))}
    for node in reversed(range(len(tree.feature))):  # A split comes before its children.
        left, right = below.pop(tree.left[node]), below.pop(tree.right[node])
        below[node], feature = left + right, tree.feature[node]
        if not constraints[feature]:
            continue
        safer, riskier = (left, right) if constraints[feature] > 0 else (right, left)
        if max(values[leaf] for leaf in safer) <= min(values[leaf] for leaf in riskier):
            continue
        regions = regions or _Regions.of(tree)
        falls = np.subtract.outer(np.take(values, safer), np.take(values, riskier)) > _ROUNDING
        ones, others = np.nonzero(falls)
        if regions.meet(np.take(safer, ones), np.take(riskier, others), feature).any():
            return feature
    return None


def _is_symmetric_and_ordered(tree: Tree, constraints: Sequence[int]) -> bool:
    """A quick proof for CatBoost's trees: no single answer moves the value the wrong way."""
    if (levels := levels_of(tree)) is None:
        return False
    splits, order = levels
    values = np.take(tree.leaves, order).reshape((2,) * len(splits))
    return all(
        (constraints[feature] * np.diff(values, axis=axis)).min() >= -_ROUNDING
        for axis, (feature, _, _) in enumerate(splits)
    )


class _Regions(NamedTuple):
    """The inputs of each leaf, by feature: above `low` and up to `high`, or also a missing one."""

    columns: dict[int, int]
    """The column of each feature that the tree uses."""
    low: Floats
    high: Floats
    takes_missing: Flags

    @classmethod
    def of(cls, tree: Tree) -> "_Regions":
        columns = {feature: place for place, feature in enumerate(set(tree.feature))}
        # The splits have the first rows and the leaves the last, so a child's number is its row.
        shape = len(tree.feature) + len(tree.leaves), len(columns)
        low, high, gaps = np.full(shape, -np.inf), np.full(shape, np.inf), np.ones(shape, bool)
        for node, feature in enumerate(tree.feature):
            left, right, column = tree.left[node], tree.right[node], columns[feature]
            for bounds in (low, high, gaps):
                bounds[left] = bounds[right] = bounds[node]
            high[left, column] = min(high[node, column], tree.threshold[node])
            low[right, column] = max(low[node, column], tree.threshold[node])
            gaps[right if tree.missing_left[node] else left, column] = False
        return cls(columns, low[::-1], high[::-1], gaps[::-1])

    def meet(self, ones: Ints, others: Ints, feature: int) -> Flags:
        """For each pair of leaves, whether a change of `feature` alone can link them."""
        low, high = self.low[ones], self.high[ones]
        other_low, other_high = self.low[others], self.high[others]
        shared = np.maximum(low, other_low) < np.minimum(high, other_high)
        shared |= self.takes_missing[ones] & self.takes_missing[others]
        own = self.columns[feature]
        shared[:, own] = (low < high)[:, own] & (other_low < other_high)[:, own]
        return np.asarray(shared.all(axis=1))
