"""Proposes a column's facts, from its name and a sample of its values.

This is the only place where a name is read for its meaning. A name says what a column may be, and
counts only where the values allow that.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from scoretrail.ledger.formats.column import Type
from scoretrail.ledger.formats.facts import (
    USUAL_DEFAULT,
    Direction,
    Fact,
    Facts,
    Meaning,
    Scale,
    Timing,
)
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.values import is_numeral
from scoretrail.ledger.tapes.date_formats import by_format
from scoretrail.ledger.tapes.dates import parse_date
from scoretrail.ledger.tapes.grounds import holds_phone_numbers, proposed_ground
from scoretrail.ledger.tapes.survey import MAX_DISTINCT, TURNS_OF_YEARS, ColumnSurvey
from scoretrail.ledger.tapes.vocabulary import pattern, says, words

_ENOUGH = 50
"""Fewer values than this may all differ by chance."""
_LARGEST_COUNT = 100
_EARLIEST_EVENT = "1971"
"""Programs write the first day of 1970, or an earlier one, where they have no date."""


def proposed_facts(name: str, kind: Type, survey: ColumnSurvey) -> Facts:
    values = survey.values
    meaning = _label(name, kind, survey) or _meaning(name, kind, survey)
    ground = proposed_ground(name, kind, values)
    if ground and ground.value == "title" and meaning:  # A loan's title, and no person's.
        ground = None
    if ground and ground.value == "age" and (kind == "date" or says(name, "birth")):
        meaning = _by_name("birth")
    found = {
        "ground": ground,
        "meaning": meaning,
        "direction": _by_name(_direction(name)) if kind == "number" and not ground else None,
        "scale": _by_name(_scale(name, kind, values)),
        "order": _by_values(survey.order) if kind == "text" else None,
        "no_date": _by_values(_placeholders(survey)) if kind == "date" and not ground else None,
        "set_by_lender": _by_name(says(name, "set-by-lender")),
        "timing": _by_name(_timing(name)),
    }
    return Facts.model_validate({name: fact for name, fact in found.items() if fact})


def proposed_families(names: Iterable[str]) -> dict[str, Fact[str]]:
    """For the columns that share a first word which may name a system, as in `SV_fees`."""
    families = {}
    for name in names:
        first, *rest = words(name).split() or [""]
        if rest and not rest[0].isdecimal() and not says(first, "no-family"):
            families[name] = first
    sizes = Counter(families.values())
    return {
        name: Fact(value=family, source="name")
        for name, family in families.items()
        if sizes[family] > 1
    }


def _by_name(value: object) -> Fact[Any] | None:
    return Fact(value=value, source="name") if value else None


def _by_values(value: object) -> Fact[Any] | None:
    return Fact(value=value, source="values") if value else None


def _label(name: str, kind: Type, survey: ColumnSurvey) -> Fact[Meaning] | None:
    """For a column that labels its rows more than it describes them."""
    values = survey.values
    if says(name, "identifier") or (says(name, "number") and not _are_counts(values)):
        return _by_name("identifier")
    if says(name, "phone") and holds_phone_numbers(values) and kind != "date":
        return _by_name("identifier")
    if len(values) < _ENOUGH and len(survey.sample) < MAX_DISTINCT:
        return None
    variety, is_label = len(values) / max(1, values.total()), says(name, "label")
    if kind == "text" and (variety > 0.7 or (variety > 0.3 and is_label)):
        is_prose = 2 * sum(" " in value for value in values) > len(values)
        return _by_values("free-text" if is_prose else "identifier")
    if kind == "number" and variety > 0.99 and all(map(str.isdecimal, values)):
        counts_rows = all(int(value) - n in (0, 1) for n, value in enumerate(values))
        lengths = set(map(len, values))
        is_serial = len(lengths) == 1 and min(lengths) > 8
        if counts_rows or is_serial or is_label:
            return _by_values("identifier")
    return None


def _are_counts(values: Counter[str]) -> bool:
    """Small whole numbers that many rows share, as in a borrower's first, second or third loan."""
    is_small = all(value.isdecimal() and int(value) <= _LARGEST_COUNT for value in values)
    return bool(values) and is_small and values.total() >= 5 * len(values)


