"""The numbers of two models on the same applicants. Imports no machine learning."""

from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from scoretrail.ledger.decisions.choices import typed_share
from scoretrail.pipeline.evaluation.figures import Figures

if TYPE_CHECKING:
    from scoretrail.pipeline.core.statistics import Estimate

FEWEST_OF_EACH = 30  # With fewer, the normal approximation of a paired test is poor.
ShadowCutoff = Annotated[Decimal, Field(gt=0, le=1, decimal_places=3), BeforeValidator(typed_share)]
"""A finer one could be moved until it gave one applicant's exact PD."""


class Difference(Figures):
    """The second model's figure less the first's, with its 95% interval and paired p-value."""

    value: float
    low: float
    high: float
    p: float

    @classmethod
    def of(cls, estimate: "Estimate") -> Self:
        low, high = estimate.interval
        return cls(value=estimate.value, low=low, high=high, p=estimate.p)


class Swapped(Figures):
    """A group of under five rows shows nothing about their outcomes."""

    rows: int
    share: float
    bad_rate: float | None = None
    low: float | None = None
    high: float | None = None


class ShadowSwap(Swapped):
    """`live` is the model that decided. Only the mature loans have a bad rate."""

    approved_by: Literal["both", "live", "shadow", "neither"]
    mean_pd: float | None = None
    mean_shadow_pd: float | None = None
    outcomes: int

    @property
    def title(self) -> str:
        alone = {"live": "Only the deciding model", "shadow": "Only the shadow model"}
        return alone.get(self.approved_by, self.approved_by.capitalize())


class PairedAuc(Figures):
    rows: int
    bads: int
    auc: float
    shadow_auc: float
    gain: Difference


class ShadowComparison(Figures):
    """A shadow model beside the model that decided, on real applicants."""

    shadow_id: str
    decisions: int
    """Those that were made while it was a shadow model, and are not erased."""
    without_pd: int
    """Of those. They are in no other figure."""
    stopped_by_rules: int = 0
    """Neither model approves these."""
    shadow_cutoff: float | None = None
    approval_rate: float | None = None
    shadow_approval_rate: float | None = None
    swap_basis: str = ""
    swap_set: tuple[ShadowSwap, ...] = ()
    outcomes: int = 0
    """Mature loans that neither model was trained on, and that no rule would decline."""
    booked: PairedAuc | None = None
    """On all of those."""
    approved_by_both: PairedAuc | None = None
    """On those that both models would approve, which favours neither."""
    finding: str
    cautions: tuple[str, ...] = ()

    @property
    def tests(self) -> list[tuple[str, PairedAuc]]:
        """Those that there are enough outcomes for, with their titles."""
        both = ("Booked, not knocked out", self.booked), ("Approved by both", self.approved_by_both)
        return [(title, test) for title, test in both if test]
