"""The parts that recipes are built from, over the rows on which choices may be made.

A selector runs again inside every fold, so that out-of-fold log-odds owe nothing to the rows
they score. Otherwise calibration would trust features that only fit noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

from scoretrail.pipeline.automl.candidates import Candidate, out_of_fold
from scoretrail.pipeline.automl.model_selector import ModelSelector
from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.splits import Split, folds, holdout
from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train
from scoretrail.pipeline.search import selection
from scoretrail.pipeline.search.trials import Fold, Params, Trials
from scoretrail.pipeline.search.tuning import Range, evolve, optimise, space_of

HASTE = 3
"""How many times faster than its winner a booster learns in a trial."""
BAG_TRIAL_FOLDS = 3
"""A bagged learner has more folds than it takes to rank its settings."""
_ROWS_FOR_A_COLUMN = 8000
_TRIAL_WORK = 0.4
"""As a share of the work of its winner's fit."""


class RunSize(NamedTuple):
    """The same for each of a run's choices, so that all of them can afford the same."""

    choices: int
    rows: int
    columns: int

    @property
    def cells(self) -> int:
        """A measure of the run's time. A column has a cost of its own, beside that of its rows."""
        return self.choices * self.columns * (self.rows + _ROWS_FOR_A_COLUMN)


@dataclass(frozen=True, eq=False)
class SearchContext:
    training: TrainingRows
    all_features: tuple[Feature, ...]
    table: Table
    splits: Sequence[Split]
    settings: Settings
    seed: int
    executor: FitExecutor
    selector: ModelSelector
    run: RunSize
    selections: Sequence[tuple[str, ...]] = field(default=())
    """After a selector has run, the features that it kept in each fold and then in all rows."""

    @property
    def features(self) -> tuple[str, ...]:
        return self.selections[-1] if self.selections else self.table.names

    def _fold(self, number: int) -> Fold:
        table = self.table.keep(self.selections[number]) if self.selections else self.table
        fit, test = self.splits[number]
        return table.take(fit), table.take(test)

    def expect(self, work: float) -> None:
        """Says how much work this choice has left, so that the time can be foretold."""
        self.executor.progress.expect(work)

    def work_of(self, *learners: Learner) -> float:
        """Of their fits to every fold."""
        return len(self.splits) * sum(learner.work for learner in learners)

    def search_work(self, base: Learner, trials: int | None = None) -> float:
        """Of so many trials, or else of TPOT's."""
        trials = trials or self.settings.tpot_population * self.settings.tpot_generations
        rows = min(1, self.settings.search_rows / len(self.splits[0][0]))
        return trials * self._trial_folds(base) * rows * _TRIAL_WORK * base.work

    @property
    def selection_work(self) -> float:
        return (len(self.splits) + 1) * selection.work_of(self.settings, len(self.table))

    def freeing(self, columns: Sequence[str]) -> Self:
        """A context whose features leave these columns without a direction."""
        directions = self.settings.directions | dict.fromkeys(columns, "free")
        settings = self.settings.model_copy(update={"directions": directions})
        self.executor.stage("Feature extraction")
        features = self.executor.run(lambda: self.training.features(settings))
        return replace(self, all_features=features, table=self.training.table(features))

    def select(self) -> Self:
        """A context over the features that the settings' selector keeps."""
        if self.settings.selector == "none":
            return self
        # A joint gap can only lower the PD, so it must not win the place of a column's own gap.
        judged = self.table.keep(set(self.table.names).difference(self.table.joint_gaps))
        tables = [*(judged.take(fit) for fit, _ in self.splits), judged]
        found = selection.select(
            tables, self.settings, self.seed, self.executor, self.selection_work
        )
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
        if not learners:
            return []
        steps, work = len(learners) * len(self.splits), self.work_of(*learners.values())
        self.executor.stage("Out-of-fold fits", steps, work)
        found = [Candidate(name, learner, self.features) for name, learner in learners.items()]
        return out_of_fold(
            found, self.table, self.splits, self.seed, self.executor, self.selections
        )

    def tune(self, base: Learner, count: int, title: str = "Bayesian optimisation") -> Learner:
        """The learner with the settings that Bayesian optimisation finds best."""
        self.executor.stage(title, count, self.search_work(base, count))
        trials = self._trials(base)
        optimise(trials, space_of(base), count, self.seed, _starts(base))
        return self._winner(base, trials)

    def evolve(self, name: str, base: Learner) -> Learner:
        """The learner with the settings, and the SelectKBest step, that TPOT finds best."""
        population, generations = self.settings.tpot_population, self.settings.tpot_generations
        count = len(self.features)
        self.executor.stage(
            f"TPOT search: {name}", population * generations, self.search_work(base)
        )
        trials, starts = self._trials(base), [each | {"k": count} for each in _starts(base)]
        # A member of a blend keeps most features: SelectKBest cannot see what acts only in pairs.
        kept = Range(max(1, count * 3 // 4 if starts else count // 3), max(2, count))
        evolve(trials, space_of(base), kept, population, generations, self.seed, starts)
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
        if base.share < 1:
            base, limit = replace(base, share=1), min(limit, self.table.rows_worth_fitting)
        thinned = [
            (fit.thin(limit, self.seed), test.thin(limit, self.seed))
            for fit, test in map(self._fold, range(self._trial_folds(base)))
        ]
        return Trials(self.executor, thinned, partial(_score, base, self.seed))

    def _trial_folds(self, base: Learner) -> int:
        return min(len(self.splits), BAG_TRIAL_FOLDS) if base.bagged else len(self.splits)

    def _winner(self, base: Learner, trials: Trials) -> Learner:
        best = trials.best()
        outcome = f"Best AUC of {len(trials.done)} trials: {best.score:.4f}."
        if base.starts and (first := trials.done[0].score):
            outcome += f" The starting settings gave {first:.4f}."
        self.selector.note(self.executor.name, outcome)
        winner = _with(base, best.params)
        return replace(winner, k_best=None) if winner.k_best == len(self.features) else winner


def _score(base: Learner, seed: int, params: Params, fold: Fold) -> float:
    fit, test = fold
    return auc(test.bad, train(_with(base, params), fit, seed, watched=test).margin(test))


def _starts(base: Learner) -> list[Params]:
    """The settings that a search starts from, and that its winner must therefore beat."""
    return [{name: (base.params | own)[name] for name in space_of(base)} for own in base.starts]


def _with(base: Learner, params: Params) -> Learner:
    own = {name: value for name, value in params.items() if name != "k"}
    return replace(base, params=base.params | own, k_best=params.get("k"))
