"""Reading trees in LightGBM's text format, as it hands over its own and as format 1 stores all."""

from collections.abc import Sequence

from scoretrail.ledger.formats.model_file import Tree

# The bits of a split's `decision_type`.
MISSING_LEFT, NAN_IS_MISSING = 2, 8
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
            bool(kind & MISSING_LEFT) if kind & NAN_IS_MISSING else threshold >= 0
            for kind, threshold in splits
        ],
        left=list(map(int, fields["left_child"])),
        right=list(map(int, fields["right_child"])),
        leaves=list(map(float, fields["leaf_value"])),
    )
