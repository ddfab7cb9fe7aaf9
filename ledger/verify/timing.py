"""Checks a decision's date against the blocks around it.

The operator's clock gives the date. The chain proves only that the decision was made after its
approval's block and before its batch's. In between it may have waited for a chain that was down, so
lateness is reported and is no failure. The blocks' own times are taken on trust.
"""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.formats.decisions import Decision
from scoretrail.ledger.formats.ethereum import Header
from scoretrail.ledger.formats.legacy.writing import clock_may_have_stood_still
from scoretrail.ledger.formats.moments import SKEW_SECONDS, spelled
from scoretrail.ledger.formats.stored import Anchor
from scoretrail.ledger.formats.transparency import ClockSetback

_LISTED_SETBACKS = 5


@dataclass(frozen=True)
class BlockTimes:
    """What the headers that were read say about the chain's clock, in seconds since 1970."""

    first: int | None = None
    last: int = 0
    setbacks: tuple[ClockSetback, ...] = ()

    def extended(self, header: Header) -> Self:
        setbacks = self.setbacks
        if header.time < self.last:
            setbacks += (ClockSetback(header.number, header.time, self.last),)
        first = header.time if self.first is None else self.first
        return replace(self, first=first, last=header.time, setbacks=setbacks)

    def remarks(self) -> Iterator[str]:
        """A sentence for each of the largest setbacks, and one for all the others."""
        by_size = sorted(self.setbacks, key=lambda each: each.parent_time - each.time, reverse=True)
        largest, others = by_size[:_LISTED_SETBACKS], by_size[_LISTED_SETBACKS:]
        for setback in sorted(largest):
            yield str(setback)
        if others:
            yield f"The clock went back by less at {len(others):,} more blocks."

    def around_setbacks(self) -> set[int]:
        """Each block at which the clock went back, and its parent."""
        return {block for each in self.setbacks for block in (each.block - 1, each.block)}

    def latest(self, start: Anchor, end: Anchor) -> float:
        """The latest time of any block from `start` to `end`. The clock may have gone back."""
        before_setbacks = [
            each.parent_time for each in self.setbacks if start.block < each.block <= end.block
        ]
        return max([end.time.timestamp(), *before_setbacks])


class Previous(NamedTuple):
    """An earlier decision of the same portfolio."""

    time: datetime.datetime
    batch: Anchor


@dataclass(frozen=True)
class BlockSpan:
    """The blocks around a decision. Every comparison allows for clocks that differ a little."""

    times: BlockTimes
    embedded: bool
    approval: Anchor
    expiry: int
    live: Anchor
    """Where the approval last went live: its own block, or a rollback's."""
    batch: Anchor

    def finding(self, id: str, decision: Decision, previous: Previous | None) -> Finding | None:
        """The first thing that is wrong with the decision's date, or that cannot be proved."""
        date = decision.time.timestamp()
        return (
            self._check_not_after_batch(id, date)
            or self._check_not_before_approval(id, date)
            or self._check_not_before_previous(id, date, previous)
            or self._check_recorded_before_expiry(id, decision)
        )

    def delay(self, decision: Decision) -> float:
        """The seconds from the decision's date to its block."""
        return (self.batch.time - decision.time).total_seconds()

    def is_just_past_expiry(self) -> bool:
        """Whether only the allowance for clocks lets the batch count as in time."""
        return 0 <= self._seconds_past_expiry() <= SKEW_SECONDS

    def _check_not_after_batch(self, id: str, date: float) -> Finding | None:
        if date <= self.times.latest(self.approval, self.batch) + SKEW_SECONDS:
            return None
        return _misdated(id, date, f"after its block of {spelled(self.batch.time.timestamp())}")

    def _check_not_before_approval(self, id: str, date: float) -> Finding | None:
        went_live = self.live.time.timestamp()
        if date >= went_live - SKEW_SECONDS:
            return None
        if self.embedded:
            is_in_doubt = clock_may_have_stood_still(self.live, self.batch)
        else:
            # After a reorganisation, a node mines the approval and the batch again together.
            is_in_doubt = 0 <= self.batch.time.timestamp() - went_live <= SKEW_SECONDS
        fault = f"before its approval's block of {spelled(went_live)}"
        return self._too_early(id, date, fault, is_in_doubt)

    def _check_not_before_previous(
        self, id: str, date: float, previous: Previous | None
    ) -> Finding | None:
        if previous is None:
            return None
        previous_date = previous.time.timestamp()
        if previous_date <= date + SKEW_SECONDS:
            return None
        if previous_date > self.batch.time.timestamp() + SKEW_SECONDS:
            return None  # It is the previous decision whose date is wrong.
        is_in_doubt = (
            self.embedded
            and previous.batch.block < self.batch.block
            and clock_may_have_stood_still(previous.batch, self.batch)
        )
        fault = f"but follows one of {spelled(previous_date)}"
        return self._too_early(id, date, fault, is_in_doubt)

    def _check_recorded_before_expiry(self, id: str, decision: Decision) -> Finding | None:
        """An override is exempt, since it needs no approval."""
        if decision.overrides or self._seconds_past_expiry() <= SKEW_SECONDS:
            return None
        message = (
            f"The decision is dated {spelled(decision.time.timestamp())}, but reached the chain "
            f"only after its approval had expired at {spelled(self.expiry)}. An outage or a wrong "
            "clock does that, and so does back-dating. Nothing shows that it was made in time."
        )
        return Finding.of("time-unproved", id, message)

    def _seconds_past_expiry(self) -> float:
        return self.times.latest(self.approval, self.batch) - self.expiry

    def _too_early(self, id: str, date: float, fault: str, is_in_doubt: bool) -> Finding:
        """Doubt about the blocks' times cannot excuse a date before the chain began."""
        if is_in_doubt and date >= (self.times.first or 0):
            opening = f"The decision is dated {spelled(date)}, {fault}."
            return Finding.of(
                "time-unproved", id, f"{opening} The chain's clock cannot settle that."
            )
        return _misdated(id, date, fault)


def _misdated(id: str, date: float, fault: str) -> Finding:
    opening = f"The decision is dated {spelled(date)}, {fault}."
    return Finding.of(
        "decision-misdated", id, f"{opening} Its date is false, or a clock was wrong."
    )
