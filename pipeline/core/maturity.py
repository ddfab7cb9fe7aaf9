"""What a report says about the ages of the loans. Imports no machine learning."""

from scoretrail.ledger.frozen import Frozen


class VintageCounts(Frozen):
    """The loans of one period of origination, whether or not they were trained on."""

    label: str
    loans: int
    bad: int
    open: int
    used: int
    curve: list[float] = []
    """The share that had defaulted by each month on the book, if defaults are dated."""


class MaturityReport(Frozen):
    horizon: str
    """What the PD is the probability of, and which loans were old enough to show it."""
    periods: list[VintageCounts] = []
