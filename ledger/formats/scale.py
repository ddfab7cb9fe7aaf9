"""A PD as points and as a rating grade."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

GRADES = "ABCDEFGHIJ"
GRADE_EDGES = (0.005, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.32, 0.5)
"""The PD at which each grade after the first begins."""


@dataclass(frozen=True)
class MasterScale:
    names: Sequence[str] = GRADES
    edges: Sequence[float] = GRADE_EDGES

    def grade(self, pd: float) -> str:
        return self.names[bisect_right(self.edges, pd)]


@dataclass(frozen=True)
class Scale:
    """`points` at good-to-bad odds of `odds`, and `doubling` more for twice the odds."""

    points: float = 600
    odds: float = 50
    doubling: float = 20

    @cached_property
    def factor(self) -> float:
        return self.doubling / math.log(2)

    def score(self, margin: float) -> float:
        """The points for log-odds of default."""
        return self.points - self.factor * (margin + math.log(self.odds))
