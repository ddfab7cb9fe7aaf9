"""The part of a portfolio's history that a user asks for."""

import datetime
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.manifests import Rule
from scoretrail.ledger.formats.maturity import MAX_WINDOW
from scoretrail.ledger.formats.moments import Day, parse_moment_or_block
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.records.population import conditions_of
from scoretrail.ledger.shown import Shown


class Period(Frozen):
    as_of: Annotated[str | None, Shown("As they stood on", "TIME|block:N")] = None
    """Take the records as they stood at a time (UTC), at a day's end, or at block:N."""
    since: Annotated[Day | None, Shown("Originated from")] = None
    """The first origination date to take."""
    until: Annotated[Day | None, Shown("Originated until")] = None
    """The last origination date to take."""
    where: Annotated[tuple[str, ...], Shown("Conditions", "CONDITION")] = Field((), max_length=1000)
    """Only such loans, as in term=36 or income>=20000. Values of one column are alternatives."""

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
        return None if self.as_of is None else parse_moment_or_block(self.as_of, "as_of")


class Vintages(Period):
    """Of a period's loans, those that are old enough for their outcomes to count."""

    all_vintages: Annotated[bool, Shown("Also take young vintages")] = False
    """Count the outcomes of loans that are too young to be mature."""


class Horizon(Vintages):
    """With the time within which a default counts."""

    window: Annotated[int | None, Shown(form="MONTHS")] = Field(None, ge=1, le=MAX_WINDOW)
    """A loan is bad only if it defaulted within so many months."""
    outcome_date: Annotated[str | None, Shown(form="COLUMN")] = None
    """The column that dates a default, for the window."""

    @model_validator(mode="after")
    def _one_horizon(self) -> Self:
        if self.window and self.all_vintages:
            raise BadInput.of(
                "It never goes with a window, so leave one of them out.",
                field="all_vintages",
            )
        if self.outcome_date and not self.window:
            raise BadInput.of(
                "It goes with a window, so give {option.window:MONTHS} too.",
                field="outcome_date",
            )
        return self
