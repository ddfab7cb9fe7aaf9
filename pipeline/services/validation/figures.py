"""The numbers of a validation, as they are committed. Imports no machine learning."""

import datetime
from collections.abc import Iterator
from typing import Literal

from scoretrail.ledger.formats.encoding import omitted_if_default
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import MessageText
from scoretrail.pipeline.evaluation.disparity_figures import FairLending
from scoretrail.pipeline.evaluation.figures import ApprovalRatios, Band, Figures, Metrics, Segment
from scoretrail.pipeline.services.monitoring.figures import OfSegment, Performance, Stability
from scoretrail.pipeline.services.monitoring.paired import Difference

Role = Literal["live", "shadow", "named"]
"""Why a model is a challenger."""
CutoffBasis = Literal["policy", "stated", "live", "assumed"]
"""`live` approves as many as the live model does, and `assumed` approves 80%."""


class Calibration(Figures):
    bad_rate_low: float
    bad_rate_high: float
    """The 95% Jeffreys interval of the bad rate."""
    too_low_p: float
    too_high_p: float
    """One-sided: each is small when the mean PD errs that way."""
    slope: float | None = None
    """Of the outcomes' log-odds on the model's. Under 1, the PDs are spread too widely."""
    slope_low: float | None = None
    slope_high: float | None = None
    bands: tuple[Band, ...]


class InputQuality(Figures):
    """Shares of the applicants."""

    name: str
    blank_at_training: float
    blank: float
    unseen_at_training: float
    unseen: float
    """With a category that the model does not list."""
    out_of_range: float

    @property
    def change(self) -> float:
        """The largest of the three since training. A blank that vanishes is a change too."""
        blank, unseen = self.blank - self.blank_at_training, self.unseen - self.unseen_at_training
        return max(abs(blank), unseen, self.out_of_range)

    @property
    def has_changed(self) -> bool:
        """By 5 points, or by 2 that also double the share."""
        before = self.blank_at_training + self.unseen_at_training
        rise = self.blank + self.unseen + self.out_of_range - before
        return self.change > 0.05 or rise > max(0.02, before)

    @property
    def is_ever_odd(self) -> bool:
        """In a share that shows with one decimal."""
        return max(self.blank, self.unseen, self.change) >= 0.0005


class Details(Figures):
    """What only the validated model gets, and not the live one beside it."""

    first: Metrics
    """Of its first test."""
    first_roc: tuple[tuple[float, float], ...]
    roc: tuple[tuple[float, float], ...]
    calibration: Calibration
    vintages: tuple[Segment, ...]
    segments: tuple[Segment, ...]
    groups: tuple[Segment, ...]
    """The calibration of each protected group."""
    cutoff: float
    cutoff_basis: CutoffBasis
    assumption: str | None = None
    """If it was trained with reject inference. Its PDs should then be above these bad rates."""
    selected_at: float | None
    """The limit, of its policy or the live one, from which few applicants got these loans."""
    applicants: int
    """How many records its stability, data quality and approval ratios describe."""
    not_booked: int = 0
    """Of those."""
    quality: tuple[InputQuality, ...]
    fair_lending: FairLending | None

    @property
    def is_selected(self) -> bool:
        """Whether its applicants are only those whom a cut-off let through."""
        return self.selected_at is not None and not self.not_booked


class PairedTest(Figures):
    """Each difference is the challenger's figure less the model's."""

    auc: float
    challenger_auc: float
    auc_gain: Difference
    brier: float
    challenger_brier: float
    brier_change: Difference


class Challenger(Figures):
    model_id: str
    role: Role
    rows: int
    """Loans that neither model was trained on."""
    bads: int
    test: PairedTest | None
    """Null if those are too few."""


class ModelValidation(Frozen):
    model_id: str
    performance: Performance
    score: Stability
    features: tuple[Stability, ...]
    alerts: tuple[str, ...]
    policy_cutoff: float | None = None
    approval_ratios: tuple[ApprovalRatios, ...] = ()
    """At the policy's cut-off, or without one over a range of approval rates."""
    details: Details | None = omitted_if_default(None)


