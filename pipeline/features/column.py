"""One of the lender's columns, and how its cells become numbers.

Deciding reads arrays, and must not wait for pandas. So each function that needs it imports it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from types import NoneType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER, ColumnSpec
from scoretrail.ledger.formats.reference_scorer import is_older_band
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints

if TYPE_CHECKING:
    import pandas as pd

# A rarer value says little about risk and may identify a borrower, so it is not remembered.
MIN_LEVEL_ROWS = 5
MAX_LEVELS = 1000

Readings = dict[str, Floats]
Cells: TypeAlias = "pd.Series | np.ndarray"
Frame: TypeAlias = "pd.DataFrame | Mapping[str, np.ndarray]"
_DIGITS = 7  # of single precision, in which a model compares


@dataclass(frozen=True)
class InputColumn(ColumnSpec):
    levels: tuple[str, ...] = ()
    special: tuple[float, ...] = ()

    def code_of(self, text: str | None) -> float:
        """The reading of a category or a band."""
        code = MISSING if text is None else self._codes.get(text, OTHER)
        if self.kind == "band":
            if text is None:
                return np.nan
            if code == OTHER and is_older_band(text, self.older_from):
                return float(len(self.levels) - len(self.special) - 1)
            return float(code - FIRST_LEVEL)
        return float(code)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels, FIRST_LEVEL)}

    def spell(self, value: float) -> str:
        """A number or a band, as a report shows it. A code or a year has no separator."""
        if self.kind == "band":
            return self.levels[int(value)]
        if value in self.special or abs(value) < 10_000:
            return written(value).replace(",", "")
        return written(value)

    def quantities(self, readings: Readings) -> Floats:
        """NaN for a blank or a special code, and for a date the days before origination."""
        values = readings[self.name]
        if self.origin is not None:
            return readings[self.origin] - values
        return self.without_codes(values)

    def without_codes(self, values: Floats) -> Floats:
        return np.where(np.isin(values, self.special), np.nan, values) if self.special else values

    def gap_codes(self, readings: Readings) -> Floats:
        """MISSING for a blank, and a code of its own for each special value or category."""
        values = readings[self.name]
        if self.kind == "category":
            return values
        codes = np.where(np.isnan(values), MISSING, OTHER).astype(float)
        for code, special in enumerate(self.special, FIRST_LEVEL):
            codes[values == special] = code
        return codes

    def is_impossible(self, readings: Readings) -> Flags:
        if self.low is None or self.high is None:
            return np.zeros(len(readings[self.name]), bool)
        values = self.quantities(readings)
        return (values < self.low) | (values > self.high)

    def is_unusual(self, readings: Readings) -> Flags:
        """Whether each value is one that training saw too seldom, or never."""
        values = readings[self.name]
        if self.kind == "category":
            blank, rare = values == MISSING, (values == OTHER) & ("other" not in self.usual)
        else:
            blank, rare = np.isnan(values), self.is_impossible(readings)
        unusual: Flags = rare if "missing" in self.usual else rare | blank
        return unusual

    def read(self, cells: Cells) -> Floats:
        """Numbers as they are, dates as days, categories as codes and bands as their places.

        Infinity is missing, and a band that is not listed is -1.
        """
        if self.kind in ("category", "band"):
            places, texts = _factorized(cells)
            codes = [*(self.code_of(str(text)) for text in texts), self.code_of(None)]
            return np.asarray(np.take(codes, places), dtype=float)
        try:
            numbers = _days(cells) if self.kind == "date" else _numbers(cells)
        except (TypeError, ValueError) as error:
            raise BadInput(f"Column {self.name!r} must hold {self.kind}s: {error}") from None
        return np.where(np.isfinite(numbers), numbers, np.nan)


def written(value: float, digits: int = 15) -> str:
    """To so many significant digits, and never with an exponent: 25,000,000 or 0.00001."""
    return f"{Decimal(f'{value:.{digits}g}'):z,f}"


def _factorized(cells: Cells) -> tuple[Ints, Iterable[object]]:
    """Each cell's place among the distinct texts, which is -1 for a blank, and those texts."""
    if isinstance(cells, np.ndarray) and {*map(type, cells)} <= {str, NoneType}:
        places = {text: place for place, text in enumerate({*cells} - {None})}
        return np.array([places.get(cell, -1) for cell in cells], int), places
    import pandas as pd

    found: tuple[Ints, Iterable[object]] = pd.factorize(texts_of(cells))
    return found


def _numbers(cells: Cells) -> Floats:
    if isinstance(cells, np.ndarray):
        return cells.astype(float)
    return np.asarray(cells.to_numpy(float, na_value=np.nan))


def _days(cells: Cells) -> Floats:
    if not isinstance(cells.dtype, np.dtype) or cells.dtype.kind != "M":
        import pandas as pd

        cells = pd.to_datetime(pd.Series(cells), utc=True, format="ISO8601").dt.tz_localize(None)
    days = np.asarray(cells).astype("datetime64[D]")
    return np.where(np.isnat(days), np.nan, days.astype(float))


def texts_of(cells: Cells) -> NDArray[np.object_]:
    """A numeric code is spelled as a record spells it."""
    import pandas as pd

    if pd.api.types.is_float_dtype(cells):
        spell = partial(np.format_float_positional, trim="-")
        cells = pd.Series(cells).map(spell, na_action="ignore")
    return np.asarray(cells, dtype=object)


def common_levels(cells: pd.Series) -> tuple[str, ...]:
    import pandas as pd

    counts = pd.Series(texts_of(cells)).dropna().astype(str).value_counts().sort_index()
    return tuple(sorted(map(str, counts[counts >= MIN_LEVEL_ROWS].nlargest(MAX_LEVELS).index)))


def column_of(name: str, cells: pd.Series, special: tuple[float, ...] = ()) -> InputColumn:
    """Describe a column from its training cells."""
    import pandas as pd

    if pd.api.types.is_datetime64_any_dtype(cells):
        return InputColumn(name, "date")
    if pd.api.types.is_numeric_dtype(cells):
        return InputColumn(name, "number", special=tuple(map(float, special)))
    return InputColumn(name, "category", levels=common_levels(cells))


def read(columns: Iterable[InputColumn], frame: Frame) -> Readings:
    """Read columns by name, wherever they stand in the frame."""
    columns = list(columns)
    if absent := [column.name for column in columns if column.name not in frame]:
        raise BadInput(f"The model needs columns that are absent: {', '.join(absent)}.")
    if not isinstance(frame, Mapping) and not frame.columns.is_unique:
        raise BadInput(f"Column {frame.columns[frame.columns.duplicated()][0]!r} occurs twice.")
    return {column.name: column.read(frame[column.name]) for column in columns}


def span(low: float | None, high: float | None) -> str:
    if low is None:
        return "any value" if high is None else f"under {written(high, _DIGITS)}"
    if high is None:
        return f"{written(low, _DIGITS)} or more"
    return f"{written(low, _DIGITS)} to under {written(high, _DIGITS)}"
