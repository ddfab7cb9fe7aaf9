"""The numbers of a monitoring report and of a validation. Imports no machine learning."""

import datetime
from typing import Literal

from scoretrail.ledger.frozen import Frozen
from scoretrail.pipeline.evaluation.figures import Grade, Group, Metrics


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


class GroupRates(Frozen):
    column: str
    value: str
    decisions: int
    approval_rate: float
    """After overrides."""
    mean_pd: float


class Month(Frozen):
    month: str
    decisions: int
    approval_rate: float
    """After overrides."""
    mean_pd: float
    psi: float


class Stretch(Frozen):
    """Consecutive decisions."""

    first: datetime.datetime
    last: datetime.datetime
    decisions: int
    approval_rate: float
    """After overrides."""
    mean_pd: float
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
    alerts: tuple[str, ...]
    cautions: tuple[str, ...]


class ModelValidation(Frozen):
    model_id: str
    performance: Performance
    score: Stability
    features: tuple[Stability, ...]
    alerts: tuple[str, ...]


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
