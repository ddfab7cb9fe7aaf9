"""A tape: a lender's table of loans, whatever form it came in."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Literal, NamedTuple

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.values import fold_name
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import OMITTED, Cell, Line, Lines, cell_of, read_text
from scoretrail.ledger.tapes.headers import REJECTED_BECAUSE, fold_header
from scoretrail.ledger.tapes.layout import Entry, Layout, Skipped
from scoretrail.ledger.tapes.options import Reading
from scoretrail.ledger.tapes.survey import ColumnSurvey, survey_columns
from scoretrail.ledger.tapes.text import Text

__all__ = ["Block", "Skipped", "Tape", "delimited", "tape_of"]
_BLOCK_CELLS, _BLOCK_ROWS = 20_000, 100
Records = Callable[[], Iterable[tuple[int, object]]]


class Block(NamedTuple):
    """Consecutive entries."""

    numbers: Sequence[int]
    rows: Sequence[Sequence[Cell]]
    faults: Mapping[int, str]
    """By a row's number, what is wrong with its shape."""

    def entries(self) -> Iterator[Entry]:
        return zip(self.numbers, self.rows, map(self.faults.get, self.numbers), strict=True)


class Tape:
    """Iterates to its entries, any number of times. The file must stay open meanwhile."""

    def __init__(
        self,
        headers: Sequence[Cell],
        entries: Callable[[], Iterator[Entry]],
        reading: Reading,
        skipped: Mapping[int, str],
        customary_marks: str,
    ) -> None:
        self.headers = _name_columns(headers, reading.rename)
        self.reading = reading
        self.customary_marks = customary_marks
        """The marks that this form of file uses in the English way, so that a number with one is
        not in doubt: the point of 1.234 is decimal, and the comma of 1,234 groups thousands."""
        self.omissions: Literal["none", "missing", "absent"] = "none"
        """What a field is that a new record leaves out. Programs write JSON files without their
        nulls, but in a request each record must stand on its own."""
        self.code_page: str | None = None
        """The encoding that the user gave, if the portfolio should remember it."""
        self.from_sas = False
        """SAS counts days from 1960, and spreadsheets from 1900."""
        self.orders: Mapping[str, tuple[str, ...]] = {}
        """By header, the categories that the file gives in order."""
        self._entries = entries
        self._skipped = skipped
        self._passed = False

    def __iter__(self) -> Iterator[Entry]:
        yield from self._entries()
        self._passed = True

    def blocks(self) -> Iterator[Block]:
        entries, size = iter(self), max(_BLOCK_ROWS, _BLOCK_CELLS // len(self.headers))
        while page := list(islice(entries, size)):
            numbers, rows, faults = zip(*page, strict=True)
            faulty = zip(numbers, faults, strict=True) if any(faults) else ()
            yield Block(numbers, rows, {number: fault for number, fault in faulty if fault})

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        """The rows that are no loans, apart from the header and empty ones."""
        if not self._passed:
            for _ in self:
                pass
        return tuple(Skipped(row=row, reason=why) for row, why in sorted(self._skipped.items()))

    def survey(self, header: str) -> ColumnSurvey:
        """What a column holds. The first call costs a pass, so it is made only when needed."""
        return self._surveys[header]

    @cached_property
    def _surveys(self) -> dict[str, ColumnSurvey]:
        rows = (cells for _, cells, fault in self if not fault)
        surveys = dict(zip(self.headers, survey_columns(len(self.headers), rows), strict=True))
        for header, order in self.orders.items():
            surveys[header].order = order
        return surveys

    def distinct(self, header: str, most: int) -> ColumnSurvey:
        """What one column of few values holds, at less cost than a survey of them all."""
        if "_surveys" in vars(self):
            return self.survey(header)
        place = self.headers.index(header)
        counts = Counter[Cell]()
        for _, cells, fault in self:
            if not fault:
                counts[cells[place]] += 1
            if len(counts) > most:
                break
        return ColumnSurvey(sample=counts)


def tape_of(records: Sequence[Mapping[str, object]], reading: Reading = Reading()) -> Tape:
    limits.check(len(records), limits.MAX_ROWS, "rows")
    tape = with_headers(*tabulate(lambda: enumerate(records, 1)), reading)
    tape.omissions = "absent"
    return tape


def stored(tape: Tape, ignored: Sequence[str]) -> list[str]:
    """The headers of the columns that an import takes."""
    left_out = {fold_header(name) for name in (*ignored, REJECTED_BECAUSE)}
    return [header for header in tape.headers if fold_header(header) not in left_out]


def delimited(text: Text, reading: Reading, expected: Sequence[str]) -> Tape:
    separator = text.separator()
    # Where the comma is the decimal mark, programs separate cells with something else.
    marks = ".," if separator == "," else ""
    return laid_out(partial(text.rows, separator), reading, expected, marks)


def laid_out(lines: Lines, reading: Reading, expected: Sequence[str], marks: str) -> Tape:
    layout = Layout(lines, expected, reading.columns)
    return Tape(layout.headers, layout.rows, reading, layout.skipped, marks)


def with_headers(headers: Sequence[Cell], lines: Lines, reading: Reading) -> Tape:
    if reading.columns:
        raise BadInput.of(
            "{option.columns} is for a table with no header, and this one names its columns.",
            field="columns",
        )
    return Tape(headers, lambda: ((n, cells, None) for n, cells in lines()), reading, {}, ".")


def _name_in(cell: Cell) -> str:
    if isinstance(cell, str) and cell.isascii() and cell.isidentifier():  # As a request's are.
        return cell
    return " ".join(read_text(cell).split())


def _name_columns(cells: Sequence[Cell], rename: Mapping[str, str]) -> tuple[str, ...]:
    if not cells:
        raise BadInput("The tape has no columns.")
    renamed = {fold_name(header): column for header, column in rename.items()}
    names: dict[str, str] = {}
    for place, cell in enumerate(cells, 1):
        try:
            name = _name_in(cell) or f"unnamed_{place}"
        except ValueError as error:
            raise BadInput(f"The header of column {place} {error}.") from None
        limits.check(len(name), limits.MAX_NAME, "characters in a column's name")
        name = renamed.get(fold_header(name), "").strip() or name
        if (folded := fold_header(name)) in names:
            raise BadInput.of(
                "Two columns are named {name!r}. Rename or remove one. If the file has no "
                "header, name its columns with {option.columns}.",
                name=name,
            )
        names[folded] = name
    return tuple(names.values())


def tabulate(records: Records) -> tuple[list[str], Lines]:
    """The fields of all records as headers, and the records as rows under them."""
    headers: list[str] = []
    places: dict[str, int] = {}
    folded: dict[str, int] = {}

    def checked() -> Iterator[tuple[int, Mapping[str, object]]]:
        for number, record in records():
            if not isinstance(record, Mapping):
                raise BadInput(f"Record {number} is not an object of names and values.")
            yield number, record

    for number, record in checked():
        for name in record:
            if name not in places:
                places[name] = folded.setdefault(fold_header(name), len(headers))
                if places[name] == len(headers):
                    headers.append(name)
                limits.check(len(places), limits.MAX_COLUMNS, "columns")
        if len(places) > len(headers) and len({places[name] for name in record}) < len(record):
            raise BadInput(f"Record {number} has one field twice, in two spellings.")

    def lines() -> Iterator[Line]:
        for number, record in checked():
            cells: list[Cell] = [OMITTED] * len(headers)
            for name, value in record.items():
                cells[places[name]] = cell_of(value)
            yield number, cells

    return headers, lines
