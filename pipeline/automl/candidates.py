"""A learner on trial, and its fits to the folds of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.splits import Split
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.bags import FoldTrees, averaged
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import Trained, train
from scoretrail.pipeline.scoring.model import Member
from scoretrail.pipeline.scoring.trees import Trees


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    learner: Learner
    features: tuple[str, ...]
    margins: Floats | None = None
    """Out-of-fold log-odds on the rows that the configuration was chosen on."""
    bag: tuple[FoldTrees, ...] = ()
    """The fits that gave those log-odds, if the learner is bagged."""

    def train(self, table: Table, seed: int) -> Trained:
        """A bag is trained already, and must be of this table's rows."""
        if not self.bag:
            return train(self.learner, _own(table, self.features), seed)
        member = self._averaged
        names = table.keep(member.features).names
        places = [names.index(name) for name in member.features]
        return Trained(
            names, lambda values: member.scorer.margin(values[:, places]), lambda: member.scorer
        )

    def member(self, table: Table, seed: int) -> Member:
        if self.bag:
            return self._averaged
        trained = self.train(table, seed)
        return Member(self.name, trained.features, trained.export())

    @cached_property
    def _averaged(self) -> Member:
        return averaged(self.name, self.bag)


def _own(table: Table, features: Sequence[str]) -> Table:
    """If these rows rule out every selected feature, the others are all that is left."""
    chosen = table.keep(features)
    return chosen if chosen.names else table


class _Task(NamedTuple):
    learner: Learner
    table: Table
    features: tuple[str, ...]
    split: Split
    seed: int


class _Outcome(NamedTuple):
    margins: Floats
    trees: int
    kept: FoldTrees | None


def out_of_fold(
    candidates: Sequence[Candidate],
    table: Table,
    splits: Sequence[Split],
    seed: int,
    executor: FitExecutor,
    selections: Sequence[tuple[str, ...]] = (),
) -> list[Candidate]:
    """The candidates with their log-odds, and with their bags or else a fixed number of trees.

    With `selections`, each fold takes its own features in place of the candidate's.
    """
    tasks = [
        _Task(
            each.learner,
            table,
            selections[fold] if selections else each.features,
            split,
            seed + fold if each.learner.bagged else seed,
        )
        for each in candidates
        for fold, split in enumerate(splits)
    ]
    results = iter(executor.steps(_fit, tasks, portable=True))
    found = []
    for each in candidates:
        learner, margins = each.learner, np.full(len(table), np.nan)
        outcomes = [next(results) for _ in splits]
        for (_, test), outcome in zip(splits, outcomes, strict=True):
            margins[test] = outcome.margins
        if learner.early_stopping and not learner.bagged:
            # All the rows bear more trees than a fold's.
            trees = round(1.2 * np.mean([outcome.trees for outcome in outcomes]))
            learner = replace(
                learner, params=learner.params | {"trees": trees}, early_stopping=False
            )
        bag = tuple(outcome.kept for outcome in outcomes if outcome.kept)
        found.append(replace(each, learner=learner, margins=margins, bag=bag))
    return found


def _fit(task: _Task) -> _Outcome:
    fit, test = map(_own(task.table, task.features).take, task.split)
    trained, kept = train(task.learner, fit, task.seed, watched=test), None
    if task.learner.bagged:
        trees = trained.export()
        assert isinstance(trees, Trees)
        kept = FoldTrees(trained.features, trees)
    return _Outcome(trained.margin(test), trained.trees, kept)
