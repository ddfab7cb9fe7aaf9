"""The parts that recipes are built from, over the rows on which choices may be made.

A selector runs again inside every fold, so that out-of-fold log-odds owe nothing to the rows
they score. Otherwise calibration would trust features that only fit noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Self

import numpy as np

from scoretrail.pipeline.automl.configuration import Candidate
from scoretrail.pipeline.automl.model_selector import ModelSelector
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.splits import Split, folds, holdout
from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train
from scoretrail.pipeline.search import selection
from scoretrail.pipeline.search.trials import Fold, Params, Trials
from scoretrail.pipeline.search.tuning import Range, evolve, optimise, space_of

HASTE = 3
"""How many times faster than its winner a booster learns in a trial."""


@dataclass(frozen=True, eq=False)
class SearchContext:
    table: Table
    splits: Sequence[Split]
    settings: Settings
    seed: int
    executor: FitExecutor
    selector: ModelSelector
    selections: Sequence[tuple[str, ...]] = field(default=())
    """After a selector has run, the features that it kept in each fold and then in all rows."""

    @property
    def features(self) -> tuple[str, ...]:
        return self.selections[-1] if self.selections else self.table.names

    def _fold(self, number: int) -> Fold:
        table = self.table.keep(self.selections[number]) if self.selections else self.table
        fit, test = self.splits[number]
        return table.take(fit), table.take(test)

    def select(self) -> Self:
        """A context over the features that the settings' selector keeps."""
        if self.settings.selector == "none":
            return self
        # A joint gap can only lower the PD, so it must not win the place of a column's own gap.
        judged = self.table.keep(set(self.table.names).difference(self.table.joint_gaps))
        tables = [*(judged.take(fit) for fit, _ in self.splits), judged]
        found = selection.select(tables, self.settings, self.seed, self.executor)
        names, forced = self.table.names, self.table.always_kept
        if forced:  # An empty selection stays empty, which keeps every feature.
            found = [
                tuple(n for n in names if n in kept or n in forced) if kept else ()
                for kept in found
            ]
        self.selector.note_selection(selection.TITLES[self.settings.selector], found[-1])
        return replace(self, selections=[kept or names for kept in found])

    def divide(self, share: float, count: int) -> tuple[Self, Self]:
        """A context to search on with `count` folds, and one to validate its winners on."""
        table = self.table.keep(self.features)
        fit, test = holdout(table.bad, table.groups, share, self.seed)
        search = table.take(fit)
        splits = folds(search.bad, search.groups, count, self.seed)
        return (
            replace(self, table=search, splits=splits, selections=()),
            replace(self, table=table, splits=[(fit, test)], selections=()),
        )

    def candidates(self, learners: Mapping[str, Learner]) -> list[Candidate]:
        """Give each learner its out-of-fold log-odds, and lock its number of trees."""
        parts = list(map(self._fold, range(len(self.splits))))
        tasks = list(product(learners.values(), parts))
        self.executor.stage("Out-of-fold fits", len(tasks))
        results = iter(self.executor.steps(partial(_out_of_fold, self.seed), tasks, portable=True))
        found = []
        for name, learner in learners.items():
            margins, sizes = np.full(len(self.table), np.nan), []
            for _, test in self.splits:
                margins[test], size = next(results)
                sizes.append(size)
            if learner.early_stopping:  # all the rows bear more trees than a fold's
                params = learner.params | {"trees": round(1.2 * np.mean(sizes))}
                learner = replace(learner, params=params, early_stopping=False)
            found.append(Candidate(name, learner, self.features, margins))
        return found

    def tune(self, base: Learner, count: int, title: str = "Bayesian optimisation") -> Learner:
        """The learner with the settings that Bayesian optimisation finds best."""
        self.executor.stage(title, count)
        trials = self._trials(base)
        optimise(trials, space_of(base), count, self.seed, _start(base))
        return self._winner(base, trials)

    def evolve(self, name: str, base: Learner) -> Learner:
        """The learner with the settings, and the SelectKBest step, that TPOT finds best."""
        population, generations = self.settings.tpot_population, self.settings.tpot_generations
        start, count = _start(base), len(self.features)
        self.executor.stage(f"TPOT search: {name}", population * generations + (1 if start else 0))
        trials = self._trials(base)
        if start:
            trials.run([start])
        # A member of a blend keeps most features: SelectKBest cannot see what acts only in pairs.
        kept = Range(max(1, count * 3 // 4 if start else count // 3), max(2, count))
        evolve(trials, space_of(base), kept, population, generations, self.seed)
        return self._winner(base, trials)

    def _trials(self, base: Learner) -> Trials:
        """Trials use fewer trees than the winner will. That ranks settings alike, and is quick."""
        if base.method in ("random_forest", "extra_trees"):
            base = replace(base, params=base.params | {"trees": self.settings.search_trees})
        elif base.early_stopping:
            rate = min(0.3, HASTE * base.params["learning_rate"])
            brief = {"trees": base.params["trees"] // HASTE, "learning_rate": rate}
            base = replace(base, params=base.params | brief)
        limit = self.settings.search_rows
        thinned = [
            (fit.thin(limit, self.seed), test.thin(limit, self.seed))
            for fit, test in map(self._fold, range(len(self.splits)))
        ]
        return Trials(self.executor, thinned, partial(_score, base, self.seed))

    def _winner(self, base: Learner, trials: Trials) -> Learner:
        best = trials.best()
        outcome = f"Best AUC of {len(trials.done)} trials: {best.score:.4f}."
        if _start(base) and (first := trials.done[0].score):
            outcome += f" The starting settings gave {first:.4f}."
        self.selector.note(self.executor.name, outcome)
        return _with(base, best.params)


def _out_of_fold(seed: int, task: tuple[Learner, Fold]) -> tuple[Floats, int]:
    learner, (fit, test) = task
    trained = train(learner, fit, seed, watched=test)
    return trained.margin(test), trained.trees


def _score(base: Learner, seed: int, params: Params, fold: Fold) -> float:
    fit, test = fold
    return auc(test.bad, train(_with(base, params), fit, seed, watched=test).margin(test))


def _start(base: Learner) -> Params | None:
    """The settings that a search starts from, and that its winner must therefore beat."""
    return {name: base.params[name] for name in space_of(base)} if base.starts_search else None


def _with(base: Learner, params: Params) -> Learner:
    own = {name: value for name, value in params.items() if name != "k"}
    return replace(base, params=base.params | own, k_best=params.get("k"))
