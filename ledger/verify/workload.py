"""A bound on the work of replaying one decision.

The work can grow with the cube of a model file's size, so a limit on that size does not bound it.
"""

from scoretrail.ledger.formats.model_file import (
    AdditiveSpec,
    ModelSpec,
    ScorerSpec,
    Tree,
    TreesSpec,
)

MAX_STEPS = 300_000_000
"""About a thousand times what a quickly trained model of two dozen columns takes."""
_QUANTITY = 30
"""A step is one split of a tree. To prepare a quantity takes about this many."""


def steps_to_replay(model: ModelSpec) -> int:
    """At most: the steps of one PD, times the points at which the reasons need one."""
    points = 2 + 2 * len(model.columns)  # The applicant, the profile, and both walks between them.
    if joint_gaps := sum(feature.is_joint_gap for feature in model.features):
        points += 2 * (joint_gaps + 1)
    return points * _steps_to_score(model)


def _steps_to_score(model: ModelSpec) -> int:
    to_read = {c.name: _QUANTITY + len(c.special) + len(c.usual) for c in model.columns}
    steps = len(model.columns)
    for feature in model.features:
        steps += sum(to_read[name] for name in feature.sources) + sum(map(len, feature.gaps))
    steps += sum(_member_steps(member.scorer) for member in model.members)
    if model.stack.meta:
        steps += _member_steps(model.stack.meta)
    return steps


def _member_steps(scorer: ScorerSpec) -> int:
    match scorer:
        case AdditiveSpec():
            return _QUANTITY * (1 + len(scorer.terms))
        case TreesSpec():
            return _QUANTITY * len(scorer.inputs) + sum(map(_depth, scorer.trees))


def _depth(tree: Tree) -> int:
    """The nodes on its longest path, with the leaf."""
    below: dict[int, int] = {}
    for split in reversed(range(len(tree.left))):
        below[split] = 1 + max(below.get(tree.left[split], 1), below.get(tree.right[split], 1))
    return below.get(0, 1)
