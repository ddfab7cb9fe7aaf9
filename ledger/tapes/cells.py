r"""Cells as files hold them, and their reading as text, keys and booleans.

An empty cell, `?`, `NA`, `N/A`, `#N/A`, `NaN`, `NULL` and `\N` mean "no value", and outside text so
do `-`, `.` and `none`. Booleans are `true`, `yes`, `y`, `t`, `1` and their opposites. Text is
trimmed and put in NFC, with `12` for `12.0`. A key is text, so `00123` keeps its zeros. A
spreadsheet's error, such as `#REF!`, makes its row invalid.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

from scoretrail.ledger.formats.values import MAX_DIGITS, spell_moment, spell_number
from scoretrail.ledger.tapes import limits


@dataclass(frozen=True)
class Unreadable:
    """Stands in for what no column can hold, such as a list."""

    what: str
    fault: str = "is not a single value"

    def __str__(self) -> str:
        return f"<{self.what}>"


Cell = str | int | float | Decimal | Unreadable
"""Text, or a number where the file's format has numbers. An empty cell is "", and the dates and
booleans of a typed format arrive as their canonical text."""
Line = tuple[int, Sequence[Cell]]
Lines = Callable[[], Iterator[Line]]
"""Starts a pass over numbered rows. Passes are independent, so they may overlap."""

MISSING_WORDS = frozenset(
    {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "(null)", "\\n"}
)
NO_QUANTITY = MISSING_WORDS | {"none", "n.a.", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
"""In a column of text, `none` and `-` are values."""

NO_DAYS = "0 days, "
"""Marks a short duration, which would pass for a time of day. A column of text omits it."""

BOOLEANS = dict.fromkeys(("true", "yes", "t", "y", "1"), "true")
BOOLEANS |= dict.fromkeys(("false", "no", "f", "n", "0"), "false")

FORMULA = re.compile(r"['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20].", re.DOTALL)
"""What a spreadsheet might run. An export puts an apostrophe before it, and reading takes it."""

_INVISIBLE = str.maketrans("\r\N{NO-BREAK SPACE}", "\n ", "\ufeff\N{ZERO WIDTH SPACE}")
_PADDING = re.compile(r"^[\s\0]+|(?<![\s\0])[\s\0]+$")
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_SHORTENED = re.compile(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+")
_SPREADSHEET_ERROR = re.compile(
    r"#[¡¿]?[^\W\da-z][^\sa-z#]{1,14}[!?]|#{4,}|#GETTING_DATA|Err:5\d\d"
)


class Single(float):
    """A number that was stored in single precision, which keeps seven digits."""


class _Omitted(str):
    pass


OMITTED: Cell = _Omitted()
"""The cell of a field that a JSON record does not have. It reads as empty, but says nothing."""


def cell_of(value: object) -> Cell:
    """A value from a typed format as a cell."""
    if isinstance(value, str):
        limits.check(len(value), limits.MAX_CELL, "characters in a cell")
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Decimal):
        return "" if value.is_nan() else value
    if isinstance(value, int) and value.bit_length() > 4 * MAX_DIGITS:
        return Unreadable("too many digits")
    if isinstance(value, int | float):
        return "" if isinstance(value, float) and math.isnan(value) else value
    if isinstance(value, datetime):
        return spell_moment(value)
    if isinstance(value, timedelta):
        return str(value) if "day" in str(value) else f"{NO_DAYS}{value}"
    if isinstance(value, date | time | UUID):
        return str(value)
    return Unreadable("bytes" if isinstance(value, bytes) else "nested value")


def trim(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text.strip()
    text = text.replace("\r\n", "\n").translate(_INVISIBLE)
    return unicodedata.normalize("NFC", _PADDING.sub("", text))


def read_text(cell: Cell) -> str:
    """Like every reader here, it raises ValueError with the end of a sentence about the value."""
    if isinstance(cell, Unreadable):
        raise ValueError(cell.fault)
    if not isinstance(cell, str):
        return spell_number(Decimal(str(cell)))
    text = trim(cell)
    if text.startswith("'") and FORMULA.match(text, 1):
        text = text[1:].lstrip()
    if not text.isascii() and any("\ud800" <= letter <= "\udfff" for letter in text):
        raise ValueError("is not valid Unicode")
    if "\0" in text:
        raise ValueError("holds a NUL character")
    # Data frames write whole numbers as 12.0 once their column has a gap.
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def read_key(cell: Cell) -> str:
    """Text that identifies something, and so must have lost nothing on its way."""
    text = read_text(cell)
    exact_below = 2**24 if isinstance(cell, Single) else 1e15
    if _SHORTENED.fullmatch(text) or (isinstance(cell, float) and abs(cell) >= exact_below):
        raise ValueError("may have lost digits as a floating-point number; save it as text")
    return text


def read_boolean(cell: Cell) -> str:
    try:
        return BOOLEANS[read_text(cell).casefold()]
    except KeyError:
        raise ValueError("is neither true nor false") from None


def is_among(cell: Cell, words: frozenset[str]) -> bool:
    return isinstance(cell, str) and trim(cell).casefold() in words


def fault_of(cell: Cell) -> str | None:
    """Why the cell holds no value of any type, if so."""
    if isinstance(cell, str):
        return "is a spreadsheet error" if _SPREADSHEET_ERROR.fullmatch(cell.strip()) else None
    return cell.fault if isinstance(cell, Unreadable) else None
