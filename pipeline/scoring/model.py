"""A trained model. It holds parameters only, and gives a row the same PD in any batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.features.column import Frame, InputColumn, Readings, read
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.scoring.additive import Additive
from scoretrail.pipeline.scoring.stack import Stack
from scoretrail.pipeline.scoring.trees import Trees

MemberScorer = Trees | Additive
"""One class for each kind in `ScorerSpec`, with `of` and `spec` to convert, and `margin`."""


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    features: tuple[str, ...]
    scorer: MemberScorer


@dataclass(frozen=True, eq=False)
class ScoringModel:
    columns: dict[str, InputColumn]
    features: tuple[Feature, ...]
    members: tuple[Member, ...]
    stack: Stack
    threshold: float
    """A PD at or above this is classed as bad."""
    aggregates: tuple[Aggregate, ...] = ()
    """How those of its columns that come from related tables are computed."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The lender's columns that the model needs."""
        return tuple(self.columns)

    def predict_pd(self, frame: Frame) -> Floats:
        """Each row's probability of default. Raises BadInput if an input is absent."""
        return self.pd(self.read(frame))

    def read(self, frame: Frame) -> Readings:
        """The inputs as arrays, which can be varied and scored again without pandas."""
        return read(self.columns.values(), frame)

    def pd(self, readings: Readings) -> Floats:
        return self.stack.pd(self.margins(readings))

    def margins(self, readings: Readings) -> Floats:
        """Each member's log-odds, as a column."""
        values = compute(self.features, self.columns, readings)
        if not len(values):
            return np.empty((0, len(self.members)))
        margins = np.empty((len(values), len(self.members)))
        for column, (member, places) in enumerate(zip(self.members, self._places, strict=True)):
            margins[:, column] = member.scorer.margin(values.take(places, axis=1))
        return margins

    @cached_property
    def _places(self) -> list[Ints]:
        """Of each member's features among the model's."""
        places = {feature.name: place for place, feature in enumerate(self.features)}
        return [np.array([places[name] for name in each.features], int) for each in self.members]
