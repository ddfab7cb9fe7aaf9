"""How well a model's features predict each protected column, and so could stand in for it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.evaluation.fairness import OLDER, labels_of
from scoretrail.pipeline.evaluation.figures import Proxy
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train

_ROWS, _FEWEST = 6000, 30
_LEARNER = Learner("lightgbm", {"trees": 40, "learning_rate": 0.15, "num_leaves": 8})


def proxy_of(column: str, cells: pd.Series, table: Table, seed: int) -> Proxy | None:
    """For those of 62 and over, or else the commonest group. Half the rows fit, and half test.

    Rows with a blank are left out: a feature that is blank with them tells nothing of any group.
    """
    known = np.flatnonzero(cells.notna())
    if not len(known):
        return None
    labels, table = labels_of(cells).iloc[known], table.take(known)
    sizes = labels.value_counts().drop("(others)", errors="ignore")
    sizes = sizes[(sizes >= _FEWEST) & (sizes <= len(labels) - _FEWEST)]
    if sizes.empty or not table.names:
        return None
    group = OLDER if OLDER in sizes else str(sizes.index[0])
    table = replace(table, bad=(labels == group).to_numpy(int), directions={}).thin(_ROWS, seed)
    held = np.random.default_rng(seed).random(table.groups.max() + 1)[table.groups] < 0.5
    fit, test = (table.take(np.flatnonzero(side)) for side in (~held, held))
    if any(len(np.unique(side.bad)) < 2 for side in (fit, test)):
        return None
    score = auc(test.bad, train(_LEARNER, fit, seed).margin(test))
    return Proxy(column=column, group=group, auc=score, strongest=table.strongest(1).names[0])
