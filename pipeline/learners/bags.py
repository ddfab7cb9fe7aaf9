"""A bag: the fits of one booster to each fold, averaged as one member of a model.

Those fits have to be made for the out-of-fold log-odds. Their mean is steadier than one more fit
to all the rows would be, and costs nothing more. A mean of monotone trees is monotone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from scoretrail.ledger.formats.model_file import Tree, TreeInput, TreesSpec
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.scoring.model import Member
from scoretrail.pipeline.scoring.trees import Trees


@dataclass(frozen=True, eq=False)
class FoldTrees:
    features: tuple[str, ...]
    trees: Trees

    def margin(self, table: Table) -> Floats:
        return self.trees.margin(table.keep(self.features).values)


def averaged(name: str, bag: Sequence[FoldTrees]) -> Member:
    """Each fold ranks a category by its own bad rates, so the member may read one several times."""
    places: dict[tuple[str, TreeInput], int] = {}
    trees: list[Tree] = []
    for fold in bag:
        spec = fold.trees.spec()
        inputs = list(zip(fold.features, spec.inputs, strict=True))
        # A member needs an input, even if no tree asks about it.
        used = sorted({place for tree in spec.trees for place in tree.feature}) or [0]
        moved = {place: places.setdefault(inputs[place], len(places)) for place in used}
        for tree in spec.trees:
            features = [moved[place] for place in tree.feature]
            leaves = [value / len(bag) for value in tree.leaves]
            trees.append(tree.model_copy(update={"feature": features, "leaves": leaves}))
    names, encodings = zip(*places, strict=True)
    whole = TreesSpec.model_construct(kind="trees", inputs=encodings, votes=False, trees=(*trees,))
    return Member(name, names, Trees.of(whole))
