"""The numbers of a monitoring report and of a validation. Imports no machine learning."""

import datetime
from typing import Literal

from pydantic import field_validator

from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import MessageText
from scoretrail.pipeline.evaluation.figures import (
    MIN_COMPARED,
    ApprovalRatios,
    Grade,
    Group,
    Metrics,
)


class StabilityBin(Frozen):
    label: str
    expected: float
    actual: float


class Stability(Frozen):
    name: str
    psi: float
    rows: int | None = None
    level: Literal["too-few", "stable", "moderate", "shifted"]
    bins: tuple[StabilityBin, ...]


class Performance(Frozen):
    metrics: Metrics
    initial_auc: float
    auc_change: float
    auc_p: float
    """One-sided: small when the AUC has fallen by more than chance."""
    grades: tuple[Grade, ...]
    groups: tuple[Group, ...]
    auc: float | None = None
    """The AUC that is compared with the initial one."""
    below: float | None = None
    """If most applicants from this PD on got no loan, both AUCs are of those under it."""
    book_p: float | None = None
    """One-sided: small when the mean PD of all the loans is too low."""
    overstatement: str | None = None
    """A sentence, if the mean PD of the loans under `below`, or else of all, is far too high."""


class GroupRates(Frozen):
    column: str
    value: str
    decisions: int
    approval_rate: float
    """After overrides."""
    mean_pd: float | None
    approval_ratio: float | None = None
    """To the most approved of the column's groups that are large enough to compare."""

    @property
    def is_compared(self) -> bool:
        return self.decisions >= MIN_COMPARED and self.value != "(erased)"


class Month(Frozen):
    month: str
    decisions: int
    approval_rate: float
    """After overrides."""
    mean_pd: float | None
    psi: float


class Stretch(Frozen):
    """Consecutive decisions."""

    first: datetime.datetime
    last: datetime.datetime
    decisions: int
    approval_rate: float
    """After overrides."""
    mean_pd: float | None
    psi: float
    level: str


class Monitoring(Frozen):
    portfolio: str
    model_id: str
    first: datetime.datetime | None
    last: datetime.datetime | None
    decisions: int
    erased: int
    rates: dict[str, float]
    """The share of decisions with each outcome before overrides, with `approve-after-overrides`,
    with an override, and with each flag."""
    latest: int
    """How many of the newest decisions `score` and `features` are about."""
    score: Stability | None
    features: tuple[Stability, ...]
    trend: tuple[Stretch, ...]
    months: tuple[Month, ...]
    groups: tuple[GroupRates, ...]
    outcomes: int
    """Decided loans that are mature, without those that the model was trained on."""
    too_young: int
    performance: Performance | None
    alerts: tuple[MessageText, ...]
    cautions: tuple[MessageText, ...]

    @field_validator("groups")
    @classmethod
    def _with_ratios(cls, groups: tuple[GroupRates, ...]) -> tuple[GroupRates, ...]:
        found = []
        for group in groups:
            rivals = (g for g in groups if g.column == group.column and g.is_compared)
            highest = max((g.approval_rate for g in rivals), default=0)
            ratio = group.approval_rate / highest if group.is_compared and highest else None
            found.append(group.model_copy(update={"approval_ratio": ratio}))
        return tuple(found)


class ModelValidation(Frozen):
    model_id: str
    performance: Performance
    score: Stability
    features: tuple[Stability, ...]
    alerts: tuple[str, ...]
    policy_cutoff: float | None = None
    approval_ratios: tuple[ApprovalRatios, ...] = ()
    """At the policy's cut-off, or without one over a range of approval rates."""


class ValidationResult(Frozen):
    rows: int
    left_out: int
    """Records that either model was trained on."""
    model: ModelValidation
    live: ModelValidation | None
    delong_p: float | None
    """Two-sided, that the two models have the same AUC on these rows."""
    cautions: tuple[str, ...]


class ValidationView(ValidationResult):
    validation_id: str
    model_id: str
    snapshot_id: str
    metrics: Metrics
    failure: str | None = None
    """What an audit found in it, if these results cannot be trusted."""
