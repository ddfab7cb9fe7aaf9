"""Writing trees in LightGBM's text format, in which it takes any to score."""

from collections.abc import Sequence

from scoretrail.ledger.formats.lightgbm_text import MISSING_LEFT, NAN_IS_MISSING
from scoretrail.ledger.formats.model_file import Tree


def write(trees: Sequence[Tree], width: int) -> str:
    header = [
        *("tree", "version=v4", "num_class=1", "num_tree_per_iteration=1", "label_index=0"),
        f"max_feature_idx={width - 1}",
        "objective=regression",
        "feature_names=" + " ".join(f"f{place}" for place in range(width)),
        "feature_infos=" + " ".join(["none"] * width),
    ]
    blocks = (_block(number, tree) for number, tree in enumerate(trees))
    return "\n\n".join(["\n".join(header), *blocks, "end of trees\n"])


def _block(number: int, tree: Tree) -> str:
    fields: dict[str, Sequence[float]] = {
        "split_feature": tree.feature,
        "threshold": tree.threshold,
        "decision_type": [NAN_IS_MISSING + MISSING_LEFT * left for left in tree.missing_left],
        "left_child": tree.left,
        "right_child": tree.right,
        "leaf_value": tree.leaves,
    }
    lines = [f"{name}={' '.join(map(str, values))}" for name, values in fields.items()]
    return "\n".join([f"Tree={number}", f"num_leaves={len(tree.leaves)}", "num_cat=0", *lines])
