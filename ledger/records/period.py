"""The part of a portfolio's history that a user asks for."""

import datetime
from typing import Self

from pydantic import Field, model_validator

from scoretrail.ledger.formats.manifests import Rule
from scoretrail.ledger.formats.moments import parse_moment_or_block
from scoretrail.ledger.frozen import Frozen


class Period(Frozen):
    as_of: str | None = Field(
        None,
        description="Take the records as they stood then: an ISO 8601 time (UTC unless it has an "
        "offset), a day (its end, in UTC), or block:NUMBER.",
    )
    since: datetime.date | None = Field(None, description="The first origination date to take.")
    until: datetime.date | None = Field(None, description="The last origination date to take.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.cutoff()
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"the range ends on {self.until}, before it starts on {self.since}")
        return self

    def rule(self, *, needs_outcome: bool) -> Rule:
        return Rule(needs_outcome=needs_outcome, since=self.since, until=self.until)

    def cutoff(self) -> datetime.datetime | int | None:
        return None if self.as_of is None else parse_moment_or_block(self.as_of)
