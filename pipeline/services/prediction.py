"""A verified model, opened, and what-if scoring with it. Nothing is recorded.

Scoring applicants needs neither pandas nor SciPy, so the methods that do import them themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self, TextIO

from scoretrail.ledger.decisions.model_failures import require_usable
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.artefacts import checked
from scoretrail.ledger.formats.deciding.model import BaselineSpec
from scoretrail.ledger.formats.maturity import Maturity, Window
from scoretrail.ledger.formats.model_file import ModelSpec
from scoretrail.ledger.formats.population import Condition
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.targets import Target
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.tapes.inference import with_all_facts
from scoretrail.ledger.tapes.rows import Row
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.ledger.tapes.writer import write_csv
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import (
    Provenance,
    declared_model,
    require_declared_inputs,
    trained_on,
)
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.arrays import Ints
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.scoring.model import ScoringModel
from scoretrail.pipeline.services.applicants import Aggregator, ModelTables, SentRows
from scoretrail.pipeline.services.intake import Intake
from scoretrail.pipeline.services.loans.arrays import arrays_of

if TYPE_CHECKING:
    import pandas as pd

    from scoretrail.pipeline.evaluation.baseline import Baseline
    from scoretrail.pipeline.evaluation.figures import Evaluation, Metrics
    from scoretrail.pipeline.evaluation.held_out import HeldOutRows, ScoredApplications
    from scoretrail.pipeline.services.loans.held_out import ModelTest

_MOST_KEPT = 4
_kept: dict[bytes, tuple[ModelSpec, ScoringModel]] = {}
"""By the file's content, so an edited file is never taken for the one that was read."""


