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
    level: Literal["stable", "moderate", "shifted"]
    bins: tuple[StabilityBin, ...]


class Performance(Frozen):
    metrics: Metrics
    initial_auc: float
    auc_change: float
    auc_p: float
    """One-sided: small when the AUC has fallen by more than chance."""
    grades: tuple[Grade, ...]
    groups: tuple[Group, ...]


class GroupRates(Frozen):
    column: str
    value: str
    decisions: int
    approval_rate: float
    mean_pd: float


class Month(Frozen):
    month: str
    decisions: int
    approval_rate: float
    mean_pd: float
    psi: float


class Monitoring(Frozen):
    portfolio: str
    model_id: str
    first: datetime.datetime | None
    last: datetime.datetime | None
    decisions: int
    erased: int
    rates: dict[str, float]
    """The share of decisions with each outcome, with an override, and with each flag."""
    score: Stability | None
    features: tuple[Stability, ...]
    months: tuple[Month, ...]
    groups: tuple[GroupRates, ...]
    outcomes: int
    """Decided loans whose outcome has arrived, without those that the model was trained on."""
    performance: Performance | None
    alerts: tuple[str, ...]
    cautions: tuple[str, ...]


class BackTestResult(Frozen):
    model_id: str
    performance: Performance
    score: Stability
    features: tuple[Stability, ...]
    alerts: tuple[str, ...]


class BackTest(Frozen):
    rows: int
    left_out: int
    """Records that either model was trained on."""
    model: BackTestResult
    live: BackTestResult | None
    delong_p: float | None
    """Two-sided, that the two models have the same AUC on these rows."""
    cautions: tuple[str, ...]


class ValidationView(BackTest):
    validation_id: str
    model_id: str
    snapshot_id: str
    metrics: Metrics
