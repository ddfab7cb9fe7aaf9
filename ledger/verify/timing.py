"""A decision's date against the blocks around it.

The operator's clock gives the date. The chain shows only that the decision was made after its
approval's block and before its batch's. Between those it may have waited for a chain that was down,
so lateness is reported, and is no failure.
"""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.formats.decisions import Decision
from scoretrail.ledger.formats.ethereum import Header
from scoretrail.ledger.formats.moments import SKEW_SECONDS, spelled
from scoretrail.ledger.formats.stored import Anchor
from scoretrail.ledger.formats.transparency import ClockSetback

MISDATED, UNPROVED = "decision-misdated", "time-unproved"


@dataclass(frozen=True)
class BlockTimes:
    """What the headers that were read say about the chain's clock."""

    first: int | None = None
    last: int = 0
    setbacks: tuple[ClockSetback, ...] = ()

    def extended(self, header: Header) -> Self:
        back = (ClockSetback(header.number, header.time, self.last),) * (header.time < self.last)
        first = header.time if self.first is None else self.first
        return replace(self, first=first, last=header.time, setbacks=self.setbacks + back)

    def remarks(self) -> Iterator[str]:
        largest = sorted(self.setbacks, key=lambda each: each.time - each.parent_time)[:5]
        yield from map(str, sorted(largest))
        if others := len(self.setbacks) - len(largest):
            yield f"The clock went back by less at {others:,} more blocks."

    def latest(self, start: Anchor, end: Anchor) -> float:
        """The latest date of any block from one to the other."""
        peaks = (
            each.parent_time for each in self.setbacks if start.block < each.block <= end.block
        )
        return max([end.time.timestamp(), *peaks])


class Previous(NamedTuple):
    """An earlier decision of the same portfolio."""

    time: datetime.datetime
    batch: Anchor


@dataclass(frozen=True)
class BlockSpan:
    """The blocks around a decision."""

    times: BlockTimes
    embedded: bool
    approval: Anchor
    expiry: int
    live: Anchor
    """Where the approval last went live: its own block, or a rollback's."""
    batch: Anchor

    def delay(self, decision: Decision) -> float:
        """The seconds from the decision's date to its block."""
        return (self.batch.time - decision.time).total_seconds()

    def past_expiry(self, decision: Decision) -> float:
        """The seconds from the approval's expiry to the block. An override needs no approval."""
        late = self.times.latest(self.approval, self.batch) - self.expiry
        return -1 if decision.overrides else late

    def finding(self, id: str, decision: Decision, previous: Previous | None) -> Finding | None:
        date, anchored = decision.time.timestamp(), self.batch.time.timestamp()

        def misdated(fault: str, *, doubtful: bool = False) -> Finding:
            opening = f"The decision is dated {spelled(date)}, {fault}."
            if doubtful and date >= (self.times.first or 0):
                return Finding.of(UNPROVED, id, f"{opening} The chain's clock cannot settle that.")
            return Finding.of(MISDATED, id, f"{opening} Its date is false, or a clock was wrong.")

        if date > self.times.latest(self.approval, self.batch) + SKEW_SECONDS:
            return misdated(f"after its block of {spelled(anchored)}")
        if date < (live := self.live.time.timestamp()) - SKEW_SECONDS:
            # An embedded chain of format 1 stood still until a clock that had run ahead was passed.
            # After a reorganisation, a node mines the approval and the batch again together.
            together = 0 <= anchored - live <= (0 if self.embedded else SKEW_SECONDS)
            return misdated(f"before its approval's block of {spelled(live)}", doubtful=together)
        # One that is dated after this batch's block has a wrong date itself, and sets no bound.
        if previous and date + SKEW_SECONDS < previous.time.timestamp() <= anchored + SKEW_SECONDS:
            still = (
                previous.batch.block < self.batch.block and previous.batch.time == self.batch.time
            )
            fault = f"but follows one of {spelled(previous.time.timestamp())}"
            return misdated(fault, doubtful=self.embedded and still)
        if self.past_expiry(decision) > SKEW_SECONDS:
            message = (
                f"The decision is dated {spelled(date)}, but reached the chain only after its "
                f"approval had expired at {spelled(self.expiry)}. An outage or a wrong clock does "
                "that, and so does back-dating. Nothing shows that it was made in time."
            )
            return Finding.of(UNPROVED, id, message)
        return None
