"""A tape: a lender's table of loans, whatever form it came in.

The content tells the form, whatever the file is called. It may be delimited text, JSON or JSON
Lines, each also as gzip, bzip2, xz or zip; an Excel or OpenDocument workbook; Parquet with flat
columns; or a SAS data set or transport file. Text that is not clearly Unicode or Windows-1252 is
refused with a guess at its encoding.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import BinaryIO, Literal

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.values import fold_name
from scoretrail.ledger.messages import Message
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Cell, Lines, read_text
from scoretrail.ledger.tapes.documents import json_records, tabulate
from scoretrail.ledger.tapes.headers import REJECTED_BECAUSE, fold_header
from scoretrail.ledger.tapes.layout import Entry, Layout, Skipped
from scoretrail.ledger.tapes.options import Expected, Reading
from scoretrail.ledger.tapes.packing import Cursor, open_archive, refusing_damage, unpacked
from scoretrail.ledger.tapes.sas import SAS_SIGNATURES, read_sas
from scoretrail.ledger.tapes.survey import ColumnSurvey, survey_columns
from scoretrail.ledger.tapes.text import Text
from scoretrail.ledger.tapes.workbook import read_workbook

__all__ = ["Skipped", "Tape", "delimited", "open_tape", "tape_of"]

_PARQUET, _ZIP, _XLS = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}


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


def open_tape(file: BinaryIO, name: str, reading: Reading, expected: Expected = Expected()) -> Tape:
    """Open a seekable file. Its content tells its form; `name` is mainly for messages."""
    try:
        return _open(file, name, reading, [*expected.columns, *reading.rename], expected.encoding)
    except BadInput as error:
        raise error.within(name) from error


def tape_of(records: Sequence[Mapping[str, object]], reading: Reading = Reading()) -> Tape:
    limits.check(len(records), limits.MAX_ROWS, "rows")
    tape = _named(*tabulate(lambda: enumerate(records, 1)), reading)
    tape.omissions = "absent"
    return tape


def stored(tape: Tape, ignored: Sequence[str]) -> list[str]:
    """The headers of the columns that an import takes."""
    left_out = {fold_header(name) for name in (*ignored, REJECTED_BECAUSE)}
    return [header for header in tape.headers if fold_header(header) not in left_out]


def _open(
    file: BinaryIO, name: str, reading: Reading, expected: Sequence[str], remembered: str | None
) -> Tape:
    with refusing_damage():
        signature = Cursor(file).read(32)
        start = signature[:4]
        workbook = start == _XLS or (
            start == _ZIP and not _WORKBOOK_PARTS.isdisjoint(open_archive(Cursor(file)).namelist())
        )
    if workbook:
        return _laid_out(read_workbook(file, reading.sheet), reading, expected, "")
    if start == _PARQUET:
        from scoretrail.ledger.tapes.parquet import read_parquet

        names, lines, orders = read_parquet(file, reading.encoding)
        tape = _named(names, lines, reading)
        tape.orders = {tape.headers[names.index(name)]: order for name, order in orders.items()}
        return tape
    if signature.startswith(SAS_SIGNATURES):
        tape = _named(*read_sas(file, reading.encoding), reading)
        tape.from_sas = True
        return tape
    with refusing_damage(), unpacked(Cursor(file)) as stream:
        content = stream.read(512)
    if (
        content.startswith((_PARQUET, _ZIP, _XLS, b"\x1f\x8b", *SAS_SIGNATURES))
        or content[257:262] == b"ustar"
    ):
        raise BadInput("Only a file of text can be read from inside an archive. Unpack it first.")
    if content.lstrip().lower().startswith((b"%pdf", b"<?xml", b"<!doctype", b"<html", b"<table")):
        raise BadInput("This is a PDF, HTML or XML file. Save the table as CSV or xlsx.")
    text = Text(file, reading.encoding, remembered)
    if records := json_records(text, named_so=name.lower().endswith((".json", ".jsonl"))):
        tape = _named(*tabulate(records), reading)
        tape.omissions = "missing"
    else:
        tape = delimited(text, reading, expected)
    if reading.encoding and not text.encoding.startswith(("utf", "ascii")):
        tape.code_page = text.encoding
    return tape


def delimited(text: Text, reading: Reading, expected: Sequence[str]) -> Tape:
    separator = text.separator()
    # Where the comma is the decimal mark, programs separate cells with something else.
    marks = ".," if separator == "," else ""
    return _laid_out(partial(text.rows, separator), reading, expected, marks)


def _laid_out(lines: Lines, reading: Reading, expected: Sequence[str], marks: str) -> Tape:
    layout = Layout(lines, expected, reading.columns)
    return Tape(layout.headers, layout.rows, reading, layout.skipped, marks)


def _named(headers: Sequence[Cell], lines: Lines, reading: Reading) -> Tape:
    if reading.columns:
        raise BadInput(
            Message(
                "{option.columns} is for a table with no header, and this one names its columns."
            ),
            field="columns",
        )
    return Tape(headers, lambda: ((n, cells, None) for n, cells in lines()), reading, {}, ".")


def _name_columns(cells: Sequence[Cell], rename: Mapping[str, str]) -> tuple[str, ...]:
    if not cells:
        raise BadInput("The tape has no columns.")
    renamed = {fold_name(header): column for header, column in rename.items()}
    names: dict[str, str] = {}
    for place, cell in enumerate(cells, 1):
        try:
            name = " ".join(read_text(cell).split()) or f"unnamed_{place}"
        except ValueError as error:
            raise BadInput(f"The header of column {place} {error}.") from None
        limits.check(len(name), limits.MAX_NAME, "characters in a column's name")
        name = renamed.get(fold_header(name), "").strip() or name
        if (folded := fold_header(name)) in names:
            raise BadInput(
                Message(
                    "Two columns are named {name!r}. Rename or remove one. If the file has no "
                    "header, name its columns with {option.columns}.",
                    name=name,
                )
            )
        names[folded] = name
    return tuple(names.values())
