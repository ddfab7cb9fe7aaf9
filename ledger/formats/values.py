"""The one spelling of a number, a moment, a name and a label.

UIDs and commitments are hashed from these spellings, so a change here changes every record.
"""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal

SERIAL = "serial"
"""The format of a date that is a number of days, as a spreadsheet's is."""
MAX_DIGITS = 100
"""On either side of the point. Without a bound, `1e999999999` would be spelled out."""

_FLOAT_DIGITS = 15
"""A float holds this many significant digits exactly. Any more are the noise of its arithmetic."""
_NOISY_DECIMALS = 9
"""A number with fewer decimals is never taken for noisy."""
_MEANT_DIGITS = 12
"""The noise is rounded away only if at most this many significant digits are then left."""

_NUMERAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]{1,3})?", re.IGNORECASE)
_GAPS = re.compile(r"[\s_.\-]+")


def spell_number(number: Decimal) -> str:
    """A decimal string with no exponent, plus sign or needless zero."""
    if not number.is_finite():
        raise ValueError("is not a finite number")
    if not number:
        return "0"
    if abs(number.adjusted()) >= MAX_DIGITS:
        raise ValueError("has too many digits")
    digits = f"{number:f}"
    if len(digits) > 2 * MAX_DIGITS:
        raise ValueError("has too many digits")
    whole, _, fraction = digits.partition(".")
    fraction = fraction.rstrip("0")
    if len(fraction) >= _NOISY_DECIMALS and len((whole + fraction).lstrip("-0")) > _FLOAT_DIGITS:
        # 10.65 / 100 is 0.10650000000000001 to a program and 0.1065 to a spreadsheet.
        rounded = Decimal(f"{float(number):.{_FLOAT_DIGITS}g}")
        if len(rounded.normalize().as_tuple().digits) <= _MEANT_DIGITS:
            return spell_number(rounded)
    return f"{whole}.{fraction}" if fraction else whole


def is_numeral(text: str) -> bool:
    """Whether this is a number as programs write them."""
    return _NUMERAL.fullmatch(text) is not None


def spell_moment(moment: datetime) -> str:
    """ISO 8601, in UTC if the zone is known. Midnight is the day alone, as spreadsheets have it."""
    if moment.tzinfo is not None and moment.time() != time.min:  # Local midnight names that day.
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.date().isoformat() if moment.time() == time.min else moment.isoformat()


def fold_name(name: str) -> str:
    """What two spellings of a column's name share. `purpose_` stays apart from `purpose`."""
    return _GAPS.sub("_", unicodedata.normalize("NFKC", name).strip().casefold())


def plain_label(label: str) -> str:
    """The spelling of an outcome that the schema does not list."""
    label = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    with suppress(ValueError):
        return spell_number(Decimal(label)) if is_numeral(label) else label
    return label


def fold_label(label: str) -> str:
    """What two spellings of an outcome share."""
    label = plain_label(label).replace(" ", "").replace("_", "")
    label = label.removesuffix(".") or label
    return {"true": "1", "false": "0"}.get(label, label)


def lookalike(label: str, known: Sequence[str]) -> str | None:
    """The known label that has the same letters and digits. A number's marks are its meaning."""

    def bare(text: str) -> str:
        return "".join(filter(str.isalnum, plain_label(text)))

    has_words = sum(map(str.isalpha, label)) > 2
    return next((each for each in known if has_words and bare(each) == bare(label)), None)
