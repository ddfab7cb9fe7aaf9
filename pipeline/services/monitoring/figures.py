"""The numbers of a monitoring report. Imports no machine learning."""

import datetime
from typing import Literal

from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import Message, MessageText
from scoretrail.pipeline.evaluation.figures import (
    Grade,
    Group,
    Metrics,
)
from scoretrail.pipeline.services.monitoring.paired import ShadowComparison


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
    ratio_low: float | None = None
    ratio_high: float | None = None
    """Its 95% interval."""


class Month(Frozen):
    month: str
    decisions: int
    approval_rate: float
    """After overrides."""
    mean_pd: float | None
    psi: float
    features: dict[str, float]
    """Each input's PSI."""
    shifted: tuple[str, ...]
    """The inputs that had shifted."""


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
    features: dict[str, float]
    """Each input's PSI."""
    shifted: tuple[str, ...]
    """The inputs that had shifted."""


class Shift(Frozen):
    """Consecutive decisions among which the PD or an input had shifted."""

    name: str
    first: datetime.datetime
    last: datetime.datetime
    decisions: int
    psi: float
    """The highest."""

    @property
    def span(self) -> str:
        first, last = self.first.date(), self.last.date()
        when = f"of {first}" if first == last else f"from {first} to {last}"
        return f"{self.decisions:,} decisions {when}"


class RuleHits(Frozen):
    name: str
    decision: Literal["decline", "refer"]
    decisions: int
    """Those that were made while the policy had this rule, and are not erased."""
    hits: int
    """Applicants who met its conditions."""
    blanks: int
    """Applicants for whom it could not be told."""
    decided: int
    """Applicants whose outcome it settled, by a hit or by a blank."""


class Watched(Frozen):
    """The figures of some decisions."""

    first: datetime.datetime | None
    last: datetime.datetime | None
    decisions: int
    erased: int
    rates: dict[str, float]
    """The share of decisions with each outcome before overrides, with `approve-after-overrides`,
    with an override, and with each flag."""
    knocked_out: int = 0
    """Applicants who meet a rule that declines. They count in no stability or performance."""
    while_retired: int = 0
    """Applicants whose segment's model was retired. Neither do they."""
    above_limit: int | None = None
    """Requests that were declined only for their amount, if the policy has limits."""
    latest: int = 0
    """How many of the newest decisions `score` and `features` are about."""
    score: Stability | None = None
    features: tuple[Stability, ...] = ()
    trend: tuple[Stretch, ...] = ()
    months: tuple[Month, ...] = ()
    shifts: tuple[Shift, ...] = ()
    groups: tuple[GroupRates, ...]
    outcomes: int
    """Decided loans that are mature, without those that the model was trained on."""
    too_young: int
    performance: Performance | None = None
    shadows: tuple[ShadowComparison, ...] = ()
    alerts: tuple[MessageText, ...]
    cautions: tuple[MessageText, ...]


class OfSegment(Frozen):
    name: str | None
    """Null for those whom no segment takes."""
    model_id: str
    cutoff: float

    @property
    def title(self) -> str:
        return title_of(self.name)

    def said(self, sentence: str) -> str:
        """One of its alerts or cautions, for a list of all the segments'."""
        return Message("{title}: {sentence}", title=self.title, sentence=sentence)


def title_of(segment: str | None) -> str:
    return "Everybody else" if segment is None else f"Segment {segment}"


class SegmentMonitoring(Watched, OfSegment):
    pass


class Monitoring(Watched):
    """With `segments`, its own figures are the totals, and it has no stability or performance."""

    portfolio: str
    model_id: str
    review_id: str | None = None
    """The approval whose segments and rules these are."""
    segments: tuple[SegmentMonitoring, ...] = ()
    rules: tuple[RuleHits, ...] = ()
