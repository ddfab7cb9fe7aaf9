"""The reference scorer of a model file. It needs only the standard library, and may be copied.

    model = json.loads(Path("model.json").read_bytes())
    probability_of_default(model, {"income": "42000", "housing": "rent"})

It follows "Models" in docs/formats.md, one applicant at a time. NaN stands for a missing number.
"""

import math
import re
import struct
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import reduce
from operator import add
from typing import Any

Json = Mapping[str, Any]
MISSING, OTHER, FIRST_LEVEL = 0, 1, 2
LARGEST, SMALLEST, MIN_PD = 1e30, 1e-35, 1e-6
"""LARGEST leaves room for arithmetic in single precision, and MIN_PD keeps log-odds finite."""
OLDEST = 125


def probability_of_default(model: Json, values: Mapping[str, str | None]) -> float:
    """`values` are spelled as in a record. One that is absent, empty or None is missing."""
    return score(model, read(model, values))


def read(model: Json, values: Mapping[str, str | None]) -> dict[str, float]:
    """Each column's reading, in the model's order."""
    return {each["name"]: _read(each, values.get(each["name"])) for each in model["columns"]}


def score(model: Json, readings: Mapping[str, float]) -> float:
    """The PD for these readings."""
    columns = {column["name"]: column for column in model["columns"]}
    features = {f["name"]: _guarded(f, columns, readings) for f in model["features"]}
    margins = [
        _margin(member["scorer"], [features[name] for name in member["features"]])
        for member in model["members"]
    ]
    stack = model["stack"]
    if stack["meta"]:
        margins = [_margin(stack["meta"], [_single(margin) for margin in margins])]
    weighted = (weight * margin for weight, margin in zip(stack["weights"], margins, strict=True))
    total = _sum([stack["intercept"], *weighted])
    return min(max(1 / (1 + math.exp(min(-total, 700))), MIN_PD), 1 - MIN_PD)


def _read(column: Json, value: str | None) -> float:
    if column["kind"] == "category":
        return _code(" ".join(value.casefold().split()), column["levels"]) if value else MISSING
    if not value:
        return math.nan
    if column["kind"] == "band":
        place = _code(" ".join(value.casefold().split()), column["levels"]) - FIRST_LEVEL
        if place < 0 and is_older_band(value, column.get("older_from")):
            return len(column["levels"]) - len(column["special"]) - 1
        return place
    if column["kind"] == "date":
        return (date.fromisoformat(value[:10]) - date(1970, 1, 1)).days
    return float(value) if math.isfinite(float(value)) else math.nan


def is_older_band(text: str, older_from: int | None) -> bool:
    """Whether the first number in the text is an age of at least `older_from`."""
    first = re.search("[0-9]+", text)
    if older_from is None or first is None:
        return False
    return first[0] in map(str, range(older_from, OLDEST + 1))


def _code(value: object, listed: Sequence[object]) -> int:
    return FIRST_LEVEL + listed.index(value) if value in listed else OTHER


def _guarded(feature: Json, columns: Mapping[str, Json], readings: Mapping[str, float]) -> float:
    sources = (columns[name] for name in (*feature["of"], *feature["against"]))
    if feature.get("worst") is not None and any(_is_unusual(each, readings) for each in sources):
        return _single(feature["worst"])
    return _single(_bounded(_feature(feature, columns, readings), feature))


def _is_unusual(column: Json, readings: Mapping[str, float]) -> bool:
    value, usual = readings[column["name"]], column.get("usual", ["missing", "other"])
    if column["kind"] == "category":
        return value < FIRST_LEVEL and ["missing", "other"][int(value)] not in usual
    if math.isnan(value):
        return "missing" not in usual
    if column.get("origin") is not None:
        value = readings[column["origin"]] - value
    return not (math.isnan(value) or value in column["special"] or _bounded(value, column) == value)


def _bounded(value: float, bounds: Json) -> float:
    if bounds.get("low") is not None and value < bounds["low"]:
        value = bounds["low"]
    if bounds.get("high") is not None and value > bounds["high"]:
        value = bounds["high"]
    return value


