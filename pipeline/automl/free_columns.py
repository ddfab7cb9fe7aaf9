"""Which columns of a monotone `auto` model go without a direction.

Every flag, count, grade and date keeps its direction. So does every column with a direction from a
setting or a fact, or whose own bad rates rise or fall steadily. A count is any column of whole
numbers that are not negative and mostly under 1,000. What is left are amounts and ratios of which
nobody can say which end is worse.

LightGBM is fitted with all of those held, and with all of them free. They stay held unless the free
fit is clearly better out of fold. Then those that it does not rely on are held again, unless that
is clearly worse. The report and the approval name the free ones, and the setting
`allow_free = false` rules them out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from scoretrail.pipeline.automl.candidates import Candidate
from scoretrail.pipeline.automl.search_context import SearchContext
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.bin_statistics import Z_95
from scoretrail.pipeline.core.statistics import log_losses
from scoretrail.pipeline.learners.learner import Learner

STAGE = "Free columns"
_SHUFFLED_CELLS, _FEWEST_SHUFFLED = 200_000, 2000
"""The rows that are scored for all the columns together, and the least for each."""


def with_free_columns(
    context: SearchContext, name: str, learner: Learner
) -> tuple[SearchContext, Candidate]:
    """The context to go on with, and the bagged learner's candidate in it."""
    selector, [held] = context.selector, context.candidates({name: learner})
    if not (loose := context.training.without_direction(context.settings)):
        return context, held
    freed = context.freeing(loose)
    [free] = freed.candidates({name: learner})
    if not selector.helps(STAGE, [held], [free], Z_95):
        return context, held
    needed = _relied_on(freed, free, loose)
    if 0 < len(needed) < len(loose):
        narrow = context.freeing(needed)
        [fewer] = narrow.candidates({name: learner})
        if not selector.helps("Freeing the lesser ones too", [fewer], [free], Z_95):
            freed, free, loose = narrow, fewer, needed
    selector.set_free(loose, freed.all_features, freed.table)
    return freed, free


def _relied_on(context: SearchContext, fitted: Candidate, columns: Sequence[str]) -> list[str]:
    """The columns whose shuffling raises the out-of-fold log loss by a standard error."""
    sources = {feature.name: feature.sources for feature in context.all_features}
    each = max(_FEWEST_SHUFFLED, _SHUFFLED_CELLS // len(columns)) // len(context.splits)
    tables = [context.table.take(test).thin(each, context.seed) for _, test in context.splits]

    def losses(column: str | None) -> Floats:
        rng, found = np.random.default_rng(context.seed), []
        places = [p for p, name in enumerate(context.table.names) if column in sources[name]]
        for fold, table in zip(fitted.bag, tables, strict=True):
            values = table.values.copy()
            values[:, places] = rng.permutation(values[:, places])
            found.append(log_losses(table.bad, expit(fold.margin(replace(table, values=values)))))
        return np.concatenate(found)

    context.executor.stage(STAGE, len(columns) + 1)
    own, *shuffled = context.executor.steps(losses, [None, *columns])
    rises = (each - own for each in shuffled)
    return [
        column
        for column, rise in zip(columns, rises, strict=True)
        if rise.mean() > rise.std() / np.sqrt(len(rise))
    ]
