"""What-if scoring of a tape with a verified model. Nothing is recorded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Self, TextIO

from scoretrail.ledger.audit.provenance import Provenance, verified_provenance
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.imports import MAX_PROBLEMS
from scoretrail.ledger.tapes.headers import match_columns
from scoretrail.ledger.tapes.rows import Row, Rows
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.ledger.tapes.writer import write_csv
from scoretrail.pipeline import model_file
from scoretrail.pipeline.ledgered.table import frame_of
from scoretrail.pipeline.model import Model

_CHUNK = 5000


@dataclass(frozen=True)
class Predictor:
    id: str
    schema: Schema
    model: Model

    @classmethod
    def open(cls, home: Home, typed: str) -> Self:
        return cls.of(home, verified_provenance(home, typed))

    @classmethod
    def of(cls, home: Home, provenance: Provenance) -> Self:
        data = home.artefacts.get(provenance.model, "file")
        return cls(provenance.model.id, provenance.schema, model_file.loads(data))

    def keys_in(self, tape: Tape) -> tuple[str, ...]:
        """The key columns that the tape has. They are passed through to the result."""
        present = {
            column.name for column in match_columns(tape.headers, self.schema.columns).values()
        }
        return tuple(name for name in self.schema.names("key") if name in present)

    def chunks(self, tape: Tape, also: Sequence[str] = ()) -> Iterator[list[Row]]:
        """The tape's rows, a few thousand at a time. One that cannot be read stops it."""
        rows = iter(Rows(tape, self.schema, only=(*also, *self.model.inputs)))
        while chunk := list(islice(rows, _CHUNK)):
            if problems := [problem for row in chunk for problem in row.problems]:
                raise BadInput("The applicants cannot be scored.", problems[:MAX_PROBLEMS])
            yield chunk

    def pds(self, rows: Sequence[Mapping[str, str]]) -> list[float]:
        frame = frame_of(map(self.schema.column, self.model.inputs), rows)
        return list(map(float, self.model.predict_pd(frame)))

    def score(self, tape: Tape) -> Iterator[tuple[Row, float]]:
        for chunk in self.chunks(tape, self.keys_in(tape)):
            yield from zip(chunk, self.pds([row.values for row in chunk]), strict=True)

    def write(self, tape: Tape, out: TextIO) -> int:
        """A CSV of each row's number in the tape, its key and its PD. Returns how many rows."""
        keys, counter = self.keys_in(tape), count()
        scored = zip(self.score(tape), counter, strict=False)
        lines = ([row.number, *map(row.values.get, keys), pd] for (row, pd), _ in scored)
        write_csv(out, ["row", *keys, "pd"], lines)
        return next(counter)
