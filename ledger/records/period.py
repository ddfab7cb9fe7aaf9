"""The part of a portfolio's history that a user asks for."""

import datetime
from typing import Self

from pydantic import Field, field_validator, model_validator

from scoretrail.ledger.formats.manifests import Rule
from scoretrail.ledger.formats.moments import parse_moment_or_block
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.records.population import conditions_of


class Period(Frozen):
    as_of: str | None = Field(
        None,
        description="Take the records as they stood then: an ISO 8601 time (UTC unless it has an "
        "offset), a day (its end, in UTC), or block:NUMBER.",
    )
    since: datetime.date | None = Field(None, description="The first origination date to take.")
    until: datetime.date | None = Field(None, description="The last origination date to take.")
    where: tuple[str, ...] = Field(
        (),
        max_length=1000,
        description="Conditions that limit the population, such as term=36 or income>=20000.",
    )

    @field_validator("where", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.cutoff()
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"the range ends on {self.until}, before it starts on {self.since}")
        return self

    def rule(self, schema: Schema, *, needs_outcome: bool) -> Rule:
        where = conditions_of(schema, self.where)
        return Rule(needs_outcome=needs_outcome, since=self.since, until=self.until, where=where)

    def cutoff(self) -> datetime.datetime | int | None:
        return None if self.as_of is None else parse_moment_or_block(self.as_of)
