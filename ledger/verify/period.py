"""Shows that a period's decisions are all there, counts them, and draws the sample.

An audit and a bundle's check share this. A portfolio's decisions are numbered with no gap, so it
is enough to bound the period on both sides and to read every number in between:

- It starts at number 1, or after a batch that was on chain before the period began.
- It ends with a batch that is past the period by its block and by its last decision. If there is
  none, it ends with the portfolio's last batch, and every later entry of the log must be shown.

It takes on trust that the caller has proved the batches' events and each decision that it adds.
"""

import datetime
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats.approvals import Enrolment, Review
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.formats.decision_periods import DecisionPeriod, lot
from scoretrail.ledger.formats.decisions import Decision, Outcome, Sealed
from scoretrail.ledger.formats.moments import moment_at, now, spelled
from scoretrail.ledger.formats.policy_terms import terms_of
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.formats.transparency import ClockSetback
from scoretrail.ledger.verify.decision_batches import numbers_of
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.period_figures import (
    ApprovalUse,
    DrawnSample,
    ModelUse,
    Overridden,
    PeriodFigures,
    Replay,
    Sampled,
)
from scoretrail.ledger.verify.remarks import counted

_NOT_OVER = "The period has not ended, so more decisions may yet belong to it."
_NOT_SHOWN_OVER = (
    "The bundle has no entry from after the period. It holds the whole period only if your "
    "checkpoint was taken after that had ended."
)
_LIMITS = (
    "A decision belongs to the period by the date that the lender gave it. One that was never "
    "recorded, or was held back and recorded with a false date, is not seen. A later decision "
    "that bears a date in the period shows only in the audit of the time when it was recorded.",
    "The outcomes are those that the policy gave. An override counts in the period in which it "
    "was made, so one that came later is not shown.",
)


class Enclosure(NamedTuple):
    """The batches that hold every decision of a period, and a few of its neighbours."""

    before: Event | None
    """The last batch before them. None if they start at number 1."""
    batches: Sequence[Event]
    is_closed: bool
    """Whether the last of them is past the period. Otherwise no later batch may exist."""

    @property
    def numbers(self) -> range:
        start = numbers_of(self.before).stop if self.before else 1
        return range(start, numbers_of(self.batches[-1]).stop if self.batches else start)

    @property
    def last(self) -> Event | None:
        return self.batches[-1] if self.batches else self.before


def enclose(
    period: DecisionPeriod,
    shown: Sequence[Event],
    setbacks: Sequence[ClockSetback],
    last_date: Callable[[Event], datetime.datetime],
) -> Enclosure:
    """`shown` are batches of one portfolio, in order. Raises IntegrityFailure if one is left out.

    `last_date` gives the proved date of a batch's last decision.
    """
    earlier = [each for each in shown if period.starts_after(each.anchor, setbacks)]
    before, batches = earlier[-1] if earlier else None, []
    expected = numbers_of(before).stop if before else 1
    for batch in shown[len(earlier) :]:
        if (first := numbers_of(batch).start) != expected:
            message = "The decisions before this batch are left out, and may be of the period."
            raise IntegrityFailure.of("period-incomplete", batch.id, message, expected, first)
        batches.append(batch)
        expected = numbers_of(batch).stop
        is_late_enough = period.ends_before(batch.anchor, setbacks)
        if is_late_enough and period.is_past(last_date(batch).timestamp()):
            return Enclosure(before, batches, is_closed=True)
    return Enclosure(before, batches, is_closed=False)


def withheld_entry(position: int) -> Finding:
    message = "This entry of the log is not shown, and could hide decisions of the period."
    return Finding.of("period-incomplete", f"log entry {position}", message)


def unreplayable(subject_id: str, replays: Sequence[tuple["Made", Replay]]) -> Iterator[Finding]:
    if replays and all(replay == "erased" for _, replay in replays):
        message = "Every decision of the sample has been erased, so none could be replayed."
        yield Finding.of("sample-erased", subject_id, message)


class Made(NamedTuple):
    """A decision that is proved to be in its batch."""

    id: str
    decision: Decision
    sealed: Sealed | None
    batch: Event


