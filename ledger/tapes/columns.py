"""One column of one tape, read into canonical values."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.values import SERIAL, is_numeral, lookalike, plain_label
from scoretrail.ledger.messages import Message, Option, joined
from scoretrail.ledger.tapes import plain
from scoretrail.ledger.tapes.cells import (
    MISSING_WORDS,
    NO_DAYS,
    NO_QUANTITY,
    Cell,
    Unreadable,
    fault_of,
    is_among,
    read_boolean,
    read_key,
    read_text,
    trim,
)
from scoretrail.ledger.tapes.date_formats import by_format, formats_of_numbers, stated_format
from scoretrail.ledger.tapes.dates import ORDERS, date_of_number, parse_date
from scoretrail.ledger.tapes.headers import listing, match_columns
from scoretrail.ledger.tapes.numbers import parse_number, plain_number
from scoretrail.ledger.tapes.survey import ColumnSurvey
from scoretrail.ledger.tapes.tape import Tape

_OPTIONS = dict.fromkeys(ORDERS, "date_order") | dict.fromkeys(".,", "decimal")
"""For each way to read a cell, the field of `Reading` that chooses it."""
_LONGEST_KEPT = 100
"""A reader remembers no cell with more characters than this."""
_UNREAD = ("protected", "excluded", "after-outcome")
_WAYS = {"dmy": "day first", "mdy": "month first", ".": "a decimal point", ",": "a decimal comma"}


def _choosing(way: str) -> Option:
    return Option(_OPTIONS[way], way)


def _as_missing(word: str) -> Message:
    return Message(". If it means no value, give {missing}", missing=Option("missing", word))


class Ambiguous(Exception):
    """The file does not say how to read a value. That stops the tape, not only the row."""


class ColumnReader(dict[Cell, str]):
    """Maps a cell to its value, or to "" if it is missing. Raises ValueError if it is invalid.

    It is a dictionary so that a cell seen before costs one look-up and no Python call.
    """

    def __init__(self, tape: Tape, header: str, column: Column, schema: Schema, enforce: bool):
        self.column = column
        self._tape, self._header, self._schema, self._enforce = tape, header, schema, enforce
        self._room = max(100, 200_000 // len(tape.headers))
        self._faults: dict[Cell, str] = {}
        """Why each refused cell is invalid, so that its advice is worded only once."""
        self._unit = column.unit
        gaps = MISSING_WORDS if column.type == "text" else NO_QUANTITY
        self._gaps = gaps | {word.strip().casefold() for word in column.missing}
        self._bounded = enforce and any(
            bound is not None for bound in (column.minimum, column.maximum, column.allowed)
        )
        self._in_percent = column.percent or column.unit == "%"
        self._read_plain = self._plain_reader()

    def _plain_reader(self) -> Callable[[Sequence[Cell]], list[str] | None] | None:
        """None if something is stated under which even a plain cell reads otherwise."""
        column = self.column
        if column.role == "target" or self._bounded or column.missing:
            return None
        if column.type == "number":
            return None if self._in_percent or self._tape.reading.decimal == "," else plain.numbers
        if column.type == "date":
            is_formatted = self._stated_format or column.date_format or column.last_century
            return None if is_formatted else plain.dates
        return plain.codes if column.type == "text" else None

    def read_all(self, cells: Sequence[Cell]) -> list[str]:
        seldom_repeats = len(self) >= len(cells)
        if seldom_repeats and self._read_plain and (values := self._read_plain(cells)):
            return values
        return list(map(self.__getitem__, cells))

    def __missing__(self, cell: Cell) -> str:
        value = plain_number(str(cell)) if self._read_plain is plain.numbers else None
        if value is None:
            value = self._checked(cell)
            if len(str(cell)) > _LONGEST_KEPT:
                return value
        if len(self) < self._room:
            self[cell] = value
        return value

    def _checked(self, cell: Cell) -> str:
        if cell in self._faults:
            raise ValueError(self._faults[cell])
        try:
            value = self._read(cell)
            if value and self._bounded and value not in self.column.special:
                self._check_bounds(value)
        except ValueError as error:
            is_short_text = isinstance(cell, str) and len(cell) <= _LONGEST_KEPT
            if is_short_text and len(self._faults) < self._room:
                self._faults[cell] = str(error)
            raise
        return value

    @property
    def _survey(self) -> ColumnSurvey:
        return self._tape.survey(self._header)

    def _read(self, cell: Cell) -> str:
        column = self.column
        if isinstance(cell, Unreadable):
            raise ValueError(cell.fault)
        if (fault := fault_of(cell)) and column.role in _UNREAD:  # There it can do no harm.
            return read_text(cell) if column.type == "text" else ""
        if fault and not is_among(cell, self._gaps):
            option = Option("missing", f"{column.name}={cell}")
            advice = Message(", or give {option}", option=option) if self._enforce else ""
            raise ValueError(f"{fault}. Mend it" + advice)
        if column.role == "target" and (label := self._schema.label(read_text(cell))):
            if column.type == "text":
                return label
        elif is_among(cell, self._gaps) or (column.missing and read_text(cell) in self._gaps):
            return ""
        elif column.role == "target":
            if self._enforce:
                self._check_new_label(read_text(cell))
            if column.type == "text":
                return plain_label(read_text(cell))
        if column.type == "number":
            return self._number(cell)
        if column.type == "date":
            day = self._date(cell)
            is_misdated = column.last_century and "2030" <= day < "2050"
            return f"19{day[2:]}" if is_misdated else day
        if column.type == "boolean":
            return read_boolean(cell)
        if column.type == "unknown" and self._enforce:
            raise ValueError("is in a column that has no type yet")
        if column.role in ("key", "borrower"):
            return read_key(cell)
        return read_text(cell).removeprefix(NO_DAYS)

    def _check_new_label(self, label: str) -> None:
        if known := lookalike(label, self._schema.labels):
            advice = Message("Mend it, or list it too with {option.bad} or {option.good}")
            raise ValueError(f"differs from the outcome {known!r} only in punctuation. " + advice)
        if not self._schema.open_outcomes:
            advice = Message(
                "Add it with {option.bad} or {option.good}, or with {option.open} or "
                "{option.not_booked}"
            )
            raise ValueError(f"is none of the outcomes {listing(self._schema.labels)}. " + advice)

    def _number(self, cell: Cell) -> str:
        number = parse_number(cell)
        if number is None:
            raise ValueError("is not a number" + self._number_advice(cell))
        value = self._choose(cell, number.readings, ".,", self._tape.reading.decimal)
        if number.unit == "%" and self.column.percent is False:
            raise Ambiguous("is a percentage, but the portfolio has this column as plain numbers")
        if number.unit:
            self._unit = self._unit or number.unit
            if number.unit != self._unit:
                raise ValueError(f"is in {number.unit}, but the column is in {self._unit}")
        elif self._in_percent and abs(float(value)) > 1 and value not in self.column.special:
            if self._survey.units["%"]:
                raise ValueError("lacks the % sign that others in its column have")
            if self.column.percent and self._survey.mostly_large:
                raise Ambiguous(
                    "has no % sign, but the portfolio has this column as percentages. "
                    "Write 13.5% or 0.135, not 13.5"
                )
        return value

    def _date(self, cell: Cell) -> str:
        text, reading = trim(str(cell)), self._tape.reading
        if is_numeral(text):
            form = self._format_of_numbers
            if form in (None, SERIAL):
                day = date_of_number(cell, from_sas=self._tape.from_sas)
            else:
                day = by_format(text, form or "")
        else:
            form = self._stated_format or (None if reading.date_order else self.column.date_format)
            day = by_format(text, form) if form else None
            if day is None and (readings := parse_date(cell)):
                return self._choose(cell, readings, ORDERS, reading.date_order)
        if day is None:
            raise ValueError("is not a date" + self._date_advice(text))
        return day

    @cached_property
    def _stated_format(self) -> str | None:
        return stated_format(self._tape.reading.date_format, self._header, self.column.name)

    @cached_property
    def _format_of_numbers(self) -> str | None:
        """One for the whole column, since a single number can be read in too many ways."""
        numbers = [value for value in self._survey.values if is_numeral(value)]
        for form in filter(None, (self._stated_format, self.column.dates_as)):
            if 2 * sum(bool(by_format(number, form)) for number in numbers) >= len(numbers):
                return form
        formats = formats_of_numbers(numbers, self._tape.reading.date_order)
        if len(formats) > 1:
            choices = joined(" or ", (Option("date_format", form) for form in formats))
            raise Ambiguous("can be read as more than one date. Say which, with " + choices)
        return next(iter(formats), None)

    def _date_advice(self, text: str) -> str:
        if not self._enforce or len(text) > 40:
            return ""
        # A number may be a value in other columns, so it is made missing in this one alone.
        word = f"{self.column.name}={text}" if is_numeral(text) else text
        advice = _as_missing(word)
        if sum(map(str.isdecimal, text)) > 3:
            advice += Message(". If it is a date, give its {option.date_format}")
        return advice

    def _number_advice(self, cell: Cell) -> str:
        text = trim(str(cell))
        if not (self._enforce and isinstance(cell, str)) or len(text) > 40:
            return ""
        if not any(map(str.isdecimal, text)):
            return _as_missing(text)
        if self.column.type == "number" and self._survey.has_codes:
            return Message(
                " in a known spelling. If the column is text, give {feature} in its first import",
                feature=Option("feature", self._header),
            )
        return ""

    def _choose(
        self, cell: Cell, readings: dict[str, str], ways: Sequence[str], stated: str | None
    ) -> str:
        """Settle a reading from the option, else the cell, the column, the file and its form."""
        if len(readings) == 2 and len(set(readings.values())) == 1:
            return readings[ways[0]]
        if stated:
            if stated not in readings:
                raise ValueError(Message("does not fit {given}", given=_choosing(stated)))
            return readings[stated]
        if len(readings) == 1:
            [(way, value)] = readings.items()
            [other] = set(ways) - {way}
            if way != "." and self._survey.votes[other] >= self._survey.votes[way]:
                raise ValueError(f"has {_WAYS[way]}, but others in its column have {_WAYS[other]}")
            return value
        votes = self._survey.votes
        if not any(votes[way] for way in ways):
            votes = self._votes_of_file
        seen = [way for way in ways if votes[way]]
        if len(seen) == 1:
            return readings[seen[0]]
        if not seen and "." in ways and set(str(cell)) & set(self._tape.customary_marks):
            return readings["."]
        choices = (
            Message("{value} ({option})", value=readings[way], option=_choosing(way))
            for way in ways
        )
        raise Ambiguous("could be " + joined(" or ", choices) + ". Say which with that option")

    @cached_property
    def _votes_of_file(self) -> Counter[str]:
        # Text that happens to look like a number, such as a version, has no say.
        known = match_columns(self._tape.headers, self._schema.columns)
        headers = (h for h in self._tape.headers if h not in known or known[h].type != "text")
        surveys = map(self._tape.survey, headers)
        return sum((s.votes for s in surveys if s.numbers + s.dates > s.words), Counter())

    def _check_bounds(self, value: str) -> None:
        column = self.column
        if column.allowed is not None and value not in column.allowed:
            raise ValueError(f"is none of the allowed values {listing(column.allowed)}")
        if column.minimum is not None and column.rank(value) < column.rank(column.minimum):
            raise ValueError(f"is below the minimum, {column.minimum}")
        if column.maximum is not None:
            # A last day includes its hours.
            ending = value[: len(column.maximum)] if column.type == "date" else value
            if column.rank(ending) > column.rank(column.maximum):
                raise ValueError(f"is above the maximum, {column.maximum}")
