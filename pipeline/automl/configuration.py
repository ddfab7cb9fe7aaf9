"""A locked configuration, and fitting it to rows without making any further choice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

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
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import Trained, train
from scoretrail.pipeline.scoring.model import Member, ScoringModel
from scoretrail.pipeline.scoring.stack import Stack


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    learner: Learner
    features: tuple[str, ...]
    margins: Floats | None = None
    """Out-of-fold log-odds on the rows that the configuration was chosen on."""

    def train(self, table: Table, seed: int) -> Trained:
        # If these rows rule out every selected feature, the others are all that is left.
        chosen = table.keep(self.features)
        return train(self.learner, chosen if chosen.names else table, seed)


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
    members: tuple[Candidate, ...]
    challengers: tuple[Candidate, ...]
    """Fitted beside the model for the leaderboard, and never shipped."""
    stacking: Stacking
    margins: Table
    stack: Stack
    threshold: float
    stack_folds: int
    """If not zero, every fit learns its stack anew from this many folds of its own rows."""
    guarded: bool
    """Whether an unusual value is scored as the worst."""
    choices: tuple[Choice, ...]
    unselected: Mapping[str, str]
    cautions: tuple[str, ...]

    def fit(
        self, training: TrainingRows, seed: int, executor: FitExecutor, rows: Table | None = None
    ) -> Fit:
        """`rows` take the place of the training rows' table, and are read as those are."""
        table = training.table(self.features) if rows is None else rows

        def build(candidate: Candidate) -> Member:
            trained = candidate.train(table, seed)
            return Member(candidate.name, trained.features, trained.export())

        members = executor.steps(build, self.members)
        margins, stack = self.margins, self.stack
        if self.stack_folds:
            margins = _out_of_fold(self.members, table, self.stack_folds, seed, executor)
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

    @property
    def steps(self) -> int:
        return len(self.members) * (1 + self.stack_folds)


def _out_of_fold(
    members: Sequence[Candidate], table: Table, count: int, seed: int, executor: FitExecutor
) -> Table:
    tasks = list(product(members, folds(table.bad, table.groups, count, seed)))
    results = executor.steps(
        lambda task: task[0].train(table.take(task[1][0]), seed).margin(table.take(task[1][1])),
        tasks,
    )
    margins = {member.name: np.empty(len(table)) for member in members}
    for (member, (_, test)), margin in zip(tasks, results, strict=True):
        margins[member.name][test] = margin
    return side_by_side(table, margins)