class BackTest(Frozen):
    rows: int
    left_out: int
    """Records that the model was trained on."""
    model: ModelValidation
    live: ModelValidation | None
    """The live model, if it is another, on the loans that neither was trained on."""
    delong_p: float | None
    """Two-sided, that the two models have the same AUC on those."""
    cautions: tuple[str, ...]
    challengers: tuple[Challenger, ...] = omitted_if_default(())

    @property
    def shared_auc(self) -> float:
        """The model's, on the loans that the figures of `live` are of."""
        tests = (each.test for each in self.challengers if each.role == "live")
        return next((test.auc for test in tests if test), self.model.performance.metrics.auc)


class SegmentValidation(OfSegment):
    """Its `model_id` and `cutoff` are the policy's."""

    knocked_out: int
    """Later loans that a rule would decline. They are left out."""
    result: BackTest | None
    why_not: str | None
    """If there is no result."""


class UsedApproval(Frozen):
    review_id: str
    retired: tuple[str, ...]
    """The IDs of its models that were out of service."""


class Division(Frozen):
    """The later loans as a policy with segments or knock-outs divides them."""

    own: UsedApproval | None
    live: UsedApproval | None
    """The approval under which the model decided, and the live one if that was another."""
    segments: tuple[SegmentValidation, ...]
    headline: int | None
    """The place of the model's own largest segment, whose figures head the result. Null if the
    model has none, and is tested on all the loans and then beside each segment's model."""
    elsewhere: int
    """The snapshot's records that are not of that segment, or are knocked out."""


class DecisionRange(Frozen):
    """The decisions that the validation's pack describes."""

    review_id: str
    """The approval whose segments and rules they are counted by."""
    last: int
    """The number of the portfolio's newest decision at the time."""


class ValidationResult(BackTest):
    division: Division | None = omitted_if_default(None)
    decisions: DecisionRange | None = omitted_if_default(None)

    @property
    def back_tests(self) -> list[BackTest]:
        """Its own, and then each segment's."""
        segments = self.division.segments if self.division else ()
        return [self, *(each.result for each in segments if each.result)]

    @property
    def segments(self) -> tuple[SegmentValidation, ...]:
        """There are none under a policy that has only knock-outs."""
        segments = self.division.segments if self.division else ()
        return segments if any(each.name for each in segments) else ()

    @property
    def headline(self) -> SegmentValidation | None:
        place = self.division.headline if self.division else None
        return self.division.segments[place] if self.division and place is not None else None

    @property
    def tested_rows(self) -> int:
        """In all its segments."""
        if not (self.segments and self.headline):
            return self.rows
        return sum(each.result.rows for each in self.segments if each.result)

    def segments_testing(self, model_id: str) -> list[SegmentValidation]:
        """All of them for the model that was validated, and for a segment's model its own."""
        if model_id == self.model.model_id:
            return list(self.segments)
        return [s for s in self.segments if s.result and s.result.model.model_id == model_id]

    @property
    def all_cautions(self) -> list[str]:
        found = [] if self.segments and self.headline else list(self.cautions)
        for each in self.segments:
            found += map(each.said, each.result.cautions if each.result else [each.why_not or ""])
        return found

    def all_alerts(self) -> Iterator[str]:
        if not (self.segments and self.headline):
            yield from self.model.alerts
        for each in self.segments:
            yield from map(each.said, each.result.model.alerts if each.result else ())


class ValidationView(ValidationResult):
    date: datetime.datetime | None
    """When the validation reached the chain."""
    by: str
    loans: str
    """Which loans were taken, in words."""
    validation_id: str
    model_id: str
    snapshot_id: str
    metrics: Metrics
    alerts: tuple[MessageText, ...] = ()
    """The model's, and those of every segment."""
    failure: str | None = None
    """What an audit found in it, if these results cannot be trusted."""