class _Use:
    """What was decided under one approval."""

    def __init__(self) -> None:
        self.outcomes: Counter[Outcome] = Counter()
        self.models: Counter[str] = Counter()
        self.dates: list[datetime.datetime] = []
        """The first and the last."""

    def add(self, decision: Decision) -> None:
        self.outcomes[decision.decision] += 1
        self.models[decision.model_id] += 1
        dates = [*self.dates, decision.time]
        self.dates = [min(dates), max(dates)]


class Tally:
    """Takes each decision of an enclosure once, and keeps only the sample's."""

    def __init__(self, period: DecisionPeriod, sample: Sample | None) -> None:
        self.period, self.sample = period, sample
        self.uses: dict[str, _Use] = defaultdict(_Use)
        """By the ID of each approval that decided in the period."""
        self.read = self.erased = self._neighbours = self._dated_earlier = 0
        self._overrides: list[Made] = []
        self._outcomes: dict[str, Outcome] = {}
        """By ID, what the policy gave in each decision that was read."""
        self._numbers: list[int] = []
        """The first and the last of the period."""
        self._lowest: list[tuple[int, Made]] = []
        """A heap of negated lots, so that the highest one is the next to go."""

    def add(self, made: Made) -> None:
        decision = made.decision
        self.read += 1
        self._outcomes[made.id] = decision.decision
        if not self.period.holds(decision.time):
            self._neighbours += 1
            if decision.time < self.period.since <= made.batch.anchor.time:
                self._dated_earlier += 1
            return
        self._numbers = [(self._numbers or [decision.number])[0], decision.number]
        if decision.overrides:
            self._overrides.append(made)
            return
        self.uses[decision.review_id].add(decision)
        if made.sealed is None:
            self.erased += 1
        if self.sample:
            own = int.from_bytes(lot(decision.portfolio_id, self.sample.seed, decision.number))
            heapq.heappush(self._lowest, (-own, made))
            if len(self._lowest) > self.sample.size:
                heapq.heappop(self._lowest)

    def drawn(self) -> list[Made]:
        """In the order of their numbers."""
        return sorted((made for _, made in self._lowest), key=lambda made: made.decision.number)

    def _overridden(self, made: Made, personal: bool) -> Overridden:
        override, original = made.decision, made.decision.overrides or ""
        return Overridden(
            number=override.number,
            time=override.time,
            decision_id=original,
            before=self._outcomes.get(original),
            after=override.decision,
            by=override.by if personal else None,
            reason=made.sealed.note if personal and made.sealed else None,
        )

    def limits(self, figures: PeriodFigures) -> Iterator[str]:
        if figures.open_end:
            yield figures.open_end
        if self._dated_earlier:
            yield (
                f"{counted(self._dated_earlier, 'decision')} reached the chain after the period "
                "began, with a date before it. Those were checked, but are not counted or sampled."
            )
        drawn = figures.sample.decisions if figures.sample else ()
        if erased := sum(each.replay == "erased" for each in drawn):
            yield (
                f"The sample has {counted(erased, 'erased decision')}, which cannot be replayed. "
                "None is drawn in its place. Ask the lender when and why it was erased."
            )
        if drawn:
            yield (
                "The sample is fair only if the lender learned its seed after these decisions "
                "were in your checkpoint."
            )
        yield from _LIMITS

    def figures(
        self,
        portfolio: str,
        enclosure: Enclosure,
        reach: "Reach",
        approvals: Sequence[tuple[Entry[Review], Enrolment]],
        replays: Sequence[tuple[Made, Replay]],
        *,
        personal: bool,
    ) -> PeriodFigures:
        outcomes = sum((use.outcomes for use in self.uses.values()), Counter[Outcome]())
        is_complete = reach.is_whole and self.read == len(enclosure.numbers)
        until, sample = self.period.until, None
        if self.sample:
            rows = tuple(_sampled(made, replay, personal) for made, replay in replays)
            sample = DrawnSample(size=self.sample.size, seed=self.sample.seed, decisions=rows)
        has_ended = until < now() and (enclosure.is_closed or until < reach.time)
        said = "Not all the decisions could be read and proved, so these counts may lack some."
        return PeriodFigures(
            **dict(self.period),
            portfolio=portfolio,
            is_complete=is_complete,
            has_ended=has_ended,
            open_end=None if has_ended else _NOT_OVER if until >= now() else _NOT_SHOWN_OVER,
            completeness=_completeness(enclosure, reach) if is_complete else said,
            first_number=self._numbers[0] if self._numbers else None,
            last_number=self._numbers[-1] if self._numbers else None,
            decisions=outcomes.total(),
            outcomes=_by_outcome(outcomes),
            overrides=_by_outcome(Counter(each.decision.decision for each in self._overrides)),
            overridden=tuple(self._overridden(each, personal) for each in self._overrides),
            erased=self.erased if reach.shows_erasures else None,
            neighbours=self._neighbours,
            approvals=tuple(
                _approval(review, enrolment.name if personal else None, self.uses[review.id])
                for review, enrolment in approvals
            ),
            sample=sample,
        )


