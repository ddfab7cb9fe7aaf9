"""From a data set and a plan to a tested model.

A run has five steps, which `develop` takes in order:

1. It takes out the columns that no model may use, and finds the rows that must stay together.
2. It decides which rows choose a configuration, which fit it, and which test it.
3. In each round, the recipe chooses a configuration. That is fitted and then tested.
4. The configuration is fitted again on every row, which gives the model that is shipped.
5. The rounds' results are put together as the evaluation.

Choices and fits receive only their own `TrainingRows`, and the tested rows reach nothing but
`evaluate_fold`. Bins that were set by hand may owe something to the tested rows, so `rebinning`
says how they are tested. With `reject_inference`, each fit is followed by one with the declined.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.ledger.formats.maturity import ADVICE_IF_TOO_YOUNG, TOO_YOUNG
from scoretrail.ledger.formats.targets import advice_if_unseen, unseen_among
from scoretrail.pipeline.automl.configuration import Fit, LockedConfiguration
from scoretrail.pipeline.automl.eligibility import eligible
from scoretrail.pipeline.automl.model_selector import ModelSelector
from scoretrail.pipeline.automl.plan import CATALOGUE, Plan
from scoretrail.pipeline.automl.rebinning import (
    cautions_of_bins,
    kinds_for_test,
    rebinning,
    require_kept,
)
from scoretrail.pipeline.automl.reject_inference import with_declined
from scoretrail.pipeline.automl.search_context import RunSize, SearchContext
from scoretrail.pipeline.automl.training_rows import ColumnKinds, TrainingRows, inputs
from scoretrail.pipeline.core.arrays import Ints
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.executor import FitExecutor, open_executor
from scoretrail.pipeline.core.forecast import TEST_WORK
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.splits import find_copies, folds, independent, link
from scoretrail.pipeline.core.statistics import among
from scoretrail.pipeline.evaluation.assembly import assemble_evaluation
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.evaluation.fold_result import FoldResult, evaluate_fold
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.evaluation.protocol import EvaluationProtocol, choose_protocol
from scoretrail.pipeline.evaluation.segments import named_columns
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.leaks.screen import screen
from scoretrail.pipeline.leaks.without_outcomes import serial_numbers
from scoretrail.pipeline.related.selection import candidates_in, with_selected
from scoretrail.pipeline.scoring.model import ScoringModel

MIN_OF_EACH = 20
IMPORTANCE_ROWS = {"quick": 25_000, "standard": 100_000, "paper": 300_000}


@dataclass(frozen=True)
class Development:
    model: ScoringModel
    evaluation: Evaluation
    held_out: HeldOutRows
    features: pd.DataFrame
    """What the model could choose from, with the aggregates that were selected."""


def develop(
    data: Dataset, plan: Plan, progress: Progress, cluster: str | None = None
) -> Development:
    """Choose, test and refit a model. Raises BadInput when the data cannot support one.

    With the address of a Dask `cluster`, the searches, selectors and out-of-fold fits run there.
    """
    data, groups, protocol = prepared(data, plan)
    with open_executor(progress, cluster) as executor:
        fitter = _Fitter(data, groups, plan, _kinds(data, plan), executor, protocol.choices)
        tested, rebinned = fitter.for_test()
        fold_results = tested.test(protocol)
        configuration = fitter.choose(protocol.choose)
        if rebinned:
            # Out-of-fold log-odds flatter given bins too, and would spread the PDs too wide.
            fair = tested.choose(protocol.choose)
            configuration = replace(configuration, stack=fair.stack, threshold=fair.threshold)
        configuration, shipped = fitter.refit(configuration, rebinned)
        data = fitter.data
        model = fitter.with_aggregates(shipped.model)
        evaluation, held_out = assemble_evaluation(
            data, plan, protocol, fold_results, configuration, shipped, executor, model
        )
    evaluation = evaluation.model_copy(
        update={"rebinned": rebinned, "aggregates": model.aggregates}
    )
    return Development(model, evaluation, held_out, data.features)


def fit_for_test(
    data: Dataset, plan: Plan, progress: Progress, cluster: str | None = None
) -> ScoringModel:
    """The model that `develop` would test in its first round, with hand-set bins as given."""
    data, groups, protocol = prepared(data, plan)
    with open_executor(progress, cluster) as executor:
        fitter = _Fitter(data, groups, plan, _kinds(data, plan), executor, protocol.choices)
        rows = protocol.rounds[0]
        return fitter.with_aggregates(fitter.fit(fitter.choose(rows.choose), rows.fit).model)


def prepared(data: Dataset, plan: Plan) -> tuple[Dataset, Ints, EvaluationProtocol]:
    """The data with eligible columns, its rows' groups, and which rows play which part."""
    settings = Settings.model_validate(plan.settings)
    data, groups, copies = _checked(data, settings)
    has_discovery = "discovery" in plan.settings
    return data, groups, choose_protocol(data, groups, copies, settings, plan.seed, has_discovery)


