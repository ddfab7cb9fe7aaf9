"""From a data set and a plan to a tested model.

Choices and fits receive only their own `TrainingRows`, and the tested rows reach nothing but
`evaluate_fold`. The shipped model is the locked configuration refitted on every row.
"""

from dataclasses import dataclass, replace

import numpy as np

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.maturity import ADVICE_IF_TOO_YOUNG, TOO_YOUNG
from scoretrail.pipeline.automl.configuration import LockedConfiguration
from scoretrail.pipeline.automl.eligibility import eligible
from scoretrail.pipeline.automl.model_selector import ModelSelector
from scoretrail.pipeline.automl.plan import Plan
from scoretrail.pipeline.automl.recipes.catalogue import CATALOGUE
from scoretrail.pipeline.automl.search_context import SearchContext
from scoretrail.pipeline.automl.steering import require_kept
from scoretrail.pipeline.automl.training_rows import ColumnKinds, TrainingRows, inputs
from scoretrail.pipeline.core.arrays import Ints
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
    data, groups = _checked(data, settings)
    protocol = choose_protocol(data, groups, settings, plan.seed, "discovery" in plan.settings)
    rounds, fold_results = protocol.rounds, []
    with open_executor(progress, cluster) as executor:
        cache = _FitCache(data, groups, plan, settings, executor)
        for number, each in enumerate(rounds, 1):
            heading = f"Fold {number} of {len(rounds)}: " if len(rounds) > 1 else ""
            executor.heading = "" if each.choose is protocol.choose else heading
            configuration, executor.heading = cache.configuration(each.choose), heading
            training = cache.training(each.fit)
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
        training = cache.training(np.arange(len(groups)))
        features = training.uncontradicted(configuration.features, settings)
        configuration = replace(configuration, features=features)
        executor.stage("Refit on all rows", configuration.steps)
        shipped = configuration.fit(training, plan.seed, executor)
        require_kept(shipped.model, settings, training.dropped)
        evaluation, held_out = assemble_evaluation(
            data, plan, protocol, fold_results, configuration, shipped, executor
        )
    return Development(shipped.model, evaluation, held_out)


class _FitCache:
    """Keeps the last training rows and the last configuration, which the refit often reuses."""

    def __init__(
        self, data: Dataset, groups: Ints, plan: Plan, settings: Settings, executor: FitExecutor
    ) -> None:
        self._data, self._groups, self._plan = data, groups, plan
        self._settings, self._executor, self._recipe = settings, executor, CATALOGUE[plan.recipe]
        self._kinds = ColumnKinds.of(data.features, settings, as_published=self._recipe.published)
        self._training: tuple[Ints, TrainingRows] | None = None
        self._configuration: tuple[Ints, LockedConfiguration] | None = None
        if settings.bins:
            self._settings = self.training(np.arange(len(groups))).with_directions_of_bins(settings)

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


def _checked(data: Dataset, settings: Settings) -> tuple[Dataset, Ints]:
    """The data set with its eligible columns and plain integer outcomes, and its rows' groups."""
    bad, names = np.asarray(data.bad), data.features.columns
    parts = (data.features, data.dates, data.borrowers, data.protected, data.weights)
    if bad.ndim != 1 or any(part is not None and len(part) != len(bad) for part in parts):
        raise BadInput("The features, outcomes, dates and groups differ in their number of rows.")
    if not np.isin(bad, (0, 1)).all():
        raise BadInput("Every outcome must be 0 (good) or 1 (bad).")
    if not names.is_unique or not all(isinstance(name, str) for name in names):
        raise BadInput("Every column needs a name of its own, as text.")
    named = named_columns(data, settings.segments)  # Before a screen can take one out.
    data = replace(eligible(data, settings), segments=named)
    if data.features.columns.empty:
        raise BadInput("No column can be used as a feature: all are keys, protected or excluded.")
    bad = bad.astype(np.int64)
    bads, goods = int(bad.sum()), int(len(bad) - bad.sum())
    if min(bads, goods) < MIN_OF_EACH:
        raise BadInput(
            f"A model needs at least {MIN_OF_EACH} defaults and {MIN_OF_EACH} good loans, and "
            f"these {len(bad):,} rows hold {bads:,} and {goods:,}.{_advice(data)}"
        )
    groups = link(data.features, data.borrowers)
    if (count := independent(bad, groups)) < MIN_OF_EACH:
        raise BadInput(
            f"A model needs {MIN_OF_EACH} separate cases of each outcome. Counting a borrower's "
            f"loans, and identical rows, once, one outcome has only {count}."
        )
    return replace(data, bad=bad), groups


def _advice(data: Dataset) -> str:
    young = data.left_out.get(TOO_YOUNG)
    return f" Another {young:,} loans are {TOO_YOUNG}. {ADVICE_IF_TOO_YOUNG}" if young else ""