def _meaning(name: str, kind: Type, survey: ColumnSurvey) -> Fact[Meaning] | None:
    if kind == "date":
        return _event(name, survey)
    if kind == "number" and _is_weight(name, survey.values):
        return _by_name("weight")
    if kind == "number" and not says(name, "history"):
        for meaning, usual in USUAL_DEFAULT.items():
            if says(name, str(meaning)):
                most = max(map(float, filter(is_numeral, survey.values)), default=0)
                if most >= usual or _timing(name) == "after-decision":
                    return _by_name(meaning)
    return _by_name("calendar") if says(name, "calendar") else None


def _event(name: str, survey: ColumnSurvey) -> Fact[Meaning] | None:
    """What happened on the dates of this column."""
    if says(name, "history") or says(name, "not-this-loan"):
        return None
    if says(name, "default-date"):
        # A date that nearly every loan has cannot be that of a default.
        return _by_values("end-date") if _is_dated_for_all(survey) else _by_name("default-date")
    if says(name, "origination") and not says(name, "label"):
        return _by_name("origination")
    meanings: tuple[Meaning, ...] = ("end-date", "last-payment")
    return _by_name(next((meaning for meaning in meanings if says(name, meaning)), None))


def _is_dated_for_all(survey: ColumnSurvey) -> bool:
    """Both in the sample, which knows the words for no value, and in the whole column."""
    idle = _placeholders(survey)
    sampled = sum(count for value, count in survey.values.items() if _day(value) not in idle)
    dated = survey.dates + survey.numbers - sum(survey.turns_of_years[day] for day in idle)
    is_filled = sampled > 0.9 * survey.sample.total() and dated > 0.9 * survey.cells
    return is_filled and dated >= _ENOUGH


def _placeholders(survey: ColumnSurvey) -> tuple[str, ...]:
    """The turns of years that are so far off that no loan's event can have happened on them."""
    days = survey.turns_of_years | Counter({_day(v): n for v, n in survey.values.items()})
    enough = min(5, survey.cells / 10)  # It must be nobody's own date.
    common = (day for day in days if days[day] >= enough and day.endswith(TURNS_OF_YEARS))
    latest = str(now().year + 20)
    return tuple(sorted(day for day in common if not _EARLIEST_EVENT < day < latest))


def _day(value: str) -> str:
    day = next(iter(parse_date(value).values()), None) or by_format(value, "%Y%m%d")
    return (day or "")[:10]


def _is_weight(name: str, values: Counter[str]) -> bool:
    """A plain `weight` may be a lorry's. In a sample, some rows stand only for themselves."""
    if says(name, "sampling-weight"):
        return True
    if not (says(name, "weight") and values):
        return False
    least = min((float(value) for value in values if is_numeral(value)), default=1)
    return 0 < least <= 1


def _direction(name: str) -> Direction | None:
    spaced = words(name)
    burden, means = pattern("burden").search(spaced), pattern("means").search(spaced)
    if burden and means and says(name, "ratio"):
        return "rising" if burden.start() < means.start() else "falling"
    is_risky = says(name, "risky")
    if says(name, "time-since"):
        return "falling" if is_risky else None
    if says(name, "reversed"):
        return None
    if is_risky:
        return "rising"
    return "falling" if says(name, "safe") else None


def _scale(name: str, kind: Type, values: Mapping[str, int]) -> Scale | None:
    if kind == "text":
        return "grade" if says(name, "grade") else None
    is_whole = kind == "number" and all(value.lstrip("-").isdecimal() for value in values)
    return "category" if is_whole and says(name, "category") and not _direction(name) else None


def _timing(name: str) -> Timing | None:
    if says(name, "since-origination"):
        return None if says(name, "calendar") else "after-decision"
    if says(name, "history"):
        return None
    if says(name, "servicing") and not says(name, "not-this-loan"):
        return "after-decision"
    return "may-change" if says(name, "may-change") else None
