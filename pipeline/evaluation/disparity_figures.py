"""The numbers of a fair lending test. Imports no machine learning."""

from typing import Literal

from scoretrail.pipeline.evaluation.figures import Figures

FOUR_FIFTHS = 0.8
"""The approval ratio under which a gap is usually taken to need a reason."""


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
        return f"{self.column} {self.value}"

    @property
    def finding(self) -> Literal["clearly under", "under", "may be under", "over"]:
        """Where the ratio stands to four fifths."""
        if self.ratio < FOUR_FIFTHS:
            return "clearly under" if self.high < FOUR_FIFTHS else "under"
        return "may be under" if self.low < FOUR_FIFTHS else "over"


class FairLending(Figures):
    """The protected groups when every applicant with a PD below the cut-off is approved."""

    cutoff: float
    rows: int
    approval_rate: float
    groups: tuple[GroupApproval, ...]
    """Those that are large enough to compare."""
