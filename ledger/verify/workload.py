"""A bound on the work of replaying one decision.

The work can grow with the cube of a model file's size, so a limit on that size does not bound it.
"""

from scoretrail.ledger.formats.model_file import AdditiveSpec, ModelSpec, Tree, TreesSpec

MAX_STEPS = 300_000_000
"""About a thousand times what a quickly trained model of two dozen columns takes."""
_QUANTITY = 30
"""A step is one split of a tree. To prepare a quantity takes about this many."""


def steps_to_replay(model: ModelSpec) -> int:
    """At most: the applicant, the profile, and two points for each column and each joint gap."""
    sizes = {each.name: _QUANTITY + len(each.special) + len(each.usual) for each in model.columns}
    scorers = [member.scorer for member in model.members]
    steps = (
        len(sizes)
        + sum(sizes[name] for each in model.features for name in each.of + each.against)
        + sum(len(codes) for each in model.features for codes in each.gaps)
        + sum(map(_scorer_steps, filter(None, [*scorers, model.stack.meta])))
    )
    joints = sum(each.kind == "joint" for each in model.features)
    return 2 * (1 + len(sizes) + joints + bool(joints)) * steps


def _scorer_steps(scorer: TreesSpec | AdditiveSpec) -> int:
    if scorer.kind == "additive":
        return _QUANTITY * (1 + len(scorer.terms))
    return _QUANTITY * len(scorer.inputs) + sum(map(_depth, scorer.trees))


def _depth(tree: Tree) -> int:
    """The nodes on its longest path, with the leaf."""
    below: dict[int, int] = {}
    for split in reversed(range(len(tree.left))):
        below[split] = 1 + max(below.get(tree.left[split], 1), below.get(tree.right[split], 1))
    return below.get(0, 1)
