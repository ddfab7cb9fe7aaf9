"""Which hand-set bins a test must find anew on its own training rows.

Given bins may have been chosen with the test rows in view: a model's own bins, passed back, always
were. Nothing in a settings file shows that, so no test takes their word. It bins and selects such
a column as the recipe would, unless the recipe's bins would misrepresent the given ones.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from scoretrail.pipeline.automl.training_rows import ColumnKinds, TrainingRows
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.splits import folds
from scoretrail.pipeline.core.statistics import log_losses, mean_estimate
from scoretrail.pipeline.features.directions import trend_of
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train
from scoretrail.pipeline.scoring.additive import Additive
from scoretrail.pipeline.scoring.model import ScoringModel

FOLDS = 3


def columns_to_rebin(training: TrainingRows, settings: Settings, seed: int) -> list[str]:
    """`training` has all the rows, since those are what given bins may have been fitted to."""
    features = training.features(settings, turns=False)
    table = training.table(features)
    learner = Learner("scorecard", settings.model_dump(include={"max_bins", "min_bin_share"}))
    as_given = {
        feature.of[0]
        for feature in features
        if feature.name in table.bins and _must_stay(table.keep([feature.name]), learner, seed)
    }
    return [name for name in settings.bins if name not in as_given]


def _must_stay(column: Table, learner: Learner, seed: int) -> bool:
    """Whether the bins follow a turn that the recipe's cannot, or fit worse than the recipe's.

    Neither is true of bins that the recipe found. Worse ones stay so that the test shows the loss.
    """
    if not column.sizes[0] and not column.constraints[0]:
        trend = trend_of(column.values[:, 0], column.bad, turns=True, weights=column.weights)
        if trend.turn is not None:
            return True
    given = replace(column, forced=frozenset())
    losses = _losses(given, learner, seed) - _losses(replace(given, bins={}), learner, seed)
    excess = mean_estimate(losses, column.weights)
    # Less a standard error, the loss must pass the price of one parameter, which is 1 by Akaike.
    return (excess.value - excess.error) * len(column) > 1


def _losses(column: Table, learner: Learner, seed: int) -> Floats:
    """Each row's log loss, out of fold."""
    margins = np.empty(len(column))
    for fit, test in folds(column.bad, column.groups, FOLDS, seed):
        margins[test] = train(learner, column.take(fit), seed).margin(column.take(test))
    return log_losses(column.bad, expit(margins))


def without_bins(kinds: ColumnKinds, names: list[str], settings: Settings) -> ColumnKinds:
    """These columns are read as before, but neither binned by hand nor forced in by their bins."""
    return replace(
        kinds,
        categories=kinds.categories | {name for name in names if kinds.bins[name].groups},
        bins={name: bins for name, bins in kinds.bins.items() if name not in names},
        forced=kinds.forced.difference(names) | {*settings.force},
    )


def cautions_of_bins(given: list[str], rebinned: list[str], idle: list[str]) -> Iterator[str]:
    said = "Bins were set by hand, perhaps with the test rows in view."
    if rebinned:
        said += (
            f" So the test binned and selected {', '.join(rebinned)} anew on its own training "
            "rows, and its figures do not show what a change to those bins does."
        )
    if kept := [name for name in given if name not in rebinned]:
        said += f" It took the bins of {', '.join(kept)} as given."
    yield f"{said} Later loans can test the shipped bins."
    if idle:
        yield (
            f"The bins of {', '.join(idle)} earn no points: beside the other columns, they have no "
            "effect in the direction of their risk."
        )


def without_effect(model: ScoringModel, names: Collection[str]) -> list[str]:
    """Those of these columns whose bins all have the same points in a scorecard."""
    [member] = model.members
    assert isinstance(member.scorer, Additive)
    terms = dict(zip(member.features, member.scorer.terms, strict=True))
    binned = (f for f in model.features if f.kind in ("value", "category", "days"))
    return [f.of[0] for f in binned if f.of[0] in names and not np.ptp(terms[f.name].effects)]
