"""Reads a tape of applicants: the columns that must come with each, and those that may."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NoReturn

from scoretrail.ledger.errors import BadInput, Problem
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.values import fold_name
from scoretrail.ledger.records.summary import MAX_PROBLEMS
from scoretrail.ledger.tapes.headers import match_columns
from scoretrail.ledger.tapes.layout import Entry
from scoretrail.ledger.tapes.options import Expected
from scoretrail.ledger.tapes.rows import Row, Rows
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.pipeline.services.applicants import ABSENT, ModelTables, SentRows

_CHUNK = 2000


@dataclass(frozen=True)
class Intake:
    schema: Schema
    related: ModelTables
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    """Read if they are sent."""
    idle: tuple[str, ...] = ()
    """Likewise, but they decide nothing, so what cannot be read in them is just missing."""

    @property
    def columns(self) -> tuple[str, ...]:
        dated = filter(None, [self.related.date])
        return tuple(dict.fromkeys((*self.required, *dated, *self.optional, *self.idle)))

    def sent(self, tapes: Mapping[str, Tape]) -> SentRows:
        return SentRows(self.related, tapes)

    def expected_of(self, table: str) -> Expected:
        """For a tape of rows that comes with applicants."""
        found = (
            t for name, t in self.related.tables.items() if fold_name(name) == fold_name(table)
        )
        return Expected.of(next((each.definition for each in found), None))

    def present(self, tape: Tape, names: Sequence[str] | None = None) -> tuple[str, ...]:
        """Those of these columns, or by default of the key's, that the tape has."""
        matched = match_columns(tape.headers, self.schema.columns)
        found = {column.name for column in matched.values()}
        wanted = self.schema.names("key") if names is None else names
        return tuple(name for name in wanted if name in found)

    def together(self, tapes: Sequence[Tape]) -> list[list[Row]] | None:
        """The rows of several small tapes, for the cost of setting up one reader.

        None unless they are alike, and each cell can be read without a look at any other.
        """
        if len({(t.headers, t.reading == tapes[0].reading, t.omissions) for t in tapes}) > 1:
            return None
        entries = [list(tape) for tape in tapes]
        try:
            rows = list(chain.from_iterable(self.chunks(_Joined(tapes[0], entries))))
        except (BadInput, _NeedsOwnTape):
            return None
        if any(row.problems for row in rows):
            return None
        rest = iter(rows)
        return [list(islice(rest, len(own))) for own in entries]

    def chunks(self, tape: Tape) -> Iterator[list[Row]]:
        """The tape's rows, a few thousand at a time. One that cannot be read stops it.

        A row's `omitted` are then all the columns that it did not bring in a readable form.
        """
        read = tuple(dict.fromkeys((*self.required, *self.present(tape, self.columns))))
        idle = {*self.idle} - {*self.required, *self.optional, self.related.date}
        absent, must_mention = frozenset(self.columns) - {*read}, tape.omissions == "absent"
        rows = iter(Rows(tape, self.schema, only=read, lenient=idle))
        while chunk := list(islice(rows, _CHUNK)):
            problems = [each for row in chunk for each in row.problems if each.column not in idle]
            problems += [
                Problem(row=row.number, column=name, message=ABSENT)
                for row in chunk
                if row.omitted and must_mention
                for name in sorted(row.omitted.intersection(self.required))
            ]
            if problems:
                raise unreadable(problems)
            for place, row in enumerate(chunk):
                if absent or row.omitted or row.problems:
                    own = row.omitted if must_mention else ()
                    lacking = absent.union(own, (each.column or "" for each in row.problems))
                    chunk[place] = row._replace(omitted=lacking)
            yield chunk


class _NeedsOwnTape(Exception):
    """How a cell reads depends on the others of its tape."""


class _Joined(Tape):
    """No request's cells may settle how another's are read, so it gives no survey."""

    def __init__(self, like: Tape, entries: Sequence[Sequence[Entry]]) -> None:
        vars(self).update(vars(like))
        self._joined = entries

    def __iter__(self) -> Iterator[Entry]:
        return chain.from_iterable(self._joined)

    def survey(self, header: str) -> NoReturn:
        raise _NeedsOwnTape

    def distinct(self, header: str, most: int) -> NoReturn:
        raise _NeedsOwnTape


def unreadable(problems: Sequence[Problem]) -> BadInput:
    return BadInput("The applicants cannot be scored.", problems[:MAX_PROBLEMS])
