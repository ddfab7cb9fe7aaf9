"""The part of a portfolio's history that a user asks for."""

import datetime
import re
from typing import Self

from pydantic import Field, model_validator

from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import Rule
from scoretrail.ledger.formats.moments import parse_moment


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
        if self.as_of is None:
            return None
        if block := re.fullmatch(r"block:([0-9]{1,18})", self.as_of):
            return int(block[1])
        return parse_moment(self.as_of)
