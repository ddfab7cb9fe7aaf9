"""A locked configuration, and fitting it to rows without making any further choice."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from scoretrail.pipeline.automl.candidates import Candidate, out_of_fold
from scoretrail.pipeline.automl.stacking import Stacking
from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.progress import Choice
from scoretrail.pipeline.core.splits import folds
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.features.joint_gaps import narrowed
from scoretrail.pipeline.features.monotone import with_worst
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.scoring.model import ScoringModel
from scoretrail.pipeline.scoring.stack import Stack


def side_by_side(table: Table, margins: Mapping[str, Floats | None]) -> Table:
    """The table's rows with members' log-odds for features."""
    values = np.column_stack([np.asarray(each, np.float32) for each in margins.values()])
    names, sizes = tuple(margins), (0,) * len(margins)
    return Table(
        names, sizes, values, table.bad, table.groups, weights=table.weights, shift=table.shift
    )


@dataclass(frozen=True, eq=False)
class Declined:
    """The applications whose outcomes a fit inferred."""

    without: ScoringModel
    """The same configuration, fitted to the booked loans alone."""
    readings: Readings
    weights: Floats
    assumed: Floats
    """Their PDs by the run's assumption."""


@dataclass(frozen=True, eq=False)
class Fit:
    model: ScoringModel
    training: TrainingRows
    table: Table
    margins: Table
    """The out-of-fold log-odds that the stack was fitted on."""
    is_guarded: bool
    declined: Declined | None = None


@dataclass(frozen=True, eq=False)
class LockedConfiguration:
    features: tuple[Feature, ...]
    table: Table
    """Of the rows that the choices were made on, and that the members' bags were fitted to."""
    free: tuple[str, ...]
    """The columns that a monotone run has left free of its own accord."""
    members: tuple[Candidate, ...]
    challengers: tuple[Candidate, ...]
    """Fitted beside the model for the leaderboard, and never shipped."""
    stacking: Stacking
    margins: Table
    stack: Stack
    threshold: float
    stack_folds: int
    """If not zero, every fit learns its stack anew from this many folds of its own rows."""
    bag_folds: int
    guarded: bool
    """Whether an unusual value is scored as the worst."""
    choices: tuple[Choice, ...]
    unselected: Mapping[str, str]
    cautions: tuple[str, ...]

    def fit(self, training: TrainingRows, table: Table, seed: int, executor: FitExecutor) -> Fit:
        """`table` has the training rows, or others that are read as those are."""
        candidates, margins, stack = self.members, self.margins, self.stack
        if places := self._to_fold(table):
            splits = folds(table.bad, table.groups, self.stack_folds or self.bag_folds, seed)
            folded = out_of_fold([candidates[p] for p in places], table, splits, seed, executor)
            anew = dict(zip(places, folded, strict=True))
            candidates = tuple(anew.get(p, each) for p, each in enumerate(candidates))
        members = executor.steps(lambda candidate: candidate.member(table, seed), candidates)
        if self.stack_folds:
            margins = side_by_side(table, {each.name: each.margins for each in candidates})
            stack = executor.run(lambda: self.stacking.fit(margins, seed))
        used = {name for member in members for name in member.features}
        known = with_worst(self.features, table) if self.guarded else self.features
        features = tuple(feature for feature in known if feature.name in used)
        features = narrowed(features, training.columns, training.readings)
        sources = {name for feature in features for name in feature.sources}
        sources |= {origin for name in sources if (origin := training.columns[name].origin)}
        columns = {name: column for name, column in training.columns.items() if name in sources}
        model = ScoringModel(columns, features, tuple(members), stack, self.threshold)
        return Fit(model, training, table, margins, self.guarded)

    def _to_fold(self, table: Table) -> list[int]:
        """The places of the members that need fits to this table's folds."""
        keeps_bags = table.has_rows_of(self.table)
        return [
            place
            for place, member in enumerate(self.members)
            if self.stack_folds or (member.bag and not keeps_bags)
        ]

    def effort(self, table: Table) -> tuple[int, float]:
        """The steps of a fit to this table, and their work."""
        count = self.stack_folds or self.bag_folds
        fitted = [self.members[place] for place in self._to_fold(table)] * count
        steps = len(fitted) + len(self.members)
        fitted += [member for member in self.members if not member.bag]
        return steps, sum(member.learner.work for member in fitted)
