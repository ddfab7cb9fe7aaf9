"""A tape's rows in canonical form: the same loans give the same rows from every form of file."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, product, takewhile
from operator import getitem
from typing import NamedTuple

from scoretrail.ledger.errors import BadInput, Problem
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.messages import Message
from scoretrail.ledger.tapes.cells import OMITTED, Cell
from scoretrail.ledger.tapes.columns import Ambiguous, ColumnReader
from scoretrail.ledger.tapes.headers import listing, match_columns
from scoretrail.ledger.tapes.layout import Entry
from scoretrail.ledger.tapes.tape import Block, Tape, stored, tape_of

_MOST_SHIFTED = 5
_FEWEST_BY_COLUMN = 10


class Row(NamedTuple):
    number: int
    values: dict[str, str]
    """By the schema's names and in its order, without missing values."""
    problems: tuple[Problem, ...]
    cells: Sequence[Cell]
    """As the file has them, in the order of the tape's headers."""
    omitted: frozenset[str] = frozenset()
    """The tape's columns that this JSON record does not mention."""
    misshapen: Sequence[Cell] = ()
    """All the cells of a row that has too many or too few, and so has no values."""


class Chunk(NamedTuple):
    """Some consecutive rows."""

    numbers: Sequence[int]
    """Of the valid ones."""
    columns: list[list[str]]
    """Their values in each of `Rows.columns`. A missing one is empty."""
    invalid: int


