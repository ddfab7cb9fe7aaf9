"""Dates that one cell does not settle, such as 022018, and the formats that read them."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.values import SERIAL, fold_name, is_numeral, spell_moment
from scoretrail.ledger.messages import Option
from scoretrail.ledger.tapes.dates import PIVOT, date_of_number

_WIDTHS = {"%Y": 4, "%y": 2, "%m": 2, "%d": 2}
_FORMATS = (
    ("%Y%m%d", "%Y%m"),
    ("%m%Y", "%d%m%Y", "%m%d%Y"),
    ("%y%m%d", "%d%m%y", "%m%d%y"),
)
"""The groups are tried in order, since a year of four digits is seldom there by chance."""
_ORDERS = {"dmy": "%d%m", "mdy": "%m%d"}
_YEARS = ("1920", "2080")
_MOST_STRAYS = 0.1
_FEWEST_AGAINST_SERIAL = 5


def stated_format(given: Sequence[str], *names: str) -> str | None:
    """The format for the column with these names, among the `given` FORMAT or COLUMN=FORMAT."""
    formats = dict(map(split_format, given))
    own = (formats[column] for column in formats if column in map(fold_name, names))
    return next(own, formats.get(""))


def split_format(given: str) -> tuple[str, str]:
    """The folded name of its column, which may be empty, and the format."""
    column, _, form = given.rpartition("=")
    with suppress(ValueError, re.error):
        example = datetime(2021, 11, 1, tzinfo=UTC).strftime(form)
        if form == SERIAL or (by_format(example, form) or "").startswith("2021"):
            return fold_name(column), form
    raise BadInput.of(
        "{given} reads no date. Write it as strptime takes it, such as %m%Y for 022018 or "
        "%y%m%d for 180201. For a spreadsheet's serial numbers, write {serial}.",
        given=Option("date_format", form[:80]),
        serial=SERIAL,
        field="date_format",
    )


def by_format(text: str, form: str) -> str | None:
    """The canonical date, if the text has this format."""
    if form == SERIAL:
        return date_of_number(text)
    if width := width_of(form):
        # A spreadsheet drops a first zero, and strptime would take any digit for missing.
        text = text.removesuffix(".0")
        text = text.zfill(width) if len(text) == width - 1 else text
        if len(text) != width or not text.isdecimal():
            return None
    try:
        moment = datetime.strptime(text, form)  # noqa: DTZ007 (a zone is optional)
        if "%y" in form and moment.year >= 2000 + PIVOT:
            moment = moment.replace(year=moment.year - 100)
        return spell_moment(moment)
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=64)
def width_of(form: str) -> int:
    """How many digits a format of nothing but digits has, and otherwise 0."""
    parts = re.findall("..?", form)
    return sum(_WIDTHS[part] for part in parts) if _WIDTHS.keys() >= set(parts) else 0


def fits(form: str, values: Collection[str]) -> bool:
    """Whether nearly all of a column's different values are believable dates in this format."""
    strays, most = 0, max(1, _MOST_STRAYS * len(values))
    for value in values:
        if not _YEARS[0] < (by_format(value, form) or "") < _YEARS[1]:
            strays += 1
            if strays > most:
                return False
    return len(values) > 2 * strays


def formats_of_numbers(values: Collection[str], order: str | None = None) -> list[str]:
    """The formats in which a column's numbers could be dates. With two, it is ambiguous."""
    numbers = [value for value in values if is_numeral(value)]
    found: list[str] = []
    for group in _FORMATS:
        if found := [form for form in group if fits(form, numbers)]:
            break
    if order and (ordered := [form for form in found if form.startswith(_ORDERS[order])]):
        found = ordered
    is_short = all(len(number.partition(".")[0]) <= 5 and number[0] != "0" for number in numbers)
    if fits(SERIAL, numbers) and (is_short or not found):
        found = [*(form for form in found if _rivals_serial(form, numbers)), SERIAL]
    return found


def _rivals_serial(form: str, numbers: Sequence[str]) -> bool:
    """Whether serial numbers would hardly fit this format by chance.

    A few of them often do, and those of early 2015 all read as April of some year.
    """
    if form == "%m%Y":
        return len({number[0] for number in numbers}) > 1
    return len(numbers) >= _FEWEST_AGAINST_SERIAL
