"""From a data set and a plan to a tested model.

Choices and fits receive only their own `TrainingRows`, and the tested rows reach nothing but
`evaluate_fold`. The shipped model is the locked configuration refitted on every row. Bins that
were set by hand may owe something to the tested rows, so `rebinning` says how they are tested.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.maturity import ADVICE_IF_TOO_YOUNG, TOO_YOUNG
from scoretrail.pipeline.automl.configuration import LockedConfiguration
from scoretrail.pipeline.automl.eligibility import eligible
from scoretrail.pipeline.automl.model_selector import ModelSelector
from scoretrail.pipeline.automl.plan import Plan
from scoretrail.pipeline.automl.rebinning import (
    cautions_of_bins,
    kinds_for_test,
    rebinning,
    without_effect,
)
from scoretrail.pipeline.automl.recipes.catalogue import CATALOGUE
from scoretrail.pipeline.automl.search_context import SearchContext
from scoretrail.pipeline.automl.steering import require_kept
from scoretrail.pipeline.automl.training_rows import ColumnKinds, TrainingRows, inputs
from scoretrail.pipeline.core.arrays import Ints
from scoretrail.pipeline.core.copies import find_copies
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.executor import FitExecutor, open_executor
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.splits import folds, independent, link
from scoretrail.pipeline.core.statistics import among
from scoretrail.pipeline.evaluation.assembly import assemble_evaluation
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.evaluation.fold_result import evaluate_fold
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.evaluation.protocol import choose_protocol
from scoretrail.pipeline.evaluation.segments import named_columns
from scoretrail.pipeline.leaks.screen import screen
from scoretrail.pipeline.leaks.without_outcomes import serial_numbers
from scoretrail.pipeline.scoring.model import ScoringModel

MIN_OF_EACH = 20
IMPORTANCE_ROWS = {"quick": 25_000, "standard": 100_000, "paper": 300_000}


@dataclass(frozen=True)
class Development:
    model: ScoringModel
    evaluation: Evaluation
    held_out: HeldOutRows


def develop(
    data: Dataset, plan: Plan, progress: Progress, cluster: str | None = None
) -> Development:
    """Choose, test and refit a model. Raises BadInput when the data cannot support one.

    With the address of a Dask `cluster`, the searches, selectors and out-of-fold fits run there.
    """
    settings = Settings.model_validate(plan.settings)
    data, groups, copies = _checked(data, settings)
    has_discovery = "discovery" in plan.settings
    protocol = choose_protocol(data, groups, copies, settings, plan.seed, has_discovery)
    rounds, fold_results = protocol.rounds, []
    is_published = CATALOGUE[plan.recipe].published
    kinds = ColumnKinds.of(data.features, data.facts, settings, as_published=is_published)
    with open_executor(progress, cluster) as executor:
        cache = _FitCache(data, groups, plan, kinds, executor)
        tested, rebinned = cache.for_test()
        for number, each in enumerate(rounds, 1):
            heading = f"Fold {number} of {len(rounds)}: " if len(rounds) > 1 else ""
            executor.heading = "" if each.choose is protocol.choose else heading
            configuration, executor.heading = tested.configuration(each.choose), heading
            training = tested.training(each.fit)
            executor.stage("Evaluation", configuration.steps + len(configuration.challengers))
            fit = configuration.fit(training, plan.seed, executor)
            frame, bad = inputs(data, each.test), data.bad[each.test]
            budget = IMPORTANCE_ROWS[plan.effort] // len(rounds)
            weights = among(data.weights, each.test), among(data.weights, each.fit)
            fold_results.append(
                evaluate_fold(configuration, fit, frame, bad, plan.seed, executor, budget, *weights)
            )
        executor.heading = ""
        configuration = cache.configuration(protocol.choose)
        if rebinned:
            # Out-of-fold log-odds flatter given bins too, and would spread the PDs too wide.
            fair = tested.configuration(protocol.choose)
            configuration = replace(configuration, stack=fair.stack, threshold=fair.threshold)
        training = cache.training(np.arange(len(groups)))
        features = training.uncontradicted(configuration.features, settings)
        configuration = replace(configuration, features=features)
        executor.stage("Refit on all rows", configuration.steps)
        shipped = configuration.fit(training, plan.seed, executor)
        if settings.bins:
            idle = without_effect(shipped.model, settings.bins)
            said = cautions_of_bins(list(settings.bins), rebinned, idle)
            configuration = replace(configuration, cautions=(*configuration.cautions, *said))
            # Bins that earn no points are still the model's. Only `force` demands an effect.
            earning = {name: bins for name, bins in settings.bins.items() if name not in idle}
            settings = settings.model_copy(update={"bins": earning})
        require_kept(shipped.model, settings, training.dropped)
        evaluation, held_out = assemble_evaluation(
            data, plan, protocol, fold_results, configuration, shipped, executor
        )
    evaluation = evaluation.model_copy(update={"rebinned": rebinned})
    return Development(shipped.model, evaluation, held_out)


class _FitCache:
    """Keeps the last training rows and the last configuration, which the refit often reuses."""

    def __init__(
        self, data: Dataset, groups: Ints, plan: Plan, kinds: ColumnKinds, executor: FitExecutor
    ) -> None:
        self._data, self._groups, self._plan, self._kinds = data, groups, plan, kinds
        self._executor, self._recipe = executor, CATALOGUE[plan.recipe]
        self._settings = Settings.model_validate(plan.settings)
        self._training: tuple[Ints, TrainingRows] | None = None
        self._configuration: tuple[Ints, LockedConfiguration] | None = None
        if kinds.bins:
            everything = self.training(np.arange(len(groups)))
            self._settings = everything.with_directions_of_bins(self._settings)

    def for_test(self) -> tuple["_FitCache", list[str]]:
        """The fits that are tested, and the columns whose hand-set bins those find anew."""
        if not self._kinds.bins:
            return self, []
        everything, plan = self.training(np.arange(len(self._groups))), self._plan
        self._executor.stage("Checking the given bins")
        anew = self._executor.run(lambda: rebinning(everything, self._settings, plan.seed))
        if not (names := anew.by_recipe + anew.redrawn):
            return self, []
        kinds = kinds_for_test(self._kinds, anew, self._settings)
        return _FitCache(self._data, self._groups, plan, kinds, self._executor), sorted(names)

    def training(self, rows: Ints) -> TrainingRows:
        if self._training is None or not np.array_equal(self._training[0], rows):
            self._executor.stage("Cleaning")
            self._training = (
                rows,
                self._executor.run(
                    lambda: TrainingRows(self._data, self._groups, rows, self._kinds)
                ),
            )
        return self._training[1]

    def configuration(self, rows: Ints) -> LockedConfiguration:
        if self._configuration is None or not np.array_equal(self._configuration[0], rows):
            self._configuration = rows, self._design(self.training(rows))
        return self._configuration[1]

    def _design(self, training: TrainingRows) -> LockedConfiguration:
        settings, seed, executor = self._settings, self._plan.seed, self._executor
        executor.stage("Feature extraction")
        features = executor.run(lambda: training.features(settings, turns=self._recipe.turns))
        table = training.table(features)
        splits = folds(table.bad, table.groups, settings.inner_folds, seed)
        selector = ModelSelector(features, table, settings, seed, executor)
        return self._recipe.design(SearchContext(table, splits, settings, seed, executor, selector))


def _checked(data: Dataset, settings: Settings) -> tuple[Dataset, Ints, Ints]:
    """The data with eligible columns and integer outcomes, and its rows' groups and copies."""
    bad, names = np.asarray(data.bad), data.features.columns
    parts = (data.features, data.dates, data.borrowers, data.protected, data.weights)
    if bad.ndim != 1 or any(part is not None and len(part) != len(bad) for part in parts):
        raise BadInput("The features, outcomes, dates and groups differ in their number of rows.")
    if not np.isin(bad, (0, 1)).all():
        raise BadInput("Every outcome must be 0 (good) or 1 (bad).")
    if not names.is_unique or not all(isinstance(name, str) for name in names):
        raise BadInput("Every column needs a name of its own, as text.")
    described = data.features if data.described is None else data.described
    named = named_columns(data, settings.segments)  # Before a screen can take one out.
    data = replace(eligible(data, settings), segments=named)
    if data.features.columns.empty:
        raise BadInput("No column can be used as a feature: all are keys, protected or excluded.")
    bad = bad.astype(np.int64)
    bads, goods = int(bad.sum()), int(len(bad) - bad.sum())
    if min(bads, goods) < MIN_OF_EACH:
        raise BadInput(
            f"A model needs at least {MIN_OF_EACH} defaults and {MIN_OF_EACH} good loans, and "
            f"these {len(bad):,} rows hold {bads:,} and {goods:,}." + _advice(data)
        )
    copies = _copies(data, described, bad)
    groups = link(copies, data.borrowers)
    if (count := independent(bad, groups)) < MIN_OF_EACH:
        raise BadInput(
            f"A model needs {MIN_OF_EACH} separate cases of each outcome. Counting a borrower's "
            f"loans, and identical rows, once, one outcome has only {count}."
        )
    return replace(data, bad=bad), groups, copies


def _copies(data: Dataset, described: pd.DataFrame, bad: Ints) -> Ints:
    """Leaks are left out. Rows that agree in one share their outcome, and would pass for copies."""
    leaks = screen(described, bad, data.dates, data.facts, confirmed=frozenset())
    if data.labelled_bad is not None:
        leaks |= screen(described, data.labelled_bad, data.dates, data.facts, confirmed=frozenset())
    compared = described.drop(columns=[*{*leaks, *dict(serial_numbers(described))}])
    return find_copies(compared, bad, data.unused)


def _advice(data: Dataset) -> str:
    young = data.left_out.get(TOO_YOUNG)
    return f" Another {young:,} loans are {TOO_YOUNG}. " + ADVICE_IF_TOO_YOUNG if young else ""