@dataclass(frozen=True)
class Predictor:
    id: str
    portfolio_id: str
    schema: Schema
    """With a column for each of its aggregates."""
    related: ModelTables
    spec: ModelSpec
    model: ScoringModel
    """The same model, with arrays to score many rows by."""
    flag_baseline: BaselineSpec
    training_rows: int
    horizon: Window | Target | None
    population: tuple[Condition, ...]
    settings: Mapping[str, object]
    """Of the run that trained it."""
    read_baseline: Callable[[], Baseline]
    read_metrics: Callable[[], Metrics]
    evaluation: Callable[[], Evaluation]

    @classmethod
    def open(cls, home: Home, typed: str) -> Self:
        """To score applicants with. Raises IntegrityFailure if the model has failed a check."""
        predictor = cls.to_examine(home, typed)
        require_usable(home, predictor.id)
        return predictor

    @classmethod
    def to_examine(cls, home: Home, typed: str) -> Self:
        return cls.of(verified_provenance(home, typed), home.artefacts.read)

    @classmethod
    def of(cls, provenance: Provenance, read: Callable[[str], bytes | None]) -> Self:
        entry, rule = provenance.model, provenance.snapshot.rule
        spec, model = _opened(provenance, checked(entry, "file", read))
        baseline = checked(entry, "baseline", read)

        def read_baseline() -> Baseline:
            from scoretrail.pipeline.evaluation.baseline import Baseline

            return Baseline.model_validate_json(baseline)

        def read_metrics() -> Metrics:
            from scoretrail.pipeline.evaluation.figures import Metrics

            return Metrics.model_validate(entry.manifest.metrics)

        def evaluation() -> Evaluation:
            from scoretrail.pipeline.evaluation.figures import Evaluation

            return Evaluation.model_validate_json(checked(entry, "evaluation", read))

        return cls(
            id=entry.id,
            portfolio_id=entry.manifest.portfolio_id,
            schema=provenance.input_schema,
            related=ModelTables(entry.manifest.aggregates, provenance.tables, provenance.schema),
            spec=spec,
            model=model,
            flag_baseline=BaselineSpec.model_validate_json(baseline),
            training_rows=provenance.trained.snapshot.rows,
            horizon=rule.horizon,
            population=rule.where,
            settings=provenance.trained.run.settings,
            read_baseline=read_baseline,
            read_metrics=read_metrics,
            evaluation=evaluation,
        )

    @cached_property
    def baseline(self) -> Baseline:
        return self.read_baseline()

    @cached_property
    def metrics(self) -> Metrics:
        return self.read_metrics()

    @property
    def weight(self) -> str | None:
        """The column that weighted its rows."""
        from scoretrail.pipeline.services.loans.table import weight_column

        return weight_column(self.settings)

    def maturity(self, ages: LoanAges) -> Maturity | None:
        """Which later loans are old enough to judge it by, unless a table gives the outcomes."""
        if isinstance(window := self.horizon, Window):
            return ages.within(window.months, window.outcome_date, window.lag)
        return ages.run_off()

    @cached_property
    def own_inputs(self) -> tuple[str, ...]:
        """The columns that an applicant must bring: the model's, and the links to its tables."""
        computed = {each.name for each in self.model.aggregates}
        own = (name for name in self.model.inputs if name not in computed)
        return tuple(dict.fromkeys((*own, *self.related.links)))

    @cached_property
    def intake(self) -> Intake:
        return Intake(self.schema, self.related, self.own_inputs, self.schema.names("key"))

    def inputs_in(
        self, snapshot: VerifiedSnapshot, also: Sequence[str | None] = ()
    ) -> pd.DataFrame:
        from scoretrail.pipeline.services.loans.table import inputs_of

        return inputs_of(snapshot, self.model, self.related.tables, also)

    def applications_beside(
        self,
        snapshot: VerifiedSnapshot,
        places: Ints,
        protected: Sequence[str] = (),
        without: Set[bytes] = frozenset(),
    ) -> ScoredApplications | None:
        """The applications that were never booked, as they count beside the loans at `places`.

        For later records, `without` has the UIDs of those that a model saw.
        """
        from scoretrail.pipeline.evaluation.applicants import scored_beside
        from scoretrail.pipeline.services.loans.table import applications_of

        found = applications_of(snapshot, self.weight, self.related.tables, without)
        if found is None or not len(places):
            return None
        facts = {column.name: column.known for column in with_all_facts(snapshot.schema).columns}
        ages = {name: known for name, known in facts.items() if known.ground.value == "age"}
        return scored_beside(found, places, self.model, self.inputs_in(snapshot), protected, ages)

    def with_applications(
        self, rows: HeldOutRows, snapshot: VerifiedSnapshot, without: Set[bytes] = frozenset()
    ) -> HeldOutRows:
        beside = self.applications_beside(snapshot, rows.places, [*rows.protected.columns], without)
        return replace(rows, applications=beside)

    def for_applicants(self) -> Self:
        """With the baseline that everyone who applies is held against, booked or not."""
        return replace(self, read_baseline=lambda: self.baseline.applicants or self.baseline)

    def readings(self, rows: Sequence[Mapping[str, str]]) -> Readings:
        columns = (column for column in self.schema.columns if column.name in self.model.columns)
        return self.model.read(arrays_of(columns, rows))

    def score(
        self, home: Home, tape: Tape, sent: SentRows | None = None
    ) -> Iterator[tuple[Row, float]]:
        aggregator, sent = Aggregator(home, self.related), sent or self.intake.sent({})
        for chunk in self.intake.chunks(tape):
            sent.note(chunk)
            inputs = [each.inputs for each in aggregator.applicants(chunk, sent)]
            yield from zip(chunk, self.model.pd(self.readings(inputs)).tolist(), strict=True)
        sent.require_matched()

    def write(self, home: Home, tape: Tape, sent: SentRows, out: TextIO) -> int:
        """A CSV of each row's number in the tape, its key and its PD. Returns how many rows."""
        keys, written = self.intake.present(tape), 0

        def lines() -> Iterator[list[object]]:
            nonlocal written
            for row, probability in self.score(home, tape, sent):
                written += 1
                yield [row.number, *map(row.values.get, keys), probability]

        write_csv(out, ["row", *keys, "pd"], lines())
        return written


def _opened(provenance: Provenance, file: bytes) -> tuple[ModelSpec, ScoringModel]:
    """A few MB take a tenth of a second to read, so the last few files are kept."""
    if known := _kept.get(file):
        require_declared_inputs(provenance, known[0])
        return known
    if len(_kept) >= _MOST_KEPT:
        _kept.clear()
    spec = declared_model(provenance, file)
    known = _kept[file] = spec, model_file.model_of(spec)
    return known


def seen_in(inspection: Inspection, model_id: str, snapshot: VerifiedSnapshot) -> set[bytes]:
    """The UIDs of the snapshot's loans and applications that the model was made from."""
    uids = {each.uid for each in (*snapshot.records, *snapshot.applications)}
    return trained_on(inspection, model_id, uids)


def everyones_test(inspection: Inspection, provenance: Provenance) -> ModelTest:
    """A model's test rows, with the applications that were never booked beside them."""
    from scoretrail.pipeline.services.loans.held_out import ModelTest

    test = ModelTest.within(inspection, provenance)
    if not test.snapshot.applications:
        return test
    # A recalibration to outcomes was tested only on what its parent never saw.
    parent = next(each for each in provenance.line if "rate" not in each.run.settings).parent
    seen = seen_in(inspection, parent.model.id, test.snapshot) if parent else set()
    predictor = Predictor.of(provenance, inspection.evidence.source.artefact)
    return replace(test, rows=predictor.with_applications(test.rows, test.snapshot, seen))
