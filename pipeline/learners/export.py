"""Each library's trees, in the form that a model file holds."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scoretrail.ledger.formats.lightgbm_text import LARGEST_THRESHOLD
from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.core.arrays import Floats, Ints


class Nodes(NamedTuple):
    """One tree with its root first. A value at or below the threshold goes left."""

    left: Ints  # negative at a leaf
    right: Ints
    feature: Ints
    threshold: Floats
    missing_left: Ints
    value: Floats


def _trees(trees: Iterable[Nodes], bias: float = 0.0) -> tuple[Tree, ...]:
    return tuple(_tree(nodes, 0.0 if number else bias) for number, nodes in enumerate(trees))


def _tree(nodes: Nodes, bias: float) -> Tree:
    leaf = nodes.left < 0
    # Splits are numbered from 0 upward and leaves from -1 downward.
    label = np.where(leaf, -leaf.cumsum(dtype=int), np.cumsum(~leaf) - 1)
    thresholds = nodes.threshold[~leaf].astype(float)
    return Tree(
        feature=nodes.feature[~leaf].tolist(),
        threshold=np.clip(thresholds, -LARGEST_THRESHOLD, LARGEST_THRESHOLD).tolist(),
        missing_left=nodes.missing_left[~leaf].astype(bool).tolist(),
        left=label[nodes.left[~leaf]].tolist(),
        right=label[nodes.right[~leaf]].tolist(),
        leaves=(nodes.value[leaf].astype(float) + bias).tolist(),
    )


def forest(estimator: Any) -> tuple[Tree, ...]:
    trees = [each.tree_ for each in estimator.estimators_]
    nodes = (
        Nodes(
            tree.children_left,
            tree.children_right,
            tree.feature,
            tree.threshold,
            tree.missing_go_to_left,
            tree.value[:, 0, 1] / len(trees),
        )
        for tree in trees
    )
    return _trees(nodes)


def hist_boosting(estimator: Any) -> tuple[Tree, ...]:
    # scikit-learn has no public view of these trees; a test compares the predictions.
    nodes = (
        Nodes(
            np.where(tree.nodes["is_leaf"], -1, tree.nodes["left"].astype(int)),
            tree.nodes["right"],
            tree.nodes["feature_idx"],
            tree.nodes["num_threshold"],
            tree.nodes["missing_go_to_left"],
            tree.nodes["value"],
        )
        for (tree,) in estimator._predictors
    )
    return _trees(nodes, estimator._baseline_prediction.item())


def xgboost(booster: Any) -> tuple[Tree, ...]:
    """For a booster trained with a base score of one half, which adds nothing."""

    def nodes() -> Iterator[Nodes]:
        for tree in _xgboost_trees(booster):
            numbers = np.array(tree["split_conditions"], dtype=np.float32)
            yield Nodes(
                np.array(tree["left_children"]),
                np.array(tree["right_children"]),
                np.array(tree["split_indices"]),
                # XGBoost goes left below the threshold, not at it. LightGBM reads what is
                # nearly zero as zero, so the step down has a least size.
                np.minimum(np.nextafter(numbers, np.float32(-np.inf)), numbers - 1e-30),
                np.array(tree["default_left"]),
                numbers,
            )

    return _trees(nodes())


def _xgboost_trees(booster: Any) -> Any:
    return json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]


def xgboost_rows(booster: Any, heaviest: float) -> list[Ints]:
    """For each tree, the fewest rows of its sample that can be in each leaf.

    XGBoost keeps only their sum of weight * PD * (1 - PD), to which a row adds at most a quarter
    of its weight.
    """
    counts = []
    for tree in _xgboost_trees(booster):
        sums = np.array(tree["sum_hessian"])[np.array(tree["left_children"]) < 0]
        # The sums are in single precision, and rounding must not add a row.
        counts.append(np.ceil(sums / (heaviest / 4) - 1e-3).astype(int))
    return counts


def lightgbm_rows(booster: Any) -> list[Ints]:
    """For each tree, the rows of its sample that are in each leaf."""
    lines = re.findall(r"^leaf_count=(.*)$", booster.model_to_string(), re.MULTILINE)
    return [np.array(line.split(), dtype=int) for line in lines]


def catboost(estimator: Any) -> tuple[Tree, ...]:
    with tempfile.TemporaryDirectory() as folder:  # CatBoost exports only to a file
        path = Path(folder, "trees.json")
        estimator.save_model(str(path), format="json")
        model = json.loads(path.read_bytes())
    scale, (bias,) = model["scale_and_bias"]
    trees = enumerate(model["oblivious_trees"])
    return tuple(_unfolded(tree, scale, 0.0 if number else bias) for number, tree in trees)


def _unfolded(tree: dict[str, Any], scale: float, bias: float) -> Tree:
    """An oblivious tree as a full binary one. Its last split is a leaf number's highest bit."""
    features, thresholds = list[int](), list[float]()
    for level, split in enumerate(reversed(tree["splits"] or [])):
        features += [split["float_feature_index"]] * 2**level
        thresholds += [float(np.float32(split["border"]))] * 2**level
    count = len(features)
    children = [*range(1, count), *range(-1, -count - 2, -1)] if count else []
    return Tree(
        feature=features,
        threshold=thresholds,
        missing_left=[True] * count,
        left=children[::2],
        right=children[1::2],
        leaves=[scale * value + bias for value in tree["leaf_values"]],
    )
