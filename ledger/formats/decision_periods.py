"""A period of decisions: which batches enclose it, and which decisions a seed draws from it.

Whoever packs the evidence and whoever checks it both go by these rules.
"""

import datetime
from collections.abc import Sequence
from hashlib import sha256
from typing import Self

from pydantic import AwareDatetime, model_validator

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.encoding import canonical, tag
from scoretrail.ledger.formats.moments import SKEW_SECONDS, parse_period
from scoretrail.ledger.formats.stored import Anchor
from scoretrail.ledger.formats.transparency import ClockSetback
from scoretrail.ledger.frozen import Frozen

_FIRST, _LAST = parse_period(None, None)


class DecisionPeriod(Frozen):
    """The decisions that are dated from `since` to `until`, both included."""

    since: AwareDatetime
    until: AwareDatetime

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.since > self.until:
            raise ValueError("the period ends before it starts")
        return self

    @classmethod
    def parse(cls, since: str | None, until: str | None) -> Self:
        """Either end may be None, for an open one."""
        if "" in (since, until):  # As from a shell's variable that was never set.
            raise BadInput.of("{option.since} or {option.until} is empty. Give a day or a moment.")
        start, end = parse_period(since, until)
        if start > end:
            raise BadInput("No decision can be dated in that period.")
        return cls(since=start, until=end)

    def holds(self, time: datetime.datetime) -> bool:
        return self.since <= time <= self.until

    def starts_after(self, batch: Anchor, setbacks: Sequence[ClockSetback]) -> bool:
        """Whether every decision up to the end of this batch was on chain before the period."""
        earlier = [each.parent_time for each in setbacks if each.block <= batch.block]
        return max([batch.time.timestamp(), *earlier]) + SKEW_SECONDS < self.since.timestamp()

    def ends_before(self, batch: Anchor, setbacks: Sequence[ClockSetback]) -> bool:
        """Whether this batch's block and every later one is dated after the period.

        A later batch may still hold decisions of the period that waited for the chain, unless this
        one ends with a decision that `is_past` the period.
        """
        later = [each.time for each in setbacks if each.block > batch.block]
        return self.is_past(min([batch.time.timestamp(), *later]))

    def is_past(self, seconds: float) -> bool:
        """Whether the period had ended by every honest clock when one of them read this."""
        return seconds > self.until.timestamp() + SKEW_SECONDS

    def typed(self) -> tuple[str | None, str | None]:
        """Both ends as `parse` takes them: a day alone where that will do, and None if open."""
        since, until = (each.astimezone(datetime.UTC) for each in (self.since, self.until))
        start = since.date() if since.time() == datetime.time.min else since
        end = until.date() if until.time() == datetime.time.max else until
        return (
            None if since == _FIRST else start.isoformat().replace("+00:00", "Z"),
            None if until == _LAST else end.isoformat().replace("+00:00", "Z"),
        )

    def __str__(self) -> str:
        since, until = self.typed()
        return f"from {since or 'the start'} to {until or 'the present'}"


def lot(portfolio_id: str, seed: int, number: int) -> bytes:
    """The sample is the decisions with the lowest lots.

    A lot depends on a decision's number and not on its ID, which the lender could choose.
    """
    return sha256(tag("period-sample") + canonical([portfolio_id, seed, number])).digest()
