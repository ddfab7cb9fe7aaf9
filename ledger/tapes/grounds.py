"""Proposes the protected ground that a column tells, from its name and its values."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import get_args

from scoretrail.ledger.formats.column import Type
from scoretrail.ledger.formats.facts import Fact, Ground
from scoretrail.ledger.formats.values import is_numeral
from scoretrail.ledger.tapes import vocabulary
from scoretrail.ledger.tapes.vocabulary import pattern, says, words

_GROUNDS: tuple[Ground, ...] = get_args(Ground)
_TOLD_BY_GROUPS: tuple[Ground, ...] = ("sex", "race", "religion", "marital status", "age")
_MOST_GROUPS = 50
_OTHER_SEXES = {"x", "u", "n", "unknown", ""}
_MOST_IN_A_FLAG = 3
_MOST_CODES = 20
"""With so few different numbers, a column may hold codes for bands of age."""
_ADULT_YEARS = (16, 110)
_ADULT = (_ADULT_YEARS, (190, 1320), (1900, 2100), (5800, 40_000))
"""An adult's age in years, in months, as a year of birth, and in days."""


def proposed_ground(name: str, kind: Type, values: Mapping[str, int]) -> Fact[Ground] | None:
    """`values` counts a sample of the column's values."""
    if ground := _named_ground(name, kind, values):
        return Fact(value=ground, source="name")
    if kind == "text" and (ground := ground_in_values(values)):
        return Fact(value=ground, source="values")
    return None


def ground_in_values(counts: Mapping[str, int]) -> Ground | None:
    """The ground that a column of words tells, whatever its name."""
    if len(counts) > _MOST_GROUPS:
        return None
    spaced = Counter[str]()
    for value, count in counts.items():
        spaced[words(value)] += count
    for ground in _TOLD_BY_GROUPS:
        groups = _groups_of(ground, spaced)
        if len(groups) > 1 and 3 * sum(spaced[each] for each in groups) >= 2 * spaced.total():
            return ground
    # A single such value is enough, since its points would discount that income.
    rows = sum(spaced[each] for each in _groups_of("source of income", spaced))
    return "source of income" if rows and 100 * rows >= spaced.total() else None


def _groups_of(ground: Ground, values: Mapping[str, int]) -> set[str]:
    for pair in vocabulary.entries(f"initials.{ground}"):
        if values.keys() - _OTHER_SEXES == set(pair.split()):
            return set(pair.split())
    return {
        value
        for value in values
        if says(value, f"ground.{ground}")
        or says(value, f"group.{ground}")
        or _says_alone(value, ground)
    }


def _named_ground(name: str, kind: Type, values: Mapping[str, int]) -> Ground | None:
    name = " ".join(map(_respelled, words(name).split()))
    if _is_persons_age(name, kind, values):
        return "age"
    for ground in _GROUNDS:
        if says(name, f"ground.{ground}") or (kind != "date" and _says_alone(name, ground)):
            return None if ground == "fine geography" and says(name, "no-place") else ground
    is_flag = 0 < len(values) <= _MOST_IN_A_FLAG and not holds_phone_numbers(values)
    return "telephone listing" if is_flag and says(name, "phone") else None


def holds_phone_numbers(values: Mapping[str, int]) -> bool:
    return any(sum(map(str.isdecimal, value)) > 6 for value in values)


def _says_alone(name: str, ground: Ground) -> bool:
    rest, found = pattern(f"alone.{ground}").subn("", words(name))
    return bool(found) and _is_neutral(rest)


def _is_neutral(spaced: str) -> bool:
    return not pattern("neutral").sub("", spaced).strip()


def _is_persons_age(name: str, kind: Type, values: Mapping[str, int]) -> bool:
    """An age may be anything's, so the values have the last word."""
    found = pattern("age").search(name)
    if found is None:
        return False
    is_persons = says(name, "persons-age")
    if says(name, "thing") and not is_persons:
        return False
    if is_persons or _is_neutral(name[: found.start()]):
        return kind != "number" or _could_be_ages(values)
    # The name leaves open whose age it is, as `driver_age` and `inquiry_age` both do.
    firsts = Counter[float]()
    for value, count in values.items():
        if first := re.search(r"\d+", value):
            firsts[float(first[0])] += count
    return _share_within(firsts, *_ADULT_YEARS) > 0.95


def _could_be_ages(values: Mapping[str, int]) -> bool:
    numbers = Counter[float]()
    for value, count in values.items():
        if is_numeral(value) and float(value):  # A zero often stands for an unknown age.
            numbers[abs(float(value))] += count
    if len(numbers) <= _MOST_CODES or not all(number.is_integer() for number in numbers):
        return True  # Codes and rescaled ages can be any numbers.
    return any(_share_within(numbers, low, high) > 0.8 for low, high in _ADULT)


def _share_within(numbers: Counter[float], low: float, high: float) -> float:
    return sum(n for number, n in numbers.items() if low <= number <= high) / (numbers.total() or 1)


def _respelled(word: str) -> str:
    """The protected word that this one misses by a letter, or by two that are swapped."""
    slips = _with_a_slip(word) if len(word) >= 5 else set()
    near = (known for known, own in _spellings().items() if known[0] == word[0] and own & slips)
    return next(near, word)


@cache
def _spellings() -> dict[str, set[str]]:
    return {word: _with_a_slip(word) for word in vocabulary.entries("spellings")}


def _with_a_slip(word: str) -> set[str]:
    return {word, *(word[:n] + word[n + 1 :] for n in range(1, len(word)))}
