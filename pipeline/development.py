"""From a data set and a plan to a tested model.

Choices and fits receive a Sample, which holds only their own rows, and the tested rows reach
nothing but `sit`. The shipped model is the locked configuration refitted on every row.
"""

from dataclasses import dataclass, replace

import numpy as np

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.arrays import Ints
from scoretrail.pipeline.blueprint import Blueprint
from scoretrail.pipeline.crew import Crew, assemble
from scoretrail.pipeline.dataset import Dataset
from scoretrail.pipeline.model import Model
from scoretrail.pipeline.plan import Plan
from scoretrail.pipeline.progress import Progress
from scoretrail.pipeline.recipes.catalogue import CATALOGUE
from scoretrail.pipeline.referee import Referee
from scoretrail.pipeline.sample import Sample, inputs
from scoretrail.pipeline.settings import Settings
from scoretrail.pipeline.splits import folds, independent, link
from scoretrail.pipeline.validation.account import account
from scoretrail.pipeline.validation.evaluation import Evaluation
from scoretrail.pipeline.validation.protocol import arrange
from scoretrail.pipeline.validation.sitting import sit
from scoretrail.pipeline.workbench import Workbench

MIN_OF_EACH = 20
IMPORTANCE_ROWS = {"quick": 25_000, "standard": 100_000, "paper": 300_000}


@dataclass(frozen=True)
class Development:
    model: Model
    evaluation: Evaluation


def develop(
    data: Dataset, plan: Plan, progress: Progress, cluster: str | None = None
) -> Development:
    """Choose, test and refit a model. Raises BadInput when the data cannot support one.

    With the address of a Dask `cluster`, the searches, selectors and out-of-fold fits run there.
    """
    data, groups = _checked(data)
    settings = Settings.model_validate(plan.settings)
    protocol = arrange(data, groups, settings, plan.seed, "discovery" in plan.settings)
    rounds, sittings = protocol.rounds, []
    with assemble(progress, cluster) as crew:
        studio = _Studio(data, groups, plan, settings, crew)
        for number, each in enumerate(rounds, 1):
            heading = f"Fold {number} of {len(rounds)}: " if len(rounds) > 1 else ""
            crew.heading = "" if each.choose is protocol.choose else heading
            blueprint, crew.heading = studio.blueprint(each.choose), heading
            sample = studio.sample(each.fit)
            crew.stage("Evaluation", blueprint.steps + len(blueprint.rivals))
            fit = blueprint.fit(sample, plan.seed, crew)
            frame, bad = inputs(data, each.test), data.bad[each.test]
            budget = IMPORTANCE_ROWS[plan.effort] // len(rounds)
            sittings.append(sit(blueprint, fit, frame, bad, plan.seed, crew, budget))
        crew.heading = ""
        blueprint = studio.blueprint(protocol.choose)
        sample = studio.sample(np.arange(len(groups)))
        crew.stage("Refit on all rows", blueprint.steps)
        shipped = blueprint.fit(sample, plan.seed, crew)
        evaluation = account(data, plan, protocol, sittings, blueprint, shipped, crew.seconds())
    return Development(shipped.model, evaluation)


class _Studio:
    """Makes samples and blueprints, and remembers the last of each for the same rows."""

    def __init__(
        self, data: Dataset, groups: Ints, plan: Plan, settings: Settings, crew: Crew
    ) -> None:
        self._data, self._groups, self._plan = data, groups, plan
        self._settings, self._crew = settings, crew
        self._sample: tuple[Ints, Sample] | None = None
        self._blueprint: tuple[Ints, Blueprint] | None = None

    def sample(self, rows: Ints) -> Sample:
        if self._sample is None or not np.array_equal(self._sample[0], rows):
            self._crew.stage("Cleaning")
            self._sample = rows, self._crew.run(lambda: Sample(self._data, self._groups, rows))
        return self._sample[1]

    def blueprint(self, rows: Ints) -> Blueprint:
        if self._blueprint is None or not np.array_equal(self._blueprint[0], rows):
            self._blueprint = rows, self._design(self.sample(rows))
        return self._blueprint[1]

    def _design(self, sample: Sample) -> Blueprint:
        settings, seed, crew = self._settings, self._plan.seed, self._crew
        crew.stage("Feature extraction")
        features = crew.run(lambda: sample.features(settings.derive))
        table = sample.table(features)
        splits = folds(table.bad, table.groups, settings.inner_folds, seed)
        referee = Referee(features, table, settings, seed, crew)
        return CATALOGUE[self._plan.recipe].design(
            Workbench(table, splits, settings, seed, crew, referee)
        )


def _checked(data: Dataset) -> tuple[Dataset, Ints]:
    """The data set with plain integer outcomes, and its rows' groups."""
    bad, names = np.asarray(data.bad), data.features.columns
    parts = (data.features, data.dates, data.borrowers, data.protected)
    if bad.ndim != 1 or any(part is not None and len(part) != len(bad) for part in parts):
        raise BadInput("The features, outcomes, dates and groups differ in their number of rows.")
    if not np.isin(bad, (0, 1)).all():
        raise BadInput("Every outcome must be 0 (good) or 1 (bad).")
    if not names.is_unique or not all(isinstance(name, str) for name in names):
        raise BadInput("Every column needs a name of its own, as text.")
    if names.empty:
        raise BadInput("No column can be used as a feature: all are keys, protected or excluded.")
    bad = bad.astype(np.int64)
    bads, goods = int(bad.sum()), int(len(bad) - bad.sum())
    if min(bads, goods) < MIN_OF_EACH:
        raise BadInput(
            f"A model needs at least {MIN_OF_EACH} defaults and {MIN_OF_EACH} good loans, and "
            f"these {len(bad):,} rows hold {bads:,} and {goods:,}."
        )
    groups = link(data.features, data.borrowers)
    if (count := independent(bad, groups)) < MIN_OF_EACH:
        raise BadInput(
            f"A model needs {MIN_OF_EACH} separate cases of each outcome. Counting a borrower's "
            f"loans, and identical rows, once, one outcome has only {count}."
        )
    return replace(data, bad=bad), groups
