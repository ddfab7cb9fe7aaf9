"""Each library's trees, rewritten in LightGBM's text format."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scoretrail.pipeline.core.arrays import Floats, Ints


class Nodes(NamedTuple):
    """One tree with its root first. A value at or below the threshold goes left."""

    left: Ints  # negative at a leaf
    right: Ints
    feature: Ints
    threshold: Floats
    missing_left: Ints
    value: Floats


def as_text(trees: Iterable[Nodes], width: int, bias: float = 0.0) -> str:
    header = [
        *("tree", "version=v4", "num_class=1", "num_tree_per_iteration=1", "label_index=0"),
        f"max_feature_idx={width - 1}",
        "objective=regression",
        "feature_names=" + " ".join(f"f{place}" for place in range(width)),
        "feature_infos=" + " ".join(["none"] * width),
    ]
    blocks = [_block(n, tree, bias if n == 0 else 0.0) for n, tree in enumerate(trees)]
    return "\n\n".join(["\n".join(header), *blocks, "end of trees\n"])


def _block(number: int, tree: Nodes, bias: float) -> str:
    leaf = tree.left < 0
    # LightGBM numbers splits from 0 upward and leaves from -1 downward.
    label = np.where(leaf, -leaf.cumsum(dtype=int), np.cumsum(~leaf) - 1)
    fields = {
        "split_feature": tree.feature[~leaf],
        "threshold": np.clip(tree.threshold[~leaf].astype(float), -1e300, 1e300),
        "decision_type": 8 + 2 * tree.missing_left[~leaf].astype(int),  # 8: NaN is missing
        "left_child": label[tree.left[~leaf]],
        "right_child": label[tree.right[~leaf]],
        "leaf_value": tree.value[leaf].astype(float) + bias,
    }
    lines = [f"{name}={' '.join(map(str, array.tolist()))}" for name, array in fields.items()]
    return "\n".join([f"Tree={number}", f"num_leaves={leaf.sum()}", "num_cat=0", *lines])


def forest(estimator: Any) -> str:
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
    return as_text(nodes, estimator.n_features_in_)


def hist_boosting(estimator: Any) -> str:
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
    return as_text(nodes, estimator.n_features_in_, estimator._baseline_prediction.item())


def xgboost(booster: Any) -> str:
    """For a booster trained with a base score of one half, which adds nothing."""

    def nodes() -> Iterator[Nodes]:
        model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        for tree in model["trees"]:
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

    return as_text(nodes(), booster.num_features())


def catboost(estimator: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:  # CatBoost exports only to a file
        path = Path(folder, "trees.json")
        estimator.save_model(str(path), format="json")
        model = json.loads(path.read_bytes())
    scale, (bias,) = model["scale_and_bias"]
    trees = (_unfold(tree, scale) for tree in model["oblivious_trees"])
    return as_text(trees, len(estimator.feature_names_), bias)


def _unfold(tree: dict[str, Any], scale: float) -> Nodes:
    """An oblivious tree as a full binary one. Its last split is a leaf number's highest bit."""
    splits = (tree["splits"] or [])[::-1]
    widths = 2 ** np.arange(len(splits))
    inner = int(widths.sum())
    node = np.arange(2 * inner + 1)

    def by_node(key: str, dtype: type) -> Any:
        by_level: Floats = np.array([split[key] for split in splits], dtype=dtype)
        return np.pad(np.repeat(by_level, widths), (0, inner + 1))

    return Nodes(
        np.where(node < inner, 2 * node + 1, -1),
        2 * node + 2,
        by_node("float_feature_index", int),
        by_node("border", np.float32),
        np.ones_like(node),
        np.pad(scale * np.array(tree["leaf_values"], dtype=float), (inner, 0)),
    )
