"""Reads many cells at once, if all are spelled as programs write them.

That is ten times as fast as one by one, for a column in which few cells repeat. Each function gives
the values that `ColumnReader` would, or None if any cell needs a closer look. A blank stays one.
"""

import re
from collections.abc import Collection
from datetime import datetime
from typing import cast

from scoretrail.ledger.formats.values import spell_moment
from scoretrail.ledger.tapes.cells import Cell
from scoretrail.ledger.tapes.numbers import PLAIN


def _lines_of(pattern: str) -> re.Pattern[str]:
    """No line is tried again once it has matched, or one odd cell could take exponential time."""
    return re.compile(rf"(?>(?:{pattern}|)\n)*", re.ASCII | re.MULTILINE)


_NUMBERS = _lines_of(PLAIN.pattern)
_DATES = _lines_of(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)?)?")
_PLAIN_CODES = _lines_of(r"[A-Za-z_-]*\d[\w-]*")
"""Each has a digit, and so is no word for a missing value."""


def numerals(cells: Collection[Cell]) -> list[str] | None:
    """The cells as they are, if all are plain numbers."""
    return _matching(_NUMBERS, cells)


def numbers(cells: Collection[Cell]) -> list[str] | None:
    if (texts := numerals(cells)) is None:
        return None
    return [text.rstrip("0").rstrip(".") if "." in text else text for text in texts]


def dates(cells: Collection[Cell]) -> list[str] | None:
    if (texts := _matching(_DATES, cells)) is None:
        return None
    try:
        return [text and spell_moment(datetime.fromisoformat(text)) for text in texts]
    except (ValueError, OverflowError):
        return None


def codes(cells: Collection[Cell]) -> list[str] | None:
    """Such as keys."""
    return _matching(_PLAIN_CODES, cells)


def _matching(lines: re.Pattern[str], cells: Collection[Cell]) -> list[str] | None:
    texts = cast(list[str], list(cells))
    try:
        joined = "\n".join(texts) + "\n"
    except TypeError:  # A typed file has numbers.
        return None
    return texts if joined.count("\n") == len(texts) and lines.fullmatch(joined) else None
