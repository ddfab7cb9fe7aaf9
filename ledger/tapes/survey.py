"""A survey of what a whole column holds, made in one pass and bounded memory.

The column's type and its facts are inferred from it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, islice
from operator import length_hint
from typing import Self

from scoretrail.ledger.formats.column import Type
from scoretrail.ledger.tapes import plain
from scoretrail.ledger.tapes.cells import MISSING_WORDS, NO_QUANTITY, Cell, fault_of, trim
from scoretrail.ledger.tapes.dates import parse_date
from scoretrail.ledger.tapes.numbers import PERIODS, parse_number, plain_number

MAX_DISTINCT = 500
TURNS_OF_YEARS = ("01-01", "12-30", "12-31")
_LONGEST_SAMPLED = 200
_CHUNK_CELLS = 200_000
_CHUNK_CHARACTERS = 1 << 24
_BAND = re.compile(r"[<>≤≥]=? ?\d|\d ?\+|\d ?(-|to) ?\d|\d.* or (more|less)|(than|over|under) \d")
_NUMBER = re.compile(r"[-+]?[0-9]+(?:[.,' ][0-9]+)*")
_LABEL = re.compile(r"(.*[a-zA-Z#_]|.*[a-zA-Z].*[-_/:.])0.*|.*[@/].*[.].*|0xx+")
"""With 0 for its number: how a serial number, an address or a masked postcode looks."""
_NUMBERED = re.compile(r"[^\W\d]{4,} ?0")
"""As in `Bank 32`. A currency's code is shorter."""


