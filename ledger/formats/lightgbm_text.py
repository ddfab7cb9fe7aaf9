"""Trees in LightGBM's text format, in which it hands over its own and takes any to score."""

from collections.abc import Sequence

from scoretrail.ledger.formats.model_file import Tree

# The bits of a split's `decision_type`.
_MISSING_LEFT, _NAN_IS_MISSING = 2, 8
LARGEST_THRESHOLD = 1e300


def read(text: str) -> tuple[Tree, ...]:
    blocks = text.partition("end of trees")[0].split("\nTree=")[1:]
    return tuple(_tree(block.strip().splitlines()[1:]) for block in blocks)


def _tree(lines: Sequence[str]) -> Tree:
    fields = {name: values.split() for name, _, values in (line.partition("=") for line in lines)}
    bounded = (
        min(max(float(t), -LARGEST_THRESHOLD), LARGEST_THRESHOLD) for t in fields["threshold"]
    )
    splits = list(zip(map(int, fields["decision_type"]), bounded, strict=True))
    return Tree(
        feature=list(map(int, fields["split_feature"])),
        threshold=[threshold for _, threshold in splits],
        # A split whose training rows had no gap takes a missing value for zero.
        missing_left=[
            bool(kind & _MISSING_LEFT) if kind & _NAN_IS_MISSING else threshold >= 0
            for kind, threshold in splits
        ],
        left=list(map(int, fields["left_child"])),
        right=list(map(int, fields["right_child"])),
        leaves=list(map(float, fields["leaf_value"])),
    )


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
        "decision_type": [
            _NAN_IS_MISSING | _MISSING_LEFT if left else _NAN_IS_MISSING
            for left in tree.missing_left
        ],
        "left_child": tree.left,
        "right_child": tree.right,
        "leaf_value": tree.leaves,
    }
    lines = [f"{name}={' '.join(map(str, values))}" for name, values in fields.items()]
    return "\n".join([f"Tree={number}", f"num_leaves={len(tree.leaves)}", "num_cat=0", *lines])
