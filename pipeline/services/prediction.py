"""A verified model, opened, and what-if scoring with it. Nothing is recorded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self, TextIO

from scoretrail.ledger.decisions.model_failures import require_usable
from scoretrail.ledger.errors import BadInput, Problem
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.artefacts import checked
from scoretrail.ledger.formats.maturity import Maturity, Window
from scoretrail.ledger.formats.model_file import ModelSpec
from scoretrail.ledger.formats.population import Condition
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.records.summary import MAX_PROBLEMS
from scoretrail.ledger.tapes.headers import match_columns
from scoretrail.ledger.tapes.rows import Row, Rows
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.ledger.tapes.writer import write_csv
from scoretrail.ledger.verify.provenance import Provenance, declared_model
from scoretrail.pipeline.evaluation.baseline import Baseline
from scoretrail.pipeline.evaluation.figures import Evaluation, Metrics
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.scoring.model import ScoringModel
from scoretrail.pipeline.services.loans.table import arrays_of, weight_column

_CHUNK = 2000


@dataclass(frozen=True)
class Predictor:
    id: str
    portfolio_id: str
    schema: Schema
    spec: ModelSpec
    model: ScoringModel
    """The same model, with arrays to score many rows by."""
    baseline: Baseline
    metrics: Metrics
    training_rows: int
    window: Window | None
    population: tuple[Condition, ...]
    weight: str | None
    """The column that weighted its rows."""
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
        spec = declared_model(provenance, checked(entry, "file", read))
        return cls(
            id=entry.id,
            portfolio_id=entry.manifest.portfolio_id,
            schema=provenance.schema,
            spec=spec,
            model=model_file.model_of(spec),
            baseline=Baseline.model_validate_json(checked(entry, "baseline", read)),
            metrics=Metrics.model_validate(entry.manifest.metrics),
            training_rows=provenance.trained.snapshot.rows,
            window=rule.maturity.window if rule.maturity else None,
            population=rule.where,
            weight=weight_column(provenance.trained.run.settings),
            evaluation=lambda: Evaluation.model_validate_json(checked(entry, "evaluation", read)),
        )

    def maturity(self, ages: LoanAges) -> Maturity | None:
        """Which of some later loans are old enough to judge this model by."""
        if self.window is None:
            return ages.run_off()
        return ages.within(self.window.months, self.window.outcome_date, self.window.lag)

    def present(self, tape: Tape, names: Sequence[str] | None = None) -> tuple[str, ...]:
        """Those of these columns, or by default of the key's, that the tape has."""
        matched = match_columns(tape.headers, self.schema.columns)
        found = {column.name for column in matched.values()}
        wanted = self.schema.names("key") if names is None else names
        return tuple(name for name in wanted if name in found)

    def chunks(self, tape: Tape, also: Sequence[str] = ()) -> Iterator[list[Row]]:
        """The tape's rows, a few thousand at a time. One that cannot be read stops it."""
        rows = iter(Rows(tape, self.schema, only=(*also, *self.model.inputs)))
        needed = self.model.columns.keys() if tape.omissions == "absent" else set[str]()
        # What cannot be read in a column that only monitoring uses is just missing.
        idle = {*self.schema.names("protected"), self.schema.origination} - {*self.model.inputs}
        while chunk := list(islice(rows, _CHUNK)):
            problems = [each for row in chunk for each in row.problems if each.column not in idle]
            problems += [
                Problem(
                    row=row.number, column=name, message="is absent. Send null if it has no value"
                )
                for row in chunk
                for name in sorted(row.omitted & needed)
            ]
            if problems:
                raise BadInput("The applicants cannot be scored.", problems[:MAX_PROBLEMS])
            yield chunk

    def readings(self, rows: Sequence[Mapping[str, str]]) -> Readings:
        columns = (column for column in self.schema.columns if column.name in self.model.columns)
        return self.model.read(arrays_of(columns, rows))

    def score(self, tape: Tape) -> Iterator[tuple[Row, float]]:
        for chunk in self.chunks(tape, self.present(tape)):
            pds = self.model.pd(self.readings([row.values for row in chunk]))
            yield from zip(chunk, pds.tolist(), strict=True)

    def write(self, tape: Tape, out: TextIO) -> int:
        """A CSV of each row's number in the tape, its key and its PD. Returns how many rows."""
        keys, written = self.present(tape), 0

        def lines() -> Iterator[list[object]]:
            nonlocal written
            for row, pd in self.score(tape):
                written += 1
                yield [row.number, *map(row.values.get, keys), pd]

        write_csv(out, ["row", *keys, "pd"], lines())
        return written