def _kinds(data: Dataset, plan: Plan) -> ColumnKinds:
    settings, is_published = (
        Settings.model_validate(plan.settings),
        CATALOGUE[plan.recipe].published,
    )
    return ColumnKinds.of(data.features, data.facts, settings, as_published=is_published)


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
    if data.features.columns.empty and not ((more := candidates_in(data)) and more.aggregates):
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
    young, unseen = data.left_out.get(TOO_YOUNG), unseen_among(data.left_out)
    if unseen > len(data.bad):
        return " " + advice_if_unseen(unseen)
    return f" Another {young:,} loans are {TOO_YOUNG}. " + ADVICE_IF_TOO_YOUNG if young else ""


class _Fitter:
    """Chooses and fits configurations on a run's rows, with one way of reading its columns.

    It keeps the last rows that it cleaned and the last configuration, which are often needed twice.
    """

    def __init__(
        self,
        data: Dataset,
        groups: Ints,
        plan: Plan,
        kinds: ColumnKinds,
        executor: FitExecutor,
        choices: int,
    ) -> None:
        self._own, self._groups, self._plan, self._kinds = data, groups, plan, kinds
        self.data, self.aggregates = data, list[Aggregate]()
        """With the aggregates that the last choice selected."""
        self._executor, self._all_rows = executor, np.arange(len(groups))
        self._training: tuple[Ints, TrainingRows] | None = None
        self._configuration: tuple[Ints, LockedConfiguration] | None = None
        self._given = self._settings = Settings.model_validate(plan.settings)
        aggregates = self._given.max_aggregates if candidates_in(data) else 0
        self._size = RunSize(choices, len(groups), len(data.features.columns) + aggregates)
        self._choices_left = choices
        if kinds.bins:
            self._settings = self._cleaned(self._all_rows).with_directions_of_bins(self._given)

    def for_test(self) -> tuple["_Fitter", list[str]]:
        """The fitter whose fits are tested, and the columns whose hand-set bins it finds anew."""
        if not self._kinds.bins:
            return self, []
        training, plan = self._cleaned(self._all_rows), self._plan
        self._executor.stage("Checking the given bins")
        anew = self._executor.run(lambda: rebinning(training, self._settings, plan.seed))
        if not (names := anew.by_recipe + anew.redrawn):
            return self, []
        kinds = kinds_for_test(self._kinds, anew, self._settings)
        choices, self._choices_left = self._size.choices, 1
        return _Fitter(self._own, self._groups, plan, kinds, self._executor, choices), sorted(names)

    def test(self, protocol: EvaluationProtocol) -> list[FoldResult]:
        """Chooses, fits and tests a configuration in each of the protocol's rounds."""
        seed, executor, rounds = self._plan.seed, self._executor, protocol.rounds
        budget, results = IMPORTANCE_ROWS[self._plan.effort] // len(rounds), []
        for number, rows in enumerate(rounds, 1):
            heading = f"Fold {number} of {len(rounds)}: " if len(rounds) > 1 else ""
            # A choice that all the rounds share belongs to no fold.
            executor.heading = "" if rows.choose is protocol.choose else heading
            configuration = self.choose(rows.choose)
            executor.heading = heading
            data, fit = self.data, self.fit(configuration, rows.fit)
            frame, bad = inputs(data, rows.test), data.bad[rows.test]
            weights = among(data.weights, rows.test), among(data.weights, rows.fit)
            results.append(
                evaluate_fold(configuration, fit, frame, bad, seed, executor, budget, *weights)
            )
        executor.heading = ""
        return results

    def choose(self, rows: Ints) -> LockedConfiguration:
        """Makes features of these rows, and lets the recipe make its choices on them."""
        if self._configuration and np.array_equal(self._configuration[0], rows):
            return self._configuration[1]
        settings, seed, executor = self._settings, self._plan.seed, self._executor
        self._choices_left = max(0, self._choices_left - 1)
        executor.progress.begin_choice(self._choices_left)
        self._select_aggregates(rows)
        recipe, training = CATALOGUE[self._plan.recipe], self._cleaned(rows)
        executor.stage("Feature extraction")
        features = executor.run(lambda: training.features(settings, turns=recipe.turns))
        table = training.table(features)
        splits = folds(table.bad, table.groups, settings.inner_folds, seed)
        selector = ModelSelector(features, table, settings, seed, executor)
        context = SearchContext(
            training, features, table, splits, settings, seed, executor, selector, self._size
        )
        context.expect(context.selection_work + len(splits))  # A recipe that does more says so.
        chosen = recipe.design(context)
        self._configuration = rows, chosen
        return chosen

    def fit(self, configuration: LockedConfiguration, rows: Ints) -> Fit:
        """The model that a round tests."""
        training = self._cleaned(rows)
        table = training.table(configuration.features)
        steps, work = configuration.effort(table)
        self._executor.stage("Evaluation", steps + len(configuration.challengers), work + TEST_WORK)
        fit = self._fitted(configuration, training, table, rows)
        if fit.declined:
            self._executor.stage("Challengers", len(configuration.challengers))
        return fit

    def with_aggregates(self, model: ScoringModel) -> ScoringModel:
        return replace(
            model, aggregates=tuple(a for a in self.aggregates if a.name in model.columns)
        )

    def refit(
        self, configuration: LockedConfiguration, rebinned: list[str]
    ) -> tuple[LockedConfiguration, Fit]:
        """Fits the model to ship. Raises BadInput if it lacks a column that it was to keep."""
        training = self._cleaned(self._all_rows)
        features = training.uncontradicted(configuration.features, self._given)
        features = training.steadied(features, configuration.free)
        configuration = replace(configuration, features=features)
        table = training.table(features)
        steps, work = configuration.effort(table)
        self._executor.progress.expect_end(work)
        self._executor.stage("Refit on all rows", steps, work)
        shipped = self._fitted(configuration, training, table, self._all_rows)
        require_kept(shipped.model, self._given, training.dropped)
        cautions = (
            *configuration.cautions,
            *cautions_of_bins(shipped.model, self._given, rebinned),
        )
        return replace(configuration, cautions=cautions), shipped

    def _fitted(
        self, configuration: LockedConfiguration, training: TrainingRows, table: Table, rows: Ints
    ) -> Fit:
        settings, seed, executor = self._settings, self._plan.seed, self._executor
        fit = configuration.fit(training, table, seed, executor)
        if not settings.infer_rejects:
            return fit
        return with_declined(
            configuration, fit, self.data, rows, self.aggregates, settings, seed, executor
        )

    def _select_aggregates(self, rows: Ints) -> None:
        if candidates_in(self._own):
            self._executor.stage("Related tables")
            run, most = partial(self._executor.each, portable=True), self._settings.max_aggregates
            self.data, self.aggregates = with_selected(self._own, rows, most, self._plan.seed, run)
            self._training = None

    def _cleaned(self, rows: Ints) -> TrainingRows:
        """These rows, screened for leaks and read as numbers."""
        if self._training and np.array_equal(self._training[0], rows):
            return self._training[1]
        self._executor.stage("Cleaning")
        training = self._executor.run(
            lambda: TrainingRows(self.data, self._groups, rows, self._kinds)
        )
        self._training = rows, training
        return training
