"""The numbers of a fair lending test. Imports no machine learning."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from scoretrail.pipeline.evaluation.figures import Figures

FOUR_FIFTHS = 0.8
"""The approval ratio under which a gap is usually taken to need a reason."""
_NO_GROUP = ("(others)", "(missing)")


def group_title(column: str, value: str) -> str:
    return f"{column} “{value}”"


def shown_ratio(ratio: float) -> str:
    """With two decimals, unless those would round it up to four fifths."""
    if ratio < FOUR_FIFTHS <= round(ratio, 2):
        return f"{math.floor(1000 * ratio) / 1000:.3f}"
    return f"{ratio:.2f}"


class Driver(Figures):
    column: str
    points: float
    """How much of the gap in mean score this input makes. Twenty points double the odds."""


class GroupApproval(Figures):
    """A protected group beside the most approved group of its column."""

    column: str
    value: str
    rows: int
    approval_rate: float
    reference: str
    """The most approved group."""
    ratio: float
    low: float
    high: float
    """The ratio's 95% interval."""
    points: float | None = None
    """How far its mean score is below the reference's, if its drivers were measured."""
    drivers: tuple[Driver, ...] = ()
    """The inputs that make most of that gap, largest first."""

    @property
    def title(self) -> str:
        return group_title(self.column, self.value)

    @property
    def is_low(self) -> bool:
        return self.ratio < FOUR_FIFTHS

    @property
    def shortfall(self) -> float:
        """Its size, times the least by which its ratio surely falls short of 1."""
        return self.rows * max(0, 1 - self.high)

    @property
    def finding(self) -> Literal["clearly under", "under", "may be under", "over"]:
        """Where the ratio stands to four fifths."""
        if self.is_low:
            return "clearly under" if self.high < FOUR_FIFTHS else "under"
        return "may be under" if self.low < FOUR_FIFTHS else "over"


class FairLending(Figures):
    """The protected groups when every applicant with a PD below the cut-off is approved."""

    cutoff: float
    rows: int
    approval_rate: float
    groups: tuple[GroupApproval, ...]
    """Those that are large enough to compare."""


def by_concern(groups: Iterable[GroupApproval]) -> list[GroupApproval]:
    """Each column's most clearly low group, and then the others. No reference is among them.

    Those under four fifths come first, and among them the column where most applicants lose. A
    low ratio alone would put first whichever column has the most small groups.
    """
    gaps = [each for each in groups if each.value != each.reference]
    gaps.sort(key=lambda each: (not each.is_low, each.value in _NO_GROUP, each.high))
    shortfalls, firsts = Counter[tuple[str, bool]](), dict[str, GroupApproval]()
    for each in gaps:
        firsts.setdefault(each.column, each)
        if each.value not in _NO_GROUP:
            shortfalls[each.column, each.is_low] += round(each.shortfall)
    return sorted(
        gaps,
        key=lambda g: (not g.is_low, firsts[g.column] is not g, -shortfalls[g.column, g.is_low]),
    )