class Reach(NamedTuple):
    """How far the evidence of a period goes."""

    time: datetime.datetime
    """It holds every batch that was on chain by then."""
    described: str
    """That moment in words."""
    is_whole: bool
    """Whether no decision is known to be missing from the chain."""
    shows_erasures: bool

    @classmethod
    def of_audit(cls, *, is_whole: bool) -> "Reach":
        return cls(time := now(), f"by {spelled(time.timestamp())}", is_whole, shows_erasures=True)

    @classmethod
    def of_bundle(cls, time: datetime.datetime) -> "Reach":
        said = f"up to the bundle's last entry, of {spelled(time.timestamp())}"
        return cls(time, said, is_whole=True, shows_erasures=False)


def _completeness(enclosure: Enclosure, reach: Reach) -> str:
    numbers = enclosure.numbers
    if enclosure.last is None:
        return f"The portfolio had no decision on chain {reach.described}."
    said = ["The portfolio's decisions and overrides are numbered from 1, with no gap."]
    if enclosure.before:
        said.append(f"Those up to {numbers.start - 1:,} were on chain before the period began.")
    if numbers:
        said.append(
            f"Every one from {numbers.start:,} to {numbers[-1]:,} was read, in the period or not."
        )
    if enclosure.is_closed:
        said.append(f"Number {numbers[-1]:,} was made and recorded after the period had ended.")
    else:
        said.append(f"No later one reached the chain {reach.described}.")
    return " ".join(said)


def _by_outcome(counts: Mapping[Outcome, int]) -> dict[Outcome, int]:
    return {outcome: counts.get(outcome, 0) for outcome in get_args(Outcome)}


def _approval(entry: Entry[Review], name: str | None, use: _Use) -> ApprovalUse:
    review, policy = entry.manifest, entry.manifest.policy
    assert entry.anchor  # It was proved on chain.
    roles = {review.model_id: "main"}
    if policy:
        roles |= {id: "segment" for id in policy.segment_model_ids if id not in roles}
        roles |= {id: "shadow" for id in policy.shadow if id not in roles}
    return ApprovalUse(
        review_id=entry.id,
        validator=f"0x{review.validator}",
        approved_by=name,
        approved=entry.anchor.time,
        expires=moment_at(review.expiry),
        first_decision=use.dates[0],
        last_decision=use.dates[-1],
        decisions=use.outcomes.total(),
        outcomes=_by_outcome(use.outcomes),
        models=tuple(
            ModelUse(model_id=id, role=role, decisions=use.models[id]) for id, role in roles.items()
        ),
        policy_hash=review.policy_hash,
        policy=tuple(terms_of(policy)) if policy else (),
    )


def _sampled(made: Made, replay: Replay, personal: bool) -> Sampled:
    decision, facts = made.decision, {}
    if personal:
        shown = {"pd", "score", "values", "related", "ruling", "reasons", "flags"}
        sealed = made.sealed.model_dump(mode="json", include=shown) if made.sealed else {}
        facts = {"by": decision.by, **sealed}
    public = {"number", "time", "review_id", "model_id", "grade", "decision"}
    return Sampled(
        **decision.model_dump(include=public), decision_id=made.id, replay=replay, personal=facts
    )
