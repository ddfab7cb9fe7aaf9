"""Features on which a worse applicant never gets a lower PD, nor one who leaves a field out.

Each feature gets a direction that agrees with those of all its columns, and the learners keep to
it. So each also has a worst value, which stands in for an unusual one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from scoretrail.ledger.formats.model_file import OTHER
from scoretrail.ledger.formats.reference_scorer import LARGEST
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import group_log_odds
from scoretrail.pipeline.core.settings import Direction
from scoretrail.pipeline.features.column import InputColumn, Readings
from scoretrail.pipeline.features.directions import Trend, trend_of
from scoretrail.pipeline.features.encoding import level_risks
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.features.table import Table

Sign = Literal[-1, 0, 1]
SIGNS: dict[Direction, Sign] = {"rising": 1, "falling": -1, "free": 0}
_SHORT_SCALE, _LARGE_COUNT = 20, 1000


def directed(
    plain: Sequence[Feature],
    columns: Mapping[str, InputColumn],
    readings: Readings,
    bad: Ints,
    chosen: Mapping[str, Direction],
    proposed: Mapping[str, Direction],
    *,
    turns: bool,
    weights: Floats | None = None,
) -> Iterator[Feature]:
    """The plain features with their directions. One whose risk turns comes as its two sides.

    One that neither its own bad rates nor a proposal give a direction comes with none.
    """
    for feature, values in zip(plain, compute(plain, columns, readings).T, strict=True):
        name = feature.of[0]
        if feature.kind == "code" and chosen.get(name) == "free":
            yield feature
        elif feature.labels(columns):
            yield replace(feature, direction=1)
        elif name in chosen:
            yield replace(feature, direction=SIGNS[chosen[name]])
        else:
            expected = SIGNS[proposed.get(name, "free")]
            trend = trend_of(values, bad, expected, turns=turns and not expected, weights=weights)
            known = trend.is_clear or expected
            yield from _sides(feature, columns[name], trend) if known else [feature]


def _sides(feature: Feature, column: InputColumn, trend: Trend) -> Iterator[Feature]:
    if trend.turn is None:
        yield replace(feature, direction=trend.direction)
        return
    name, turn = feature.name, column.spell(trend.turn)
    below: Sign = 1 if trend.direction < 0 else -1
    yield replace(feature, name=f"{name} up to {turn}", high=trend.turn, direction=below)
    yield replace(feature, name=f"{name} from {turn}", low=trend.turn, direction=trend.direction)


def is_amount(values: Floats) -> bool:
    """Whether a quantity is neither a flag, nor a short scale, nor anything like a count."""
    known = values[~np.isnan(values)]
    if len(np.unique(known)) <= _SHORT_SCALE:
        return False
    return bool((known % 1).any() or known.min() < 0 or np.quantile(known, 0.9) >= _LARGE_COUNT)


def held_again(features: Sequence[Feature], signs: Mapping[str, Sign]) -> list[Feature]:
    """With these directions for free columns, and without derived features that disagree."""
    plain = [
        replace(f, direction=1 if f.kind == "code" else signs[f.of[0]])
        if f.is_plain and f.of[0] in signs
        else f
        for f in features
    ]
    every = column_signs(plain)
    found = (
        f
        if f.is_plain or f.is_joint_gap or signs.keys().isdisjoint(f.sources)
        else agreeing(f, every)
        for f in plain
    )
    return [feature for feature in found if feature]


def column_signs(features: Sequence[Feature]) -> dict[str, Sign]:
    """The columns in which the PD must be monotone."""
    whole = (f for f in features if f.kind in ("value", "days") and f.low is f.high is None)
    return {feature.of[0]: feature.direction for feature in whole if feature.direction}


def agreeing(feature: Feature, signs: Mapping[str, Sign]) -> Feature | None:
    """A derived feature with the direction that its columns ask for. None if they disagree."""
    asked: set[int] = {signs.get(name, 0) for name in feature.of}
    asked |= {-signs.get(name, 0) for name in feature.against}
    asked.discard(0)
    if not asked or feature.kind == "missing":
        return feature
    if len(asked) > 1 or feature.kind in ("trend", "spread"):
        return None
    kind = "quotient" if feature.kind == "ratio" else feature.kind
    return replace(feature, kind=kind, direction=1 if asked == {1} else -1)


def with_worst(features: Sequence[Feature], table: Table) -> tuple[Feature, ...]:
    """The table's features, each with the value that no learner on that table scores lower."""
    by_name, found = {feature.name: feature for feature in features}, []
    for place, (name, size) in enumerate(zip(table.names, table.sizes, strict=True)):
        feature, worst = by_name[name], None
        if feature.is_joint_gap:
            worst = 0.0
        elif feature.direction and size:
            risks = level_risks(table, place)
            if name in table.bins:
                codes = table.values[:, place].astype(int)
                risks = group_log_odds(codes, table.bins[name], table.bad, table.weights)
            worst = float(np.argmax(risks))
            if name not in table.bins and name not in table.code_risks:
                worst = float(OTHER)  # A level that ties with it here may not in a fold.
        elif feature.direction:
            worst = feature.direction * LARGEST
        found.append(replace(feature, worst=worst))
    return tuple(found)