class Rows:
    """With `only`, just those columns are read, and no range or list of values is enforced.

    Every row must have a value in the `required` columns, as it must in those of the key.
    What can be read in two ways refuses the file, unless it is in a `lenient` column.
    """

    def __init__(
        self,
        tape: Tape,
        schema: Schema,
        only: Sequence[str] | None = None,
        required: Sequence[str] = (),
        lenient: Collection[str] = (),
    ) -> None:
        found = match_columns(tape.headers, schema.columns)
        places: dict[str, int] = {}
        for header, column in found.items():
            if only is None or column.name in only:
                if column.name in places:
                    raise BadInput(f"The file has the column {column.name!r} under two names.")
                places[column.name] = tape.headers.index(header)
        to_store = stored(tape, schema.ignored) if only is None else []
        if unknown := [header for header in to_store if header not in found]:
            raise BadInput.of(
                "The portfolio has no column {unknown}. Add new columns with "
                "{switch.add_columns}, match them to its own with "
                "{option.rename:HEADER=COLUMN}, or leave them out with {option.ignore}.",
                unknown=listing(unknown),
            )
        needed = schema.names("key") if only is None else only
        if absent := [name for name in (*needed, *required) if name not in places]:
            is_key = only is None and absent[-1] in needed
            raise BadInput(
                f"The file lacks the {'key ' if is_key else ''}column {listing(absent)}. "
                + Message("If it has another name there, use {option.rename:HEADER=COLUMN}.")
            )
        columns = [column for column in schema.columns if column.name in places]
        self.columns = tuple(column.name for column in columns)
        self._lacks_columns = len(columns) < len(schema.columns)
        self._tape, self._lenient = tape, lenient
        self._whole = only is None
        self._key = needed if only is None else ()
        self._required = (*self._key, *required)
        self._places = [places[name] for name in self.columns]
        self._readers = [
            ColumnReader(tape, tape.headers[place], column, schema, enforce=only is None)
            for place, column in zip(self._places, columns, strict=True)
        ]

    def __iter__(self) -> Iterator[Row]:
        rows = chain.from_iterable(map(self._rows_of, self._tape.blocks()))
        return rows if self._tape.omissions == "none" else map(self._noted, rows)

    def chunks(self) -> Iterator[Chunk]:
        """The same values by column, which is several times as fast."""
        for block in self._tape.blocks():
            yield self._by_column(block) or self._by_row(block)

    def are_flawless(self) -> bool:
        """Whether there are rows, each valid and with every column, and no key comes twice."""
        if self.omissions_are_absent or self._lacks_columns:
            return False
        keys, count = set[int](), 0
        for chunk in self.chunks():
            key = [chunk.columns[self.columns.index(name)] for name in self._key]
            keys.update(map(hash, zip(*key, strict=True)))
            count += len(chunk.numbers)
            if chunk.invalid or (key and len(keys) < count):
                return False
        return count > 0

    def _rows_of(self, block: Block) -> Iterable[Row]:
        chunk = self._by_column(block) if len(block.rows) >= _FEWEST_BY_COLUMN else None
        if chunk is None or not chunk.columns:
            return self._read(block.entries())
        names, by_row = self.columns, zip(*chunk.columns, strict=True)
        return [
            Row(number, dict(compress(zip(names, values, strict=True), values)), (), cells)
            for number, values, cells in zip(block.numbers, by_row, block.rows, strict=True)
        ]

    def _by_column(self, block: Block) -> Chunk | None:
        """None if any row is invalid."""
        if block.faults:
            return None
        cells = list(zip(*block.rows, strict=True))
        try:
            columns = [
                reader.read_all(cells[place])
                for reader, place in zip(self._readers, self._places, strict=True)
            ]
        except (ValueError, Ambiguous):
            return None
        is_filled = all(all(columns[self.columns.index(name)]) for name in self._required)
        if self._whole and not self._required:
            is_filled = all(map(any, zip(*columns, strict=True)))
        return Chunk(block.numbers, columns, 0) if is_filled else None

    def _by_row(self, block: Block) -> Chunk:
        rows = [row for row in self._read(block.entries()) if not row.problems]
        columns = [[row.values.get(name, "") for row in rows] for name in self.columns]
        return Chunk([row.number for row in rows], columns, len(block.numbers) - len(rows))

    @property
    def omissions_are_absent(self) -> bool:
        return self._tape.omissions == "absent"

    def guesses(self, row: Row, names: Collection[str]) -> Iterator[dict[str, str]]:
        """What a misshapen row may hold in these columns, had it gained or lost cells anywhere."""
        cells, width = row.misshapen, len(self._tape.headers)
        if len(cells) > width:
            shifts = range(1, len(cells) - width + 1)
        else:
            blanks = sum(1 for _ in takewhile(lambda cell: cell == "", reversed(cells)))
            shifts = range(-1, -blanks - 1, -1)
        columns = zip(self.columns, self._places, self._readers, strict=True)
        wanted = [column for column in columns if column[0] in names]
        starts = {0, *(place + side for _, place, _ in wanted for side in (0, 1))}
        for start, shift in [(0, 0), *product(sorted(starts), shifts[:_MOST_SHIFTED])]:
            if shift > 0:
                mended = [*cells[:start], *cells[start + shift :]]
            else:
                mended = [*cells[:start], *[""] * abs(shift), *cells[start:]]
            values = {}
            for name, place, reader in wanted:
                with suppress(ValueError, Ambiguous):
                    if value := reader[mended[place]]:
                        values[name] = value
            yield values

    def _noted(self, row: Row) -> Row:
        columns = zip(self.columns, self._places, strict=True)
        return row._replace(
            omitted=frozenset(n for n, place in columns if row.cells[place] is OMITTED)
        )

    def _read(self, entries: Iterable[Entry]) -> Iterator[Row]:
        names, readers, places, key = self.columns, self._readers, self._places, self._required
        in_order = places == list(range(len(self._tape.headers)))
        for number, cells, fault in entries:
            if fault:
                problems = (Problem(row=number, message=fault),)
                yield Row(number, {}, problems, cells[: len(self._tape.headers)], misshapen=cells)
                continue
            chosen = cells if in_order else [cells[place] for place in places]
            try:
                pairs = zip(names, map(getitem, readers, chosen), strict=True)
                values = {name: value for name, value in pairs if value}
            except (ValueError, Ambiguous):
                yield self._examine(number, chosen, cells)
                continue
            if values and all(map(values.__contains__, key)):
                yield Row(number, values, (), cells)
            else:
                yield self._examine(number, chosen, cells)

    def _examine(self, number: int, chosen: Sequence[Cell], cells: Sequence[Cell]) -> Row:
        """Read a row again, cell by cell, to say all that is wrong with it."""
        values, problems = {}, []
        for name, reader, cell in zip(self.columns, self._readers, chosen, strict=True):
            try:
                if value := reader[cell]:
                    values[name] = value
                elif name in self._key:
                    raise ValueError("is empty, but every record needs its key")
                elif name in self._required:
                    raise ValueError("is empty, but every row needs it")
            except (ValueError, Ambiguous) as error:
                shown = str(cell)[:200].encode(errors="replace").decode()
                problems.append(Problem(row=number, column=name, value=shown, message=str(error)))
                if isinstance(error, Ambiguous) and name not in self._lenient:
                    raise BadInput("The file can be read in two ways.", problems[-1:]) from None
        if self._whole and not (values or problems):
            problems.append(Problem(row=number, message="has no values"))
        return Row(number, values, tuple(problems), cells)


def key_values(schema: Schema, given: Sequence[str]) -> tuple[str, ...]:
    """The canonical key from what a user types, in the order of the schema's key columns."""
    names = schema.names("key")
    if not names:
        raise BadInput("The portfolio has no key, so name the record by its UID.")
    if len(given) != len(names):
        raise BadInput(f"The key is {listing(names)}: give one value for each, in that order.")
    [row] = Rows(tape_of([dict(zip(names, given, strict=True))]), schema)
    if row.problems:
        first = row.problems[0]
        raise BadInput(f"The key's {first.column!r}, {first.value!r}, " + first.message + ".")
    return tuple(row.values[name] for name in names)
