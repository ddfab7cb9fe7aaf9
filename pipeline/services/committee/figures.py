"""What a committee asks for, and its answers. Counts are of rows, and rates honour weights."""

from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from scoretrail.ledger.decisions.choices import typed_share
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.shown import Shown
from scoretrail.pipeline.evaluation.figures import Figures, GroupRatio, NeverBooked
from scoretrail.pipeline.services.monitoring.paired import (
    Difference,
    ShadowComparison,
    ShadowCutoff,
    Swapped,
)

Share = Annotated[Decimal, Field(gt=0, le=1, decimal_places=20), BeforeValidator(typed_share)]
"""Written as 0.6 or as 60%."""


class RowsExport(Figures):
    export_id: str
    model_id: str
    snapshot_id: str
    rows: int
    erased: int
    """Test rows that have been erased since, and that the report's figures still count."""
    withheld: int
    """Other test rows that are left out, so that the erased ones cannot be told."""


class CutoffRequest(Frozen):
    exposure: Annotated[str | None, Shown(form="COLUMN")] = None
    """The column that holds each loan's amount."""
    lgd: Annotated[Share | None, Shown("Loss on default", "SHARE")] = None
    """The share of the exposure that a default loses, as 0.6 or 60%."""
    margin: Annotated[Share | None, Shown(form="SHARE")] = None
    """The share of the exposure that a good loan earns over its life, as 0.1 or 10%."""

    @model_validator(mode="after")
    def _all_or_none(self) -> Self:
        if 0 < len(absent := [name for name, value in self if value is None]) < 3:
            raise ValueError(
                f"a profit needs exposure, lgd and margin, so give {' and '.join(absent)} too"
            )
        return self


class Money(Figures):
    """Sums over the approved loans, in the exposure's own unit."""

    exposure: float
    expected_loss: float
    realised_loss: float
    expected_profit: float
    profit: float
    near_best: bool
    """Whether its profit is under the best cut-off's by no more than chance, at 5%."""


class CutoffRow(Figures):
    cutoff: Decimal
    """A loan is approved if its PD is below this."""
    score: float | None
    rows: int
    """The test loans that it approves."""
    approval_rate: float
    """Of everyone who applied."""
    bad_rate: float
    """Of the approved loans that were booked."""
    unknown_share: float | None = None
    """Of the approved applicants, the share that was never booked and so has no outcome."""
    money: Money | None
    best: bool
    """Whether it has the table's highest expected profit."""
    approval_ratios: tuple[GroupRatio, ...] = ()
    """Of each protected group that is large enough to compare."""

    @property
    def least_approved(self) -> GroupRatio | None:
        return min(self.approval_ratios, key=lambda group: group.ratio, default=None)


class CutoffTable(Figures):
    model_id: str
    request: CutoffRequest
    rows: int
    erased: int
    withheld: int
    """Test rows that are left out to hide the erased ones among."""
    weighted: bool
    scale: dict[str, float]
    """The `points`, `odds` and `doubling` of the scores."""
    cutoffs: tuple[CutoffRow, ...]
    without_exposure: int = 0
    """Rows whose exposure is blank, negative or a code. They are in the rates but in no sum."""
    break_even: float | None = None
    """The PD at which a loan's expected profit is zero."""
    best: Decimal | None = None
    """None without money, or if no cut-off is expected to earn any."""
    recalibrated: bool = False
    """Whether the outcomes contradicted the PDs, so that expected sums use corrected ones."""
    finding: str | None = None
    policy_cutoff: Decimal | None = None
    """That of the model's standing approval, or of the first segment that it serves."""
    caution: str | None = None
    """If that policy has rules or segments, which the table does not apply."""
    fairness: tuple[str, ...] = ()
    """Sentences on the protected groups at the policy's cut-off."""
    never_booked: NeverBooked | None = None
    """The applications that count in the approval rates and ratios beside the test rows."""
    basis: tuple[str, ...] = ()
    """Sentences on which figures count those applications, if the portfolio has any."""


class ComparisonRequest(Frozen):
    approval_rate: Annotated[Share | None, Shown(form="SHARE")] = None
    """Of both models, as 0.8 or 80%. By default each takes the cut-off of its own policy."""
    shadow_cutoff: Annotated[ShadowCutoff | None, Shown("Shadow's cut-off", "SHARE")] = None
    """If one is a shadow of the other: its cut-off on real applicants, as 0.2 or 20%."""


class ComparedModel(Figures):
    model_id: str
    recipe: str
    auc: float
    auc_low: float
    auc_high: float
    brier: float
    mean_pd: float
    cutoff: float
    approval_rate: float
    bad_rate: float | None
    """Of the loans that it approves."""


class SwapGroup(Swapped):
    approved_by: Literal["both", "first", "second", "neither"]


class Comparison(Figures):
    """If the source is `decisions`, the models share too few records, and only `shadow` tells."""

    source: Literal["other-records", "test-rows", "decisions"]
    basis: str
    """Which rows were used, and which fits scored them."""
    rows: int = 0
    bads: int = 0
    bad_rate: float | None = None
    weighted: bool = False
    first: ComparedModel | None = None
    second: ComparedModel | None = None
    auc: Difference | None = None
    brier: Difference | None = None
    finding: str
    swap_basis: str = ""
    """Where the two cut-offs come from."""
    swap_set: tuple[SwapGroup, ...] = ()
    shadow: ShadowComparison | None = None
    """If one model has been a shadow of the other: on the applicants whom the other scored."""
