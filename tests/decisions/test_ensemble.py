"""The fast scorer's own arithmetic, against the libraries that it does without."""

import lightgbm
import numpy as np
import pytest
from scipy import special

from scoretrail.ledger.formats import lightgbm_text
from scoretrail.ledger.formats.model_file import Tree
from scoretrail.pipeline.scoring import log_odds
from scoretrail.pipeline.scoring.ensemble import Ensemble

_EDGES = [-1e300, -2.5, -1e-36, 0.0, 0.1, float(np.float32(0.1)), 3.0, 1e300]


def _tree(random, count, *, is_symmetric=False):
    """Each split takes the place of a leaf. The leaves are then numbered at random."""
    left, right, depths, ends = [0] * count, [0] * count, [], [(None, 0, 0)]
    for split in range(count):
        side, parent, depth = ends.pop(0 if is_symmetric else random.integers(len(ends)))
        if side is not None:
            side[parent] = split
        ends += [(left, split, depth + 1), (right, split, depth + 1)]
        depths.append(depth)
    for leaf, (side, parent, _) in zip(random.permutation(count + 1), ends, strict=True):
        if side is not None:
            side[parent] = ~int(leaf)
    asked = np.array(depths if is_symmetric else range(count), int)
    return Tree(
        feature=random.choice([0, 2, 3], count)[asked].tolist(),
        threshold=random.choice(_EDGES, count)[asked].tolist(),
        missing_left=(random.random(count) < 0.5)[asked].tolist(),
        left=left,
        right=right,
        leaves=random.normal(size=count + 1).tolist(),
    )


@pytest.mark.parametrize("seed", range(12))
def test_trees_of_any_shape_give_lightgbms_bits_in_a_batch_of_any_size(seed):
    random = np.random.default_rng(seed)
    most = [1, 3, 20, 600][seed % 4]
    trees = [_tree(random, int(n)) for n in random.integers(0, most, 1 + 10 * seed)]
    trees += [_tree(random, 2**n - 1, is_symmetric=True) for n in range(seed % 3 * 3)]
    trees = [trees[place] for place in random.permutation(len(trees))]
    matrix = random.choice([*_EDGES[1:-1], np.nan, 1e-40, 7], (2500, 4)).astype(np.float32)
    booster = lightgbm.Booster(model_str=lightgbm_text.write(trees, 4))
    expected, ensemble = booster.predict(matrix, raw_score=True).tolist(), Ensemble(trees)
    for size in (0, 1, 9, 64, 65, len(matrix)):
        assert ensemble.total(matrix[:size]).tolist() == expected[:size]


def test_a_tree_whose_branches_join_again_is_refused_at_once():
    children = [*range(1, 200), -1]
    tree = _tree(np.random.default_rng(0), 200).model_copy(
        update={"left": children, "right": children, "feature": [0] * 200, "threshold": [0] * 200}
    )
    with pytest.raises(ValueError, match="two branches"):
        Ensemble([tree.model_copy(update={"missing_left": [True] * 200})])


def test_log_odds_have_scipys_bits():
    shares = np.random.default_rng(0).uniform(0.001, 0.999, 5000)
    assert log_odds.logit(shares).tolist() == special.logit(shares).tolist()
    margins = 60 * shares - 30
    assert log_odds.expit(margins).tolist() == special.expit(margins).tolist()
    assert log_odds.expit(np.array([-1e9, 1e9])) == pytest.approx([0, 1])
