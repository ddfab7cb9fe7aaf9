"""Categories that have an order: bands such as `< 1 year` to `10+ years`, and grades."""

import re
from collections.abc import Sequence

from scoretrail.ledger.formats.facts import NO_FACTS, Facts
from scoretrail.ledger.formats.population import folded_value
from scoretrail.pipeline.features.column import InputColumn

_NUMBER = re.compile(r"(?<![a-z\d.])(-?\d+(?:,\d{3})*(?:\.\d+)?) ?(k\b|[a-z]*)")
_BELOW = re.compile(r"^\D*(<|≤|less|under|below|up ?to|fewer|\bl[te]\b)|or (less|under|fewer)")
_ABOVE = re.compile(r">|≥|\+|more|over|above|plus|greater|\bg[te]\b")
_RUN_TOGETHER = re.compile(r"(upto|than|under|over|below|above|\b[lg][te])(?=\d)")
_RANGE = re.compile(r"\d\D{0,9}(-|\N{EN DASH}|to|<)\D{0,12}\d")
_END = r"([-+]?(?:inf|\d*\.?\d+(?:e[-+]?\d+)?))"
_INTERVAL = re.compile(rf"[(\[\]] ?{_END} ?[,;] ?{_END} ?[)\]\[]")
_ON_PROBATION = re.compile(r"trial ?period|probation")
"""Among lengths of employment, the shortest."""
_GRADE = re.compile(r"([a-z])\1{0,2}(\d{0,2})([+-]?)")
_MONTHS = {"day": 1 / 30, "week": 7 / 30, r"mo(nth|s?\b)": 1, "mth": 1, "year": 12, "yr": 12}
_WORDS = (
    (
        "very low",
        "low",
        "below average",
        "medium",
        "moderate",
        "average",
        "above average",
        "high",
        "very high",
    ),
    ("very poor", "bad", "poor", "fair", "average", "good", "very good", "excellent"),
    ("none", "little", "small", "medium", "moderate", "large", "quite rich", "rich"),
)


def as_bands(name: str, levels: Sequence[str], facts: Facts = NO_FACTS) -> InputColumn | None:
    """The column with its levels in order, if they have one. Any others are special codes."""
    if facts.order.value:
        spelled = {folded_value(level): level for level in levels}
        ordered = dict.fromkeys(map(folded_value, facts.order.value))
        return _bands(name, [spelled.get(level, level) for level in ordered], levels)
    if facts.order.source or facts.scale.value == "category":
        return None
    texts = {level: " ".join(level.casefold().replace("_", " ").split()) for level in levels}
    for places in (
        _by_interval(texts),
        _by_number(texts),
        _by_grade(texts) if facts.scale.value == "grade" else {},
        *(_by_word(w, texts) for w in _WORDS),
    ):
        if len(set(places.values())) == len(places) >= max(3, 0.6 * len(levels)):
            return _bands(name, sorted(places, key=places.__getitem__), levels)
    return None


def _bands(name: str, ordered: Sequence[str], levels: Sequence[str]) -> InputColumn:
    listed = (*ordered, *(level for level in levels if level not in ordered))
    return InputColumn(name, "band", listed, tuple(map(float, range(len(ordered), len(listed)))))


def _by_interval(texts: dict[str, str]) -> dict[str, tuple[float, ...]]:
    """As mathematics, pandas and R write them: (0.1, 0.2] or [-inf, 1e+03)."""
    found = {level: _INTERVAL.fullmatch(text) for level, text in texts.items()}
    return {level: (float(ends[1]), float(ends[2])) for level, ends in found.items() if ends}


def _by_number(texts: dict[str, str]) -> dict[str, tuple[float, ...]]:
    places, is_measure = {}, False
    for level, text in texts.items():
        text = _RUN_TOGETHER.sub(r"\1 ", text)
        if _ON_PROBATION.search(text):
            places[level] = (0.0, -2.0)
        elif found := _NUMBER.search(text):
            unit = next(
                (n for word, n in _MONTHS.items() if re.search(rf"(\b|\d){word}", text)), None
            )
            thousands = 1000 if re.search(r"\d ?k\b", text) else 1
            side = -1 if _BELOW.search(text) else int(bool(_ABOVE.search(text)))
            places[level] = (float(found[1].replace(",", "")) * (unit or thousands), float(side))
            is_measure |= bool(side or unit or _RANGE.search(text))
    return dict(places) if is_measure else {}


def _by_grade(texts: dict[str, str]) -> dict[str, tuple[float, ...]]:
    """AAA comes before AA, A+ before A, and A1 before A2."""
    return {
        level: (
            ord(found[1]),
            -text.count(found[1]),
            int(found[2] or 0),
            ("+", "", "-").index(found[3]),
        )
        for level, text in texts.items()
        if (found := _GRADE.fullmatch(text))
    }


def _by_word(words: Sequence[str], texts: dict[str, str]) -> dict[str, tuple[float, ...]]:
    return {level: (words.index(text),) for level, text in texts.items() if text in words}
