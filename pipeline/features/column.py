"""One of the lender's columns, and how its cells become numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER, ColumnKind
from scoretrail.pipeline.core.arrays import Floats

# A rarer value says little about risk and may identify a borrower, so it is not remembered.
MIN_LEVEL_ROWS = 5
MAX_LEVELS = 1000

Readings = dict[str, Floats]


@dataclass(frozen=True)
class InputColumn:
    name: str
    kind: ColumnKind
    levels: tuple[str, ...] = ()
    special: tuple[float, ...] = ()

    def read(self, cells: pd.Series) -> Floats:
        """Numbers as they are, dates as days and categories as codes. Infinity is missing."""
        if self.kind == "category":
            codes = {level: code for code, level in enumerate(self.levels, FIRST_LEVEL)}
            texts = cells.to_numpy(dtype=object)
            found = np.array([codes.get(str(text), OTHER) for text in texts], dtype=float)
            return np.where(pd.isna(texts), MISSING, found)
        try:
            numbers: Floats = (
                _days(cells) if self.kind == "date" else cells.to_numpy(float, na_value=np.nan)
            )
        except (TypeError, ValueError) as error:
            raise BadInput(f"Column {self.name!r} must hold {self.kind}s: {error}") from None
        return np.where(np.isfinite(numbers), numbers, np.nan)


def _days(cells: pd.Series) -> Floats:
    if not isinstance(cells.dtype, np.dtype) or cells.dtype.kind != "M":
        cells = pd.to_datetime(cells, utc=True, format="ISO8601").dt.tz_localize(None)
    days = cells.to_numpy().astype("datetime64[D]")
    return np.where(np.isnat(days), np.nan, days.astype(float))


def profile(name: str, cells: pd.Series, special: tuple[float, ...] = ()) -> InputColumn:
    """Describe a column from its training cells."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        return InputColumn(name, "date")
    if pd.api.types.is_numeric_dtype(cells):
        return InputColumn(name, "number", special=tuple(map(float, special)))
    counts = cells.dropna().astype(str).value_counts().sort_index()
    common = counts[counts >= MIN_LEVEL_ROWS].nlargest(MAX_LEVELS)
    return InputColumn(name, "category", levels=tuple(sorted(map(str, common.index))))


def read(columns: Iterable[InputColumn], frame: pd.DataFrame) -> Readings:
    """Read columns by name, wherever they stand in the frame."""
    columns = list(columns)
    if absent := [column.name for column in columns if column.name not in frame.columns]:
        raise BadInput(f"The model needs columns that are absent: {', '.join(absent)}.")
    if not frame.columns.is_unique:
        raise BadInput(f"Column {frame.columns[frame.columns.duplicated()][0]!r} occurs twice.")
    return {column.name: column.read(frame[column.name]) for column in columns}