def _feature(feature: Json, columns: Mapping[str, Json], readings: Mapping[str, float]) -> float:
    kind, name = feature["kind"], feature["of"][0]
    first = readings[name]
    if kind == "category":
        return first
    if kind == "missing":
        return float(math.isnan(first))
    if kind == "code":
        return _gap_code(columns[name], first)
    if kind == "joint":
        lacking = zip(feature["of"], feature["gaps"], strict=True)
        return (
            math.nan
            if all(_gap_code(columns[n], readings[n]) in gaps for n, gaps in lacking)
            else 0.0
        )
    of, against = (
        [math.nan if readings[n] in columns[n]["special"] else readings[n] for n in names]
        for names in (feature["of"], feature["against"])
    )
    if kind == "value":
        return of[0]
    if kind == "days":
        return against[0] - of[0]
    if kind == "ratio":
        return _mean(of) / _mean(against) if _mean(against) > 0 else math.nan
    if kind == "quotient":
        top, bottom = (
            _bounded(_mean(of), {"low": 0}),
            _bounded(_mean(against), {"low": 1 / LARGEST}),
        )
        return top / bottom
    return _summary(kind, of)


def _gap_code(column: Json, reading: float) -> int:
    if column["kind"] == "category":
        return int(reading)
    return MISSING if math.isnan(reading) else _code(reading, column["special"])


def _summary(kind: str, series: Sequence[float]) -> float:
    known = {month: value for month, value in enumerate(series) if not math.isnan(value)}
    level, middle = _mean(known.values()), _mean(known)
    if kind == "level":
        return level
    if kind == "peak":
        return max(known.values(), default=math.nan)
    if kind == "spread":
        return math.sqrt(_mean((value - level) * (value - level) for value in known.values()))
    rise = _mean((month - middle) * (value - level) for month, value in known.items())
    return rise / _mean((m - middle) * (m - middle) for m in known) if len(known) > 1 else math.nan


def _margin(scorer: Json, values: Sequence[float]) -> float:
    """Log-odds of default."""
    return MARGINS[scorer["kind"]](scorer, values)


def _additive_margin(scorer: Json, values: Sequence[float]) -> float:
    return _sum([scorer["intercept"], *map(_effect, scorer["terms"], values)])


def _trees_margin(scorer: Json, values: Sequence[float]) -> float:
    inputs = list(map(_tree_input, scorer["inputs"], values))
    total = _sum(_leaf(tree, inputs) for tree in scorer["trees"])
    share = 0.001 + 0.998 * total
    return math.log(share / (1 - share)) if scorer["votes"] else total


MARGINS = {"additive": _additive_margin, "trees": _trees_margin}
"""For each kind of member."""


def _effect(term: Json, value: float) -> float:
    knots: list[float] = term["knots"]
    effects: list[float] = term["effects"]
    if math.isnan(value):
        return float(term["missing"])
    if term["shape"] == "levels":
        return effects[int(value)]
    above = bisect_right(knots, value)
    if term["shape"] == "steps":
        return effects[above]
    if above in (0, len(knots)):
        return effects[max(above - 1, 0)]
    slope = (effects[above] - effects[above - 1]) / (knots[above] - knots[above - 1])
    return slope * (value - knots[above - 1]) + effects[above - 1]


def _tree_input(rule: Json, value: float) -> float:
    if rule["lookup"] is not None:
        value = _single(rule["lookup"][int(value)])
    else:
        if math.isnan(value) and rule["fill"] is not None:
            value = _single(rule["fill"])
        value = _single(_bounded(value, rule))
    return 0.0 if abs(value) <= _single(SMALLEST) else value


def _leaf(tree: Json, inputs: Sequence[float]) -> float:
    node = 0 if tree["feature"] else -1
    while node >= 0:
        value = inputs[tree["feature"][node]]
        left = tree["missing_left"][node] if math.isnan(value) else value <= tree["threshold"][node]
        node = tree["left" if left else "right"][node]
    return float(tree["leaves"][-node - 1])


def _single(value: float) -> float:
    """Bounded, and rounded to single precision."""
    bounded = math.copysign(LARGEST, value) if abs(value) > LARGEST else value
    return float(struct.unpack("f", struct.pack("f", bounded))[0])


def _sum(values: Iterable[float]) -> float:
    """From left to right. Python's own `sum` compensates for rounding from version 3.12 on."""
    return reduce(add, values, 0.0)


def _mean(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return _sum(known) / len(known) if known else math.nan
