"""What each column costs an applicant against the typical one, asked of the model itself.

A walk turns the typical applicant into this one a column at a time. One walk goes in the model's
order and one in reverse, and a column's shortfall is the mean of the two changes in log-odds that
it makes. So the shortfalls add up to the whole difference, equal the Shapley values when columns
interact in pairs at most, and for a scorecard are its differences in points.

A joint gap would fall to the first and the last of its columns alone. So the walks leave it out,
and what it then changes is divided equally among its columns.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scoretrail.ledger.formats.deciding.model import Point, Scorer
from scoretrail.ledger.formats.model_file import (
    FIRST_LEVEL,
    MISSING,
    OTHER,
    ColumnSpec,
    FeatureSpec,
    ModelSpec,
)

TypicalApplicant = Mapping[str, str | None]
"""A policy's `profile`. A date is the days before origination, None is a blank, and "" is rare."""

_MAX_READINGS = 2_000_000
"""In the points that are scored at once, which bounds the memory."""


class Pair(NamedTuple):
    applicant: Point
    typical: Point


def read_typical(
    columns: Iterable[ColumnSpec], origin: str | None, typical: TypicalApplicant, day: float
) -> Point:
    """For an applicant of this origination day, so that the passing of time is no reason."""
    return tuple(
        day if column.name == origin else _reading(column, typical[column.name], day)
        for column in columns
    )


def _reading(column: ColumnSpec, value: str | None, day: float) -> float:
    if value is None:
        return MISSING if column.kind == "category" else math.nan
    if column.kind == "number":
        return float(value)
    if column.kind == "date":
        return day - float(value)
    code = FIRST_LEVEL + column.levels.index(value) if value in column.levels else OTHER
    return code - FIRST_LEVEL if column.kind == "band" else code


def measure_shortfalls(
    model: ModelSpec, scorer: Scorer, pairs: Sequence[Pair]
) -> list[dict[str, float]]:
    """For each applicant, each column's shortfall in log-odds of default."""
    names = [column.name for column in model.columns]
    joint_gaps = [feature for feature in model.features if feature.is_joint_gap]
    size = max(1, _MAX_READINGS // (2 * len(names) ** 2))
    found = []
    for start in range(0, len(pairs), size):
        part = pairs[start : start + size]
        walked = _walk(scorer, part, without=[gap.name for gap in joint_gaps])
        shortfalls = [dict(zip(names, each, strict=True)) for each in walked]
        if joint_gaps:
            _add_joint_gaps(shortfalls, scorer, part, joint_gaps)
        found += shortfalls
    return found


def _walk(scorer: Scorer, pairs: Sequence[Pair], without: Collection[str]) -> Iterator[list[float]]:
    """The points of all the walks are scored in one call, and then read back in the same order."""
    orders = [_both_orders(pair) for pair in pairs]
    points = [
        point
        for pair, both in zip(pairs, orders, strict=True)
        for order in both
        for point in _steps(pair, order)
    ]
    log_odds = iter(_log_odds(scorer, points, without))
    for pair, both in zip(pairs, orders, strict=True):
        shortfalls = [0.0] * len(pair.applicant)
        for order in both:
            before = next(log_odds)
            for place in order:
                after = next(log_odds)
                shortfalls[place] += (after - before) / 2
                before = after
        yield shortfalls


def _both_orders(pair: Pair) -> tuple[list[int], list[int]]:
    """The places of the columns in which the two differ, forward and in reverse."""
    places = [
        place
        for place, (own, typical) in enumerate(zip(*pair, strict=True))
        if own != typical and not (math.isnan(own) and math.isnan(typical))
    ]
    return places, places[::-1]


def _steps(pair: Pair, order: Sequence[int]) -> Iterator[Point]:
    """The typical applicant, and then the point after each column has taken this one's value."""
    applicant, point = pair.applicant, list(pair.typical)
    yield pair.typical
    for place in order:
        point[place] = applicant[place]
        yield tuple(point)


def _add_joint_gaps(
    shortfalls: Sequence[dict[str, float]],
    scorer: Scorer,
    pairs: Sequence[Pair],
    joint_gaps: Sequence[FeatureSpec],
) -> None:
    """They come to apply one after another, in the model's order."""
    left_out = [gap.name for gap in joint_gaps]
    before = _differences(scorer, pairs, left_out)
    for gap in joint_gaps:
        left_out.remove(gap.name)
        after = _differences(scorer, pairs, left_out)
        for own, earlier, later in zip(shortfalls, before, after, strict=True):
            for name in gap.of:
                own[name] += (later - earlier) / len(gap.of)
        before = after


def _differences(scorer: Scorer, pairs: Sequence[Pair], without: Collection[str]) -> list[float]:
    """Each applicant's log-odds less those of the typical one."""
    applicants = _log_odds(scorer, [pair.applicant for pair in pairs], without)
    typicals = _log_odds(scorer, [pair.typical for pair in pairs], without)
    return [own - typical for own, typical in zip(applicants, typicals, strict=True)]


def _log_odds(scorer: Scorer, points: Sequence[Point], without: Collection[str]) -> list[float]:
    """Equal points are scored once. A fifth are repeats, such as the two ends of each walk."""
    distinct: dict[Point, int] = {}
    places = [distinct.setdefault(point, len(distinct)) for point in points]
    scored = [math.log(pd / (1 - pd)) for pd in scorer.pds(list(distinct), without)]
    return [scored[place] for place in places]
