"""Which hand-set bins a test must find anew on its own training rows.

Given bins may have been chosen with the test rows in view: a model's own bins, passed back, always
were. Nothing in a settings file shows that, so no test takes their word. It bins and selects such
a column as the recipe would. Bins whose risk does not run one way cannot be the recipe's, so it
draws as many of its own, which fit its rows' luck as the given ones may have fitted theirs.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.automl.eligibility import forced
from scoretrail.pipeline.automl.training_rows import ColumnKinds, TrainingRows
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.bin_statistics import excess_log_odds
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.splits import folds
from scoretrail.pipeline.core.statistics import log_losses, mean_estimate
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train
from scoretrail.pipeline.scoring.additive import Additive
from scoretrail.pipeline.scoring.model import ScoringModel

FOLDS = 3


class Rebinning(NamedTuple):
    """Columns by how a test bins them. It takes any others as given."""

    by_recipe: list[str]
    redrawn: list[str]


def rebinning(training: TrainingRows, settings: Settings, seed: int) -> Rebinning:
    """`training` has all the rows, since those are what given bins may have been fitted to."""
    features = training.features(settings, turns=False)
    table = training.table(features)
    learner = Learner("scorecard", settings.model_dump(include={"max_bins", "min_bin_share"}))
    found = Rebinning(list(settings.bins), [])
    for feature in (feature for feature in features if feature.name in table.bins):
        given = replace(table.keep([feature.name]), forced=frozenset())
        turns = _turns(given)
        anew = replace(given, redrawn=frozenset(given.names)) if turns else replace(given, bins={})
        is_worse = _is_worse(given, anew, learner, seed)  # They stay, so the test shows the loss.
        if turns or is_worse:
            found.by_recipe.remove(feature.of[0])
        if turns and not is_worse:
            found.redrawn.append(feature.of[0])
    return found


def _turns(column: Table) -> bool:
    """Whether the risk of a quantity's given bins both rises and falls."""
    if column.sizes[0] or column.constraints[0]:
        return False
    values, edges = column.values[:, 0], column.bins[column.names[0]]
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, side="right"))
    steps = np.diff(excess_log_odds(bins, column.bad, len(edges) + 2, column.weights)[:-1])
    return bool(steps.min() < 0 < steps.max())


def _is_worse(given: Table, anew: Table, learner: Learner, seed: int) -> bool:
    losses = _losses(given, learner, seed) - _losses(anew, learner, seed)
    excess = mean_estimate(losses, given.weights)
    # Less a standard error, the loss must pass the price of one parameter, which is 1 by Akaike.
    return (excess.value - excess.error) * len(given) > 1


def _losses(column: Table, learner: Learner, seed: int) -> Floats:
    """Each row's log loss, out of fold."""
    margins = np.empty(len(column))
    for fit, test in folds(column.bad, column.groups, FOLDS, seed):
        margins[test] = train(learner, column.take(fit), seed).margin(column.take(test))
    return log_losses(column.bad, expit(margins))


def kinds_for_test(kinds: ColumnKinds, plan: Rebinning, settings: Settings) -> ColumnKinds:
    """A column that the recipe bins is read as before, but is not forced in by its bins."""
    names = plan.by_recipe
    return replace(
        kinds,
        categories=kinds.categories | {name for name in names if kinds.bins[name].groups},
        bins={name: bins for name, bins in kinds.bins.items() if name not in names},
        forced=kinds.forced.difference(names) | {*settings.force},
        redrawn=frozenset(plan.redrawn),
    )


def cautions_of_bins(model: ScoringModel, settings: Settings, rebinned: list[str]) -> Iterator[str]:
    if not settings.bins:
        return
    said = "Bins were set by hand, perhaps with the test rows in view."
    if rebinned:
        said += (
            f" So the test binned {', '.join(rebinned)} anew on its own training "
            "rows, and its figures do not show what a change to those bins does."
        )
    if kept := [name for name in settings.bins if name not in rebinned]:
        said += f" It took the bins of {', '.join(kept)} as given."
    yield f"{said} Later loans can test the shipped bins."
    if idle := _without_effect(model, settings.bins):
        yield (
            f"The bins of {', '.join(idle)} earn no points: beside the other columns, they have no "
            "effect in the direction of their risk."
        )


def _without_effect(model: ScoringModel, names: Collection[str]) -> list[str]:
    """Those of these columns whose bins all have the same points in a scorecard."""
    [member] = model.members
    assert isinstance(member.scorer, Additive)
    terms = dict(zip(member.features, member.scorer.terms, strict=True))
    binned = (f for f in model.features if f.kind in ("value", "category", "days"))
    return [f.of[0] for f in binned if f.of[0] in names and not np.ptp(terms[f.name].effects)]


def require_kept(model: ScoringModel, settings: Settings, dropped: Mapping[str, str]) -> None:
    """Raises BadInput if the shipped model does not use a column that it was to keep."""
    flat = {
        name
        for member in model.members
        if isinstance(member.scorer, Additive) and len(model.members) == 1
        for name, term in zip(member.features, member.scorer.terms, strict=True)
        if not np.ptp(term.effects)
    }
    flat |= {feature.name for feature in model.features if feature.is_joint_gap}
    # Bins that earn no points are still the model's. Only `force` demands an effect.
    idle = _without_effect(model, settings.bins) if settings.bins else []
    for name in forced(settings):
        if name in idle and name not in settings.force:
            continue
        if not any(name in f.sources and f.name not in flat for f in model.features):
            why = dropped.get(
                name, "beside the others, it has no effect in the direction of its risk"
            )
            raise BadInput(
                f"The model cannot keep {name!r}: {why}. Take it out of `force` and `bins`, or "
                "change its bins, its direction or the other forced columns."
            )
