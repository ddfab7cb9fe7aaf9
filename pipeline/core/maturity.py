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
    weights: tuple[float, float, float] | None = None
    """Of all its loans, of the bad and of the open ones. An early evaluation has none."""

    @property
    def totals(self) -> tuple[float, float, float]:
        return self.weights or (self.loans, self.bad, self.open)

    @property
    def bad_rate(self) -> float:
        return self.totals[1] / self.totals[0]

    @property
    def open_rate(self) -> float:
        return self.totals[2] / self.totals[0]


class MaturityReport(Frozen):
    horizon: str
    """What the PD is the probability of, and which loans were old enough to show it."""
    periods: list[VintageCounts] = []
