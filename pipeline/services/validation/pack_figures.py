"""The numbers that a pack adds to a validation. Imports no machine learning."""

import datetime
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from scoretrail.ledger.formats.decisions import Outcome
from scoretrail.ledger.frozen import Frozen
from scoretrail.pipeline.evaluation.disparity_figures import FairLending, GroupApproval
from scoretrail.pipeline.services.monitoring.figures import (
    Month,
    OfSegment,
    RuleHits,
    Shift,
    Stability,
    title_of,
)
from scoretrail.pipeline.services.validation.figures import (
    BackTest,
    Challenger,
    InputQuality,
    ValidationView,
)

Status = Literal["passed", "untested", "watch", "act"]
Finding = tuple[Status, str]
"""One of the sentences of a check."""
Topic = Literal[
    "Discrimination",
    "Calibration",
    "Stability",
    "Data quality",
    "Fair lending",
    "Overrides",
    "Challenger",
]


class Check(Frozen):
    topic: Topic
    part: str | None = None
    """The title of the segment that it is about, if the policy has segments."""
    status: Status
    finding: str

    @property
    def label(self) -> str:
        return "Not tested" if self.status == "untested" else self.status.capitalize()


class Conclusion(Frozen):
    status: Literal["sound", "inconclusive", "watch", "act"]
    summary: str
    checks: tuple[Check, ...]


class Overrides(Frozen):
    """The applicants whom the policy gave one outcome, and who ended with the same or another."""

    decision: Outcome
    final: Outcome
    decisions: int
    loans: int
    """How many of them are among the loans that were tested."""
    mean_pd: float | None = None
    bad_rate: float | None = None
    low: float | None = None
    high: float | None = None
    """All four are of those loans, and null if they are under five."""


class DecidedSegment(OfSegment):
    """The applicants whom one model scored, whatever became of them."""

    applicants: int
    """Without those whom a rule knocked out."""
    score: Stability
    features: tuple[Stability, ...]
    months: tuple[Month, ...]
    shifts: tuple[Shift, ...]
    quality: tuple[InputQuality, ...]
    fair_lending: FairLending | None
    """At the cut-off, before rules, referrals and overrides."""


class Decided(Frozen):
    """Everyone who applied in the period, up to the day of the validation."""

    review_id: str
    first: datetime.datetime
    last: datetime.datetime
    decisions: int
    erased: int
    routed_otherwise: int
    """How many more the model made under policies with other segments. They are left out."""
    rates: dict[str, float]
    """As monitoring has them."""
    overrides: tuple[Overrides, ...]
    groups: tuple[GroupApproval, ...]
    """After rules, referrals and overrides. A referral that is still open is no approval."""
    lifted: tuple[GroupApproval, ...]
    """Among those whom the policy declined or referred, the share that people then approved."""
    rules: tuple[RuleHits, ...]
    segments: tuple[DecidedSegment, ...]


class Applicants(NamedTuple):
    """Those whose stability, data quality and approval ratios a pack gives."""

    title: str
    rows: int
    score: Stability
    features: Sequence[Stability]
    quality: Sequence[InputQuality]
    fair_lending: FairLending | None
    is_selected: bool = False
    """Whether they are only those whom a cut-off let through."""

    @classmethod
    def decided(cls, own: DecidedSegment) -> Self:
        title = f"the {own.applicants:,} applicants who were decided"
        return cls(title, own.applicants, own.score, own.features, own.quality, own.fair_lending)

    @classmethod
    def recorded(cls, test: BackTest) -> Self:
        own, title = test.model, f"the {test.rows:,} loans"
        if (details := own.details) is None:
            return cls(title, test.rows, own.score, own.features, (), None)
        if details.not_booked:
            title += f" and {details.not_booked:,} applications that were not booked"
        figures = own.score, own.features, details.quality, details.fair_lending
        return cls(title, details.applicants, *figures, details.is_selected)


class Part(NamedTuple):
    """One model with its loans and applicants. A policy with segments has several."""

    title: str | None
    test: BackTest | None
    why_not: str | None
    decided: DecidedSegment | None

    @property
    def applicants(self) -> Applicants | None:
        return next(iter(self._choices()), None)

    @property
    def for_fair_lending(self) -> Applicants | None:
        """Decisions may come without the protected columns that the records have."""
        return next((each for each in self._choices() if each.fair_lending), None)

    def _choices(self) -> list[Applicants]:
        """The decisions have everyone who applied, so they come first unless they are too few."""
        decided = [Applicants.decided(self.decided)] if self.decided else []
        recorded = [Applicants.recorded(self.test)] if self.test else []
        if decided and decided[0].score.level == "too-few":
            return recorded + decided
        return decided + recorded


class PackFigures(ValidationView):
    release: str
    """The version that made the pack."""
    portfolio: str
    model_name: str
    """Its recipe and when it was trained, in words."""
    horizon: str | None
    review_id: str | None
    policy: tuple[tuple[str, str], ...]
    """The terms of that approval, each as a heading and its words."""
    snapshot_left_out: dict[str, int]
    """The portfolio's other records, by reason."""
    decided: Decided | None

    @property
    def parts(self) -> list[Part]:
        decided = self.decided.segments if self.decided else ()
        if not (self.segments and self.headline):
            return [Part(None, self, None, decided[0] if len(decided) == 1 else None)]
        by_name = {each.name: each for each in decided}
        return [
            Part(title_of(each.name), each.result, each.why_not, by_name.get(each.name))
            for each in self.segments
        ]

    def challengers_of(self, part: Part) -> list[tuple[str | None, Challenger]]:
        """A model of no segment also meets each segment's, which comes with the segment's title."""
        found: list[tuple[str | None, Challenger]] = []
        if part.test:
            found += [(None, each) for each in part.test.challengers]
        for segment in self.segments if part.title is None else ():
            own = segment.result.challengers if segment.result else ()
            found += [(segment.title, each) for each in own if each.role == "live"]
        return found

    @property
    def accounting(self) -> list[tuple[str, int]]:
        """What became of each of the portfolio's records."""
        tests = [part.test for part in self.parts if part.test]
        tested, trained = sum(t.rows for t in tests), sum(t.left_out for t in tests)
        held = self.rows + self.left_out + (self.division.elsewhere if self.division else 0)
        own = self.division.segments if self.division and self.headline else ()
        knocked_out = sum(each.knocked_out for each in own)
        counts = {
            "Tested": tested,
            "Left out: trained on": trained,
            "Left out: a rule would decline them": knocked_out,
            "Left out: trained on and knocked out, or of a segment with no test": (
                held - tested - trained - knocked_out
            ),
            **{f"Left out: {why}": count for why, count in self.snapshot_left_out.items()},
        }
        return [(name, count) for name, count in counts.items() if count]


class Pack(PackFigures):
    """A validation with its conclusion."""

    conclusion: Conclusion
    limits: tuple[str, ...]
