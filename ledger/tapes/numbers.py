"""Numbers as people write them: grouped, signed in several ways, with a unit beside them.

`5000.0`, `$5,000`, `5.000,00 €` and `5E3` are all stored as `5000`. `(9)` and `9-` are `-9`,
`13.5%` is `0.135`, and `36 months` is `36`. A duration is a number of days. Every digit is kept,
except the residue of binary arithmetic. A column has one unit, so `3 years` among months is
invalid. Whether `1.234` has a decimal point is settled by the reader's options, then by the rest of
its column, then by the other columns, and last by the form of the file.
"""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from scoretrail.ledger.formats.values import spell_number
from scoretrail.ledger.tapes.cells import Cell, Unreadable, trim


class Number(NamedTuple):
    readings: dict[str, str]
    """The canonical value under each decimal mark that fits."""
    unit: str | None = None


PERIODS = {
    "day": "day days tage jours días dias",
    "week": "week weeks wk wks",
    "month": "month months mo mos mth mths monat monate mois mes meses",
    "year": "year years yr yrs jahr jahre ans año años anos",
}
_CURRENCIES = {"eur": "€", "gbp": "£", "inr": "₹ rs", "krw": "₩", "rub": "₽", "try": "₺"}
_CURRENCIES |= {"usd": "us$", "brl": "r$", "twd": "nt$", "pln": "zł", "czk": "kč", "cny": "rmb 元"}
_CODES = "$ ¥ ₦ ₱ kr aud cad chf dkk hkd huf idr jpy kes mxn ngn nok nzd php sek sgd thb vnd zar"
# Only known words are units: the letters of `5k` or `12B` change what the digits mean.
_UNITS = {word: unit for unit, words in (PERIODS | _CURRENCIES).items() for word in words.split()}
_UNITS |= {code: code for code in (*_CODES.split(), *_CURRENCIES, "%")} | {"usd": "$", "us$": "$"}
_POINT_CURRENCIES = ("$", "gbp")

PLAIN = re.compile(
    r"-?[1-9][0-9]{0,6}(?:\.(?![0-9]{3}$)[0-9]{1,8}|[0-9]{0,8}(?:\.00?)?)"
    r"|(?:0|-0(?=\.0*[1-9]))(?:\.[0-9]{1,8})?"
)
"""A number that reads in only one way, and is canonical but for zeros at its end. Most are."""
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,19})\.[0-9]{1,30}(?:e-?[0-9]{1,2})?")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")

_SHAPE = re.compile(
    r"(?P<sign>[-+(]?) ?(?P<before>[^-+()0-9., ]{0,3})(?:(?<=rs)\.)? ?(?P<inner>[-+(]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.]?)(?P<exponent>e[-+]?[0-9]{1,3})?"
    r" ?(?P<after>[^-+()0-9., ]{0,7})\.? ?(?P<end>[-)]?)"
)
# Groups are of three digits, or of two as in India.
_DIGITS = {
    mark: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}([{group}' ])(?:[0-9]{{3}}\2)*[0-9]{{3}}"
        rf"|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}(?![,]))(?:[{mark}]([0-9]*))?"
    )
    for mark, group in (".,", ",.")
}
_ACCOUNTING_ZERO = re.compile(r"^(?=.*[$€£¥])([$€£¥]?) *- *([$€£¥]?)$")
_SECONDS = r"(\d\d?(?:\.\d{1,9})?)"
_DURATIONS = (
    re.compile(rf"(-?\d{{1,6}}) days?,? \+?(\d\d?):(\d\d):{_SECONDS}", re.ASCII),
    re.compile(rf"P(-?\d{{1,6}})DT(?:(\d\d?)H)?(?:(\d\d?)M)?(?:{_SECONDS}S)?", re.ASCII),
)
"""Days, hours, minutes and seconds, as Python, pandas, PostgreSQL and ISO 8601 write them."""
_SIGNS = str.maketrans("\u2212\u2013\u2019", "--'")


def is_unit(text: str) -> bool:
    return trim(text).strip("()[]").lower().removeprefix("in ") in _UNITS


def spellings_of(unit: str) -> list[str]:
    return [word for word, meant in _UNITS.items() if meant == unit]


def plain_number(text: str) -> str | None:
    """The value of a number that is written as programs do, unless its point may mark thousands."""
    if PLAIN.fullmatch(text):
        return text.rstrip("0").rstrip(".") if "." in text else text
    if _DECIMAL.fullmatch(text) and not _THOUSANDS.fullmatch(text):
        with suppress(ValueError):
            return spell_number(Decimal(text))
    return None


def parse_number(cell: Cell) -> Number | None:
    """Every way to read the cell as a number, or None if it is none."""
    if isinstance(cell, Unreadable):
        return None
    try:
        if isinstance(cell, str):
            return _parse_common(cell) or _parse(cell)
        return Number(dict.fromkeys(".,", spell_number(Decimal(str(cell)))))
    except ValueError:
        return None


def _parse_common(text: str) -> Number | None:
    """What `_parse` gives, in a tenth of the time."""
    if value := plain_number(text):
        return Number({".": value} if "." in text else {".": value, ",": value})
    if _THOUSANDS.fullmatch(text):
        return Number({".": text.rstrip("0").rstrip("."), ",": text.replace(".", "")})
    return None


def _parse(text: str) -> Number | None:
    text = trim(text)
    if len(text) > 250:
        return None
    for form in _DURATIONS:
        if duration := form.fullmatch(text):
            days, hours, minutes, seconds = map(Decimal, duration.groups("0"))
            days += round(((hours * 60 + minutes) * 60 + seconds) / 86_400, 8)
            return Number(dict.fromkeys(".,", spell_number(days)), "day")
    if not text.isascii() and "No" in map(unicodedata.category, text):
        return None  # Folding would turn the superscript of 10² into a digit.
    text = _ACCOUNTING_ZERO.sub(r"\g<1>0\2", text)
    shape = _SHAPE.fullmatch(unicodedata.normalize("NFKC", text).translate(_SIGNS).lower())
    if shape is None:
        return None
    sign = shape["sign"] + shape["inner"] + shape["end"]
    word = shape["before"] + shape["after"]
    unit = _UNITS.get(word)
    if sign not in ("", "+", "-", "()") or (word and not unit):
        return None
    if shape["before"] and unit in PERIODS:
        return None
    exponent = int((shape["exponent"] or "e0")[1:])
    if unit == "%":
        exponent -= 2
    readings = {}
    for mark, pattern in _DIGITS.items():
        if digits := pattern.fullmatch(shape["digits"]):
            whole = re.sub("[^0-9]", "", digits[1])
            minus = "-" if sign in ("-", "()") else ""
            readings[mark] = spell_number(Decimal(f"{minus}0{whole}.{digits[3] or 0}e{exponent}"))
    if len(set(readings.values())) == 2:
        # Exponents are not written with thousands, nor dollars with a decimal comma.
        if shape["exponent"] or (unit == "%" and "." in shape["digits"]):
            readings.pop("," if "." in shape["digits"] else ".")
        elif shape["before"] and unit in _POINT_CURRENCIES and "," in shape["digits"]:
            readings.pop(",")
    return Number(readings, unit) if readings else None
