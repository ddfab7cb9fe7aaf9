"""The part of a portfolio's history that a user asks for."""

import datetime
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.manifests import Rule
from scoretrail.ledger.formats.maturity import MAX_WINDOW
from scoretrail.ledger.formats.moments import Day, parse_moment_or_block
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.records.population import conditions_of
from scoretrail.ledger.shown import Shown

Conditions = Annotated[
    tuple[str, ...],
    Field(max_length=1000),
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class Period(Frozen):
    as_of: Annotated[str | None, Shown("As they stood on", "TIME|block:N")] = None
    """Take the records as they stood at a time (UTC), at a day's end, or at block:N."""
    since: Annotated[Day | None, Shown("Originated from")] = None
    """The first origination date to take."""
    until: Annotated[Day | None, Shown("Originated until")] = None
    """The last origination date to take."""
    where: Annotated[Conditions, Shown("Conditions", "CONDITION")] = ()
    """Only such loans, as in term=36 or income>=20000. Values of one column are alternatives."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.taken_at()
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"the range ends on {self.until}, before it starts on {self.since}")
        return self

    def rule(self, schema: Schema, *, needs_outcome: bool) -> Rule:
        where = conditions_of(schema, self.where)
        return Rule(needs_outcome=needs_outcome, since=self.since, until=self.until, where=where)

    def taken_at(self) -> datetime.datetime | int | None:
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
    bad_when: Annotated[Conditions, Shown("Bad when", "CONDITION")] = ()
    """A loan is bad if a row of a related table meets one of these, as performance.dpd>=90."""
    indeterminate_when: Annotated[Conditions, Shown("Indeterminate when", "CONDITION")] = ()
    """Leave out a loan that is not bad, but met this within the window."""
    closed_when: Annotated[Conditions, Shown("Closed well when", "CONDITION")] = ()
    """A loan whose rows stop is good if its last meets this. By default, the table's own sign."""
    max_gap: Annotated[int | None, Shown("Longest gap", "MONTHS")] = Field(
        None, ge=0, le=MAX_WINDOW
    )
    """The most months in a row that a good loan may lack. By default 2, in a monthly table."""

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        for field in ("indeterminate_when", "closed_when", "max_gap"):
            if getattr(self, field) not in (None, ()) and not self.bad_when:
                raise BadInput.of("It goes with {option.bad_when:CONDITION}.", field=field)
        if self.bad_when and not self.window:
            raise BadInput.of("It needs a {option.window:MONTHS}.", field="bad_when")
        if self.bad_when and self.outcome_date:
            raise BadInput.of("The table's rows date each default.", field="outcome_date")
        return self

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
