"""A feature: a column as it is, or a quantity derived from several.

A row's features depend on that row alone. Sums run column by column, never through BLAS or a
pairwise reduction, so that the result is the same to the bit in a batch of any size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scoretrail.ledger.formats.model_file import FeatureKind, FeatureSpec
from scoretrail.ledger.formats.reference_scorer import LARGEST
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.features.column import InputColumn, Readings


@dataclass(frozen=True)
class Feature(FeatureSpec):
    against: tuple[str, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether it is a reading of one of the lender's columns, and not derived from several."""
        return self.kind in ("value", "category", "code", "days")

    def labels(self, columns: Mapping[str, InputColumn]) -> tuple[str, ...]:
        """What each code stands for. Empty unless the feature is categorical."""
        column = columns[self.of[0]]
        if self.kind == "category":
            return ("missing", "other", *column.levels)
        if self.kind == "code":
            return ("missing", "no code", *(column.spell(code) for code in column.special))
        return ()

    def compute(self, columns: Mapping[str, InputColumn], readings: Readings) -> Floats:
        first = readings[self.of[0]]
        if self.kind == "category":
            return first
        if self.kind == "missing":
            return np.isnan(first).astype(float)
        if self.kind == "code":
            return columns[self.of[0]].gap_codes(readings)
        if self.kind == "joint":
            lacking = [
                np.isin(columns[name].gap_codes(readings), gaps)
                for name, gaps in zip(self.of, self.gaps, strict=True)
            ]
            return np.where(np.all(lacking, axis=0), np.nan, 0.0)
        values = [columns[name].without_codes(readings[name]) for name in self.of]
        against = [columns[name].without_codes(readings[name]) for name in self.against]
        if self.kind == "days":
            return against[0] - values[0]
        if self.kind == "ratio":
            divisor = _mean(against)
            return np.where(divisor > 0, _mean(values) / divisor, np.nan)
        if self.kind == "quotient":  # Unlike a ratio, it is monotone in both parts everywhere.
            return np.maximum(_mean(values), 0) / np.maximum(_mean(against), 1 / LARGEST)
        return values[0] if self.kind == "value" else _summarise(self.kind, values)


@dataclass(frozen=True, eq=False)
class Encoding:
    """Features as trees take them: one number each. `encoding.encode` fits it."""

    lookups: dict[int, Floats]
    fill: Floats
    low: Floats
    high: Floats

    def apply(self, values: Floats) -> Floats:
        matrix = np.clip(np.where(np.isnan(values), self.fill, values), self.low, self.high)
        if self.lookups:
            places, starts, numbers = self._joined
            matrix[:, places] = numbers[starts + values[:, places].astype(int)]
        return matrix

    @cached_property
    def _joined(self) -> tuple[Ints, Ints, Floats]:
        """The lookups' places, where each starts, and all of them end to end."""
        lookups = list(self.lookups.values())
        starts = np.cumsum([0, *map(len, lookups[:-1])])
        return np.array(list(self.lookups)), starts, np.concatenate(lookups)


def _mean(series: Sequence[Floats] | Floats) -> Floats:
    """The mean of the values that each row has."""
    values = np.asarray(series)
    known = ~np.isnan(values)
    mean: Floats = sum(np.where(known, values, 0)) / known.sum(axis=0)
    return mean


def _summarise(kind: FeatureKind, series: Sequence[Floats]) -> Floats:
    values = np.asarray(series)
    if kind == "peak":
        peak: Floats = np.fmax.reduce(values)
        return peak
    level = _mean(values)
    if kind == "level":
        return level
    if kind == "spread":
        return np.sqrt(_mean(np.square(values - level)))
    # The trend is the least-squares slope over the months that have a value.
    months: Floats = np.where(np.isnan(values), np.nan, np.arange(len(values))[:, None])
    months -= _mean(months)
    return _mean(months * (values - level)) / _mean(np.square(months))


def compute(
    features: Sequence[Feature], columns: Mapping[str, InputColumn], readings: Readings
) -> Floats:
    """The matrix of features, in the single precision that the tree learners split on."""
    rows = len(next(iter(readings.values())))
    matrix = np.empty((rows, len(features)), dtype=np.float32)
    guarded = {name for f in features if f.worst is not None for name in f.sources}
    unusual = {
        name: flags for name in guarded if (flags := columns[name].is_unusual(readings)).any()
    }
    with np.errstate(all="ignore"):
        for place, feature in enumerate(features):
            values = feature.compute(columns, readings)
            if feature.low is not None or feature.high is not None:
                values = np.clip(values, feature.low, feature.high)
            matrix[:, place] = values
            if feature.worst is not None:
                for name in unusual.keys() & feature.sources:
                    matrix[unusual[name], place] = feature.worst
    return np.clip(matrix, -LARGEST, LARGEST, out=matrix)