@dataclass
class ColumnSurvey:
    numbers: int = 0
    dates: int = 0
    words: int = 0
    dashes: int = 0
    """Cells such as `-` and `none`: values among words, gaps among numbers."""
    faults: int = 0
    """Cells such as `#REF!`, which have no say in the type."""
    large: int = 0
    """Numbers above 2, which are seldom fractions."""
    zeros: int = 0
    units: Counter[str] = field(default_factory=Counter)
    votes: Counter[str] = field(default_factory=Counter)
    """For each decimal mark and date order, the cells that fit it alone."""
    sample: Counter[Cell] = field(default_factory=Counter)
    """The cells up to the one that makes MAX_DISTINCT different ones."""
    cells: int = field(default=0, compare=False)
    turns_of_years: Counter[str] = field(default_factory=Counter)
    """The dates such as 1900-01-01 and 9999-12-31, of which some may stand for no date."""
    order: tuple[str, ...] = ()
    """Its categories, if the file says that they have an order."""

    def add(self, cells: Sequence[Cell]) -> None:
        counts = Counter(cells)
        self.cells += len(cells)
        self._add_to_sample(cells, len(counts))
        del counts[""]
        # Most columns need no look at each cell.
        if self._is_text:
            self.words += counts.total()
        elif numbers := plain.numerals(counts):
            self._add_plain_numbers(numbers, counts)
        elif dates := plain.dates(counts):
            for date, count in zip(dates, counts.values(), strict=True):
                self._add_date(date, count)
        else:
            self._add_each(counts)

    def _add_to_sample(self, cells: Sequence[Cell], different: int) -> None:
        vars(self).pop("values", None)
        start = 0
        while start < len(cells) and (room := MAX_DISTINCT - len(self.sample)) > 0:
            taken = cells[start:] if different < room else cells[start : start + room]
            is_short = max(map(length_hint, taken)) <= _LONGEST_SAMPLED
            self.sample.update(taken if is_short else map(_shortened, taken))
            start += len(taken)

    @property
    def _is_text(self) -> bool:
        """A column is text once its sample is full, and it has had nothing but words."""
        is_full = len(self.sample) >= MAX_DISTINCT <= self.words
        return is_full and not (self.numbers or self.dates)

    def _add_plain_numbers(self, numbers: list[str], counts: Counter[Cell]) -> None:
        times = counts.values()
        total = sum(times)
        # Only a number with one digit before its point can be small.
        short = [n for n in numbers if len(n) < 3 or n[1] == "." or n[2] == "."]
        small = [(size, counts[n]) for n in short if (size := abs(float(n))) <= 2]
        self.numbers += total
        self.zeros += sum(count for size, count in small if not size)
        self.large += total - sum(count for _, count in small)
        if "." in "".join(numbers):
            self.votes["."] += sum(compress(times, ["." in number for number in numbers]))

    def _add_each(self, counts: Counter[Cell]) -> None:
        for cell, count in counts.items():
            if isinstance(cell, str) and (value := plain_number(cell)):
                self._add_number(float(value), count)
                if "." in cell:
                    self.votes["."] += count
            elif isinstance(cell, float):
                self._add_number(cell, count)
            elif isinstance(cell, str) and (word := trim(cell).casefold()) in NO_QUANTITY:
                self.dashes += 0 if word in MISSING_WORDS else count
            elif fault_of(cell):
                self.faults += count
            elif number := parse_number(cell):
                self._add_number(float(min(number.readings.values())), count)
                self._vote(number.readings, count)
                if number.unit:
                    self.units[number.unit] += count
            elif readings := parse_date(cell):
                self._add_date(min(readings.values()), count)
                self._vote(readings, count)
            else:
                self.words += count

    def _add_number(self, number: float, count: int) -> None:
        self.numbers += count
        if number == 0:
            self.zeros += count
        elif abs(number) > 2:
            self.large += count

    def _add_date(self, date: str, count: int) -> None:
        self.dates += count
        if (day := date[:10]).endswith(TURNS_OF_YEARS):
            self.turns_of_years[day] += count

    def _vote(self, readings: dict[str, str], count: int) -> None:
        if len(readings) == 1:
            self.votes[next(iter(readings))] += count

    @cached_property
    def values(self) -> Counter[str]:
        """The sample as text, without the gaps."""
        values: dict[str, int] = {}
        for cell, count in self.sample.items():
            text = trim(str(cell))
            if text.casefold() not in NO_QUANTITY and not fault_of(cell):
                text = text.removesuffix(".0")
                values[text] = values.get(text, 0) + count
        return Counter(values)

    def without(self, words: Collection[str]) -> Self:
        """The survey if these words, in lower case, mean no value."""
        if not words:
            return self
        gone = Counter({c: n for c, n in self.sample.items() if trim(str(c)).casefold() in words})
        if not gone:
            return self
        rest = replace(self, sample=self.sample - gone)
        has_words = any(not (parse_number(value) or parse_date(value)) for value in rest.values)
        return replace(rest, words=self.words - gone.total() if has_words else 0)

    @property
    def has_codes(self) -> bool:
        """Whether all that is no number still has a digit, as `2A` among postal districts does."""
        others = [value for value in self.values if not parse_number(value)]
        return bool(others) and all(any(map(str.isdecimal, value)) for value in others)

    @property
    def mostly_large(self) -> bool:
        return 2 * self.large > self.numbers - self.zeros

    @property
    def type(self) -> Type:
        """The type of most cells, if the others look like slips and not like categories."""
        filled = self.numbers + self.dates + self.words
        if not filled:
            return "text" if self.faults else "unknown"
        values = self.values
        if self.dates > self.words and 2 * self.dates >= self.numbers:
            return "date"
        if self.numbers == filled:
            several_periods = len(self.units.keys() & PERIODS.keys()) > 1
            return "text" if several_periods and len(values) <= 30 else "number"
        others = [value for value in values if not parse_number(value)]
        varied = len(values) - len(others) > 30
        if 2 * self.numbers > filled or (varied and len(others) <= 5):
            if not varied and any(_BAND.search(value.lower()) for value in others):
                return "text"
            strays = filled - self.numbers
            few_words = len(others) <= 5 and (varied or len(values) > 0.7 * values.total())
            return "number" if strays <= max(1, filled // 20) or few_words else "text"
        words = {value.casefold() for value in values}
        boolean = words <= {"true", "false"} or words == {"yes", "no"}
        return "boolean" if boolean and not self.dashes else "text"

    @property
    def holds_amounts(self) -> bool:
        """Whether nearly all the values differ only in one number, as `1.5k` and `12k` do."""
        values = self.values
        shapes = Counter(_NUMBER.sub("0", value) for value in values)
        common = [(s, count) for s, count in shapes.most_common(4) if not _LABEL.fullmatch(s)]
        amounts = sum(count for shape, count in common if shape.count("0") == 1 and len(shape) < 8)
        is_numbered = any(_NUMBERED.fullmatch(shape) for shape, _ in common)
        is_varied = len(values) >= max(8, 0.7 * values.total()) or (
            len(values) > 30 and not is_numbered
        )
        return is_varied and amounts >= 0.9 * len(values) and not any(map(_BAND.search, values))


def _shortened(cell: Cell) -> Cell:
    return cell[:_LONGEST_SAMPLED] if isinstance(cell, str) else cell


def survey_columns(width: int, rows: Iterable[Sequence[Cell]]) -> list[ColumnSurvey]:
    surveys = [ColumnSurvey() for _ in range(width)]
    remaining = iter(rows)
    while True:
        chunk, size = [], 0
        for cells in islice(remaining, _CHUNK_CELLS // width):
            chunk.append(cells)
            size += sum(map(length_hint, cells))
            if size > _CHUNK_CHARACTERS:
                break
        if not chunk:
            return surveys
        for survey, column in zip(surveys, zip(*chunk, strict=True), strict=True):
            survey.add(column)
