"""The training rows of one fit. All that a fit learns, it learns through this."""

from collections.abc import Sequence

import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.core.arrays import Ints
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.features.column import profile, read
from scoretrail.pipeline.features.derivation import derived_features, fault, plain_features
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.leaks.screen import screen


def origin_name(data: Dataset) -> str | None:
    return None if data.dates is None else str(data.dates.name or "origination date")


def inputs(data: Dataset, rows: Ints) -> pd.DataFrame:
    """Rows as a model receives them: the features and the origination date."""
    frame = data.features.iloc[rows].reset_index(drop=True)
    if data.dates is not None:
        frame[origin_name(data)] = data.dates.iloc[rows].reset_index(drop=True)
    return frame


class TrainingRows:
    def __init__(self, data: Dataset, groups: Ints, rows: Ints) -> None:
        self.bad, self.groups = data.bad[rows], groups[rows]
        self._origin = origin_name(data)
        frame = inputs(data, rows)
        dates = None if self._origin is None else frame[self._origin]
        self.dropped = screen(frame[data.features.columns], self.bad, dates, data.confirmed)
        self.leaks = frozenset(self.dropped)
        columns = [
            profile(name, frame[name], data.special.get(name, ()))
            for name in frame.columns
            if name not in self.dropped
        ]
        self.readings = read(columns, frame)
        for column in columns:
            if column.name != self._origin and (
                reason := fault(column, self.readings[column.name])
            ):
                self.dropped[column.name] = reason
        self.columns = {c.name: c for c in columns if c.name not in self.dropped}

    def features(self, derive: bool) -> tuple[Feature, ...]:
        features = plain_features(self.columns, self.readings, self._origin)
        if derive and features:
            features += derived_features(features, self.columns, self.readings, self.bad)
        return tuple(features)

    def table(self, features: Sequence[Feature]) -> Table:
        """The table of those features whose columns are usable in these rows."""
        features = [f for f in features if all(name in self.columns for name in f.sources)]
        if not features:
            reasons = "; ".join(f"{name}: {why}" for name, why in list(self.dropped.items())[:10])
            raise BadInput(
                "No column can be used as a feature. "
                + (reasons or "A date is used only as its distance from another date")
                + "."
            )
        return Table(
            tuple(feature.name for feature in features),
            tuple(len(feature.labels(self.columns)) for feature in features),
            compute(features, self.columns, self.readings),
            self.bad,
            self.groups,
        )
