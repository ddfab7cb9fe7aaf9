"""A portfolio's schema: how each column is encoded, and what it may be used for.

A schema is never erased, so it holds no value from any record beyond labels and codes.
"""

from collections.abc import Collection, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import exact_json
from scoretrail.ledger.formats.facts import (
    DATE_MEANINGS,
    NO_FACTS,
    USUAL_DEFAULT,
    Facts,
    Meaning,
    Source,
)
from scoretrail.ledger.formats.values import (
    fold_label,
    fold_name,
    is_numeral,
    plain_label,
    spell_moment,
    spell_number,
)
from scoretrail.ledger.frozen import Frozen

# "unknown" is a column that has held no value yet.
Type = Literal["number", "text", "date", "boolean", "unknown"]
Role = Literal[
    "key", "borrower", "date", "feature", "protected", "after-outcome", "excluded", "target"
]
Standing = Literal["bad", "good", "open", "not-booked", "unsaid"]
"""What an outcome means. Of an unsaid one, nobody has said whether it is a running loan."""
BLANK = "(blank)"
"""Stands for an empty outcome among the labels."""
SERIAL = "serial"
"""The format of a date that is a number of days, as a spreadsheet's is."""


def _if_given(default: Any) -> Any:
    """A field that the schemas of earlier releases lack."""
    return Field(default, exclude_if=lambda given: given == default)


class Column(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    type: Type = "unknown"
    role: Role = "feature"
    reason: str = ""
    """Why the column is no feature."""
    confirmed: bool = False
    """The user chose this role, so no automatic screen overrides it."""
    in_key: bool = False
    """The date or borrower is also part of the key."""
    aliases: tuple[str, ...] = ()
    special: tuple[str, ...] = ()
    """Codes, such as -9 or 999, that are no quantity."""
    missing: tuple[str, ...] = ()
    """Words that mean "no value" in this column, besides the usual ones."""
    minimum: str | None = None
    maximum: str | None = None
    allowed: tuple[str, ...] | None = None
    unit: str | None = None
    """The only unit that may stand beside a number, so that years never pass for months."""
    percent: bool | None = None
    """True: fractions, first written as percentages. False: never a percentage."""
    date_format: str | None = _if_given(None)
    """As `strptime` takes it, for dates that could not be read without it."""
    last_century: bool = _if_given(False)
    """A date from 2030 to 2049 is read as a century earlier, as a birth of '45 must be."""
    facts: Facts | None = _if_given(None)
    """None until they have been proposed."""

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        # After a validator like this one, strict reading no longer takes a list for a tuple.
        given = {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}
        if given.get("role") == "feature" and given.get("reason"):
            # Only an edit leaves a feature with a reason to be none: the user has put it back.
            return {**given, "reason": "", "confirmed": True}
        if given.get("type", "unknown") == "unknown":
            if given.get("role") in ("key", "borrower", "target"):
                return {**given, "type": "text"}
            if given.get("role") == "date":
                return {**given, "type": "date"}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(name.strip() for name in (self.name, *self.aliases)):
            raise ValueError("a column's name or alias is empty")
        if self.role == "date" and self.type != "date":
            raise ValueError(f"{self.name!r} has the role date, but the type {self.type}")
        if self.in_key and self.role not in ("date", "borrower"):
            raise ValueError(f'{self.name!r} has "in_key", which is for the date or the borrower')
        if self.role == "target" and self.type == "date":
            raise ValueError(f"{self.name!r} holds dates, so it cannot be the target")
        meaning = self.known.meaning.value
        if meaning in DATE_MEANINGS and self.type not in ("date", "unknown"):
            raise ValueError(f"{self.name!r} holds no dates, so it cannot mean {meaning}")
        if meaning in ("weight", *USUAL_DEFAULT) and self.type not in ("number", "unknown"):
            raise ValueError(f"{self.name!r} holds no numbers, so it cannot mean {meaning}")
        if self.known.lag.value is not None and self.type not in ("date", "unknown"):
            raise ValueError(f"{self.name!r} holds no dates, so it can have no lag")
        if self.known.default_at.value and meaning not in USUAL_DEFAULT:
            raise ValueError(
                f"{self.name!r} has default_at, so it must mean days-past-due or months-past-due"
            )
        lag = self.known.lag.value or 0
        if (meaning == "last-payment" and lag > 0) or (meaning == "end-date" and lag < 0):
            raise ValueError(
                f"a default comes after a last payment and before a loan's end, so the lag of "
                f"{self.name!r} must be {-lag}"
            )
        bounds = [bound for bound in (self.minimum, self.maximum) if bound is not None]
        if bounds and self.type not in ("number", "date"):
            raise ValueError(f"{self.name!r} has a range, so its type must be number or date")
        for value in (*bounds, *self.special, *(self.allowed or ())):
            if (spelling := self._spell(value)) != value:
                raise ValueError(f"in column {self.name!r}, write {value!r} as {spelling}")
        if len(bounds) == 2 and self.rank(bounds[0]) > self.rank(bounds[1]):
            raise ValueError(f"the minimum of {self.name!r} is above its maximum")
        return self

    @property
    def known(self) -> Facts:
        return self.facts or NO_FACTS

    @property
    def dates_as(self) -> str | None:
        """The format of its dates. Before there were facts, every number was a serial one."""
        return self.date_format or (None if self.facts is not None else SERIAL)

    def _spell(self, value: str) -> str:
        if self.type == "number":
            return spell_number(Decimal(value)) if is_numeral(value) else "a plain number"
        if self.type == "boolean" and value not in ("true", "false"):
            return '"true" or "false"'
        try:
            return spell_moment(datetime.fromisoformat(value)) if self.type == "date" else value
        except ValueError:
            return "an ISO 8601 date"

    def changed(self, **changes: object) -> Self:
        try:
            return self.model_validate(self.model_dump() | changes)
        except ValidationError as error:
            raise refusal(error) from None

    def day_in(self, values: Mapping[str, str]) -> str:
        """A record's date in this column, without its time. Empty if it has none."""
        day = values.get(self.name, "")[:10]
        return "" if day and day in (self.known.no_date.value or ()) else day

    def past_due(self, values: Mapping[str, str]) -> float:
        """A record's number in this column. A blank or a code counts as 0."""
        value = values.get(self.name, "")
        return float(value) if value not in self.special and is_numeral(value) else 0

    def rank(self, value: str) -> Any:
        """A canonical value in a form that sorts."""
        return Decimal(value) if self.type == "number" else value


class Schema(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    columns: tuple[Column, ...]
    bad: tuple[str, ...] = ()
    good: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    """Labels known to mean "no outcome yet". Listing one fixes its spelling."""
    open_outcomes: bool = False
    """Whether the target may hold other values, which then mean "no outcome yet"."""
    encoding: str | None = Field(None, exclude_if=lambda name: name is None)
    """Of the portfolio's text files that are not Unicode."""
    open: tuple[str, ...] = _if_given(())
    """Of the labels with no outcome, those of loans that are still running."""
    not_booked: tuple[str, ...] = _if_given(())
    """Of the labels with no outcome, those of applications that never became loans."""
    label_sources: dict[str, Source] = _if_given({})
    """For each label whose meaning no user gave."""
    undated_as_bad: bool = _if_given(False)
    """Within a window, a default with no date counts as bad however many there are."""
    tape_date: date | None = _if_given(None)
    """The day up to which the outcomes are known."""
    ignored: tuple[str, ...] = _if_given(())
    """Headers whose cells are not stored."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a schema that a person wrote or edited."""
        try:
            schema = cls.model_validate_json(text)
            exact_json.loads(text)
        except ValidationError as error:
            raise refusal(error) from None
        except (ValueError, ArithmeticError) as error:
            raise BadInput(f"The schema is not valid: {error}.") from None
        return schema

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.columns:
            raise ValueError("a schema needs at least one column")
        owners: dict[str, Column] = {}
        for column in self.columns:
            for name in (column.name, *column.aliases):
                if (owner := owners.setdefault(fold_name(name), column)) is not column:
                    raise ValueError(f"{name!r} and {owner.name!r} name the same column")
        for role in ("target", "date", "borrower"):
            if len(names := self.names(role)) > 1:
                raise ValueError(f"only one column can be the {role}, not {' and '.join(names)}")
        if self.name("target") is None and self.labels:
            raise ValueError("outcomes are listed, but no column has the role target")
        if self.name("target") is not None and not self.bad:
            raise ValueError('the target needs its bad values, under "bad"')
        folded = [fold_label(label) for label in self.labels]
        for label in self.labels:
            if folded.count(fold_label(label)) > 1:
                raise ValueError(f"the outcome {label!r} is listed twice")
        taken = {fold_label(label) for label in self.bad + self.good}
        for label in self.open + self.not_booked:
            if fold_label(label) in taken:
                raise ValueError(f"the outcome {label!r} is given two meanings")
            taken.add(fold_label(label))
        for name in self.ignored:
            if fold_name(name) in owners:
                raise ValueError(f"{name!r} is stored already, so it can only be excluded")
        if len(weights := self.meaning("weight")) > 1:
            raise ValueError(f"only one column can be the weight, not {' and '.join(weights)}")
        return self

    @property
    def labels(self) -> tuple[str, ...]:
        return self.bad + self.good + self.pending

    def names(self, *roles: Role) -> tuple[str, ...]:
        """The columns with one of these roles, or all of them."""
        return tuple(
            column.name
            for column in self.columns
            if not roles or column.role in roles or (column.in_key and "key" in roles)
        )

    def name(self, role: Literal["target", "date", "borrower"]) -> str | None:
        return next(iter(self.names(role)), None)

    @property
    def has_facts(self) -> bool:
        return all(column.facts is not None for column in self.columns)

    def meaning(self, *meanings: Meaning) -> tuple[str, ...]:
        """The columns that have one of these meanings."""
        return tuple(c.name for c in self.columns if c.known.meaning.value in meanings)

    @property
    def origination(self) -> str | None:
        """The column that says when a loan was made. Models count other dates back from it."""
        meant = (n for n in self.meaning("origination") if self.column(n).role != "protected")
        return self.name("date") or next(meant, None)

    def spells(self, values: Mapping[str, str]) -> bool:
        """Whether each value is in one of the columns, and is spelled as that column does."""
        columns = {column.name: column for column in self.columns}
        try:
            return all(v and columns[name]._spell(v) == v for name, v in values.items())
        except (KeyError, ValueError, OverflowError):
            return False

    def barred(self, inputs: Collection[str]) -> list[str]:
        """Those of a model's inputs that no decision may rest on."""
        return [name for name in self.names("protected", "after-outcome") if name in inputs]

    def column(self, name: str) -> Column:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def label(self, value: str) -> str | None:
        """The schema's spelling of an outcome, if it lists it."""
        folded = fold_label(value)
        return next((label for label in self.labels if fold_label(label) == folded), None)

    @cached_property
    def _outcomes(self) -> "_Outcomes":
        classes: dict[Standing, tuple[str, ...]] = {
            "unsaid": self.pending,
            "open": self.open,
            "not-booked": self.not_booked,
            "good": self.good,
            "bad": self.bad,
        }
        standings = {label: kind for kind, labels in classes.items() for label in labels}
        return _Outcomes(
            self.name("target") or "",
            self.origination or "",
            standings,
            {fold_label(label): kind for label, kind in standings.items()},
            [self.column(name) for name in self.meaning("default-date")],
            [(c, days) for c in self.columns if (days := c.known.default_at.value)],
        )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        for cached in ("_outcomes", "_by_name"):  # They describe the original.
            copy.__dict__.pop(cached, None)
        return copy

    def label_of(self, values: Mapping[str, str]) -> str:
        return values.get(self._outcomes.target, BLANK)

    def standing_of(self, label: str) -> Standing:
        outcomes = self._outcomes
        # A record committed before its column became the target may spell a label otherwise.
        return outcomes.standings.get(label) or outcomes.folded.get(fold_label(label), "unsaid")

    def standing(self, values: Mapping[str, str]) -> Standing:
        """A loan whose default is dated, or that is too far past due, is bad under any label."""
        outcomes = self._outcomes
        for column in outcomes.default_dates:
            day = column.day_in(values)
            if day and day >= values.get(outcomes.origination, "")[:10]:
                return "bad"
        for column, days in outcomes.past_due:
            if column.past_due(values) >= days:
                return "bad"
        return self.standing_of(values.get(outcomes.target, BLANK))

    def is_bad(self, values: Mapping[str, str]) -> bool | None:
        """A record's outcome, or None while it has none."""
        return _IS_BAD.get(self.standing(values))

    def check_successor(self, successor: Self) -> None:
        """Refuse a new version under which committed records would read differently."""
        if successor.names("key") != self.names("key"):
            key = ", ".join(self.names("key")) or "the whole content"
            raise BadInput(f"The key ({key}) makes every UID, so it cannot change.")
        for old in self.columns:
            if old.name not in successor.names():
                raise BadInput(
                    f"Column {old.name!r} cannot be removed or renamed. Give it the role "
                    'excluded, or list its other name under "aliases".'
                )
            new = successor.column(old.name)
            if old.type not in ("unknown", new.type):
                raise BadInput(
                    f"Column {old.name!r} cannot change from {old.type} to {new.type}: "
                    "committed values would read differently."
                )
        if self.name("target") == successor.name("target"):
            for label in successor.labels:
                committed = self.label(label) or (self.open_outcomes and plain_label(label))
                if committed and committed != label:
                    raise BadInput(f"Write the outcome {label!r} as records do: {committed!r}.")
            for label in self.labels:
                if successor.label(label) is None and label != plain_label(label):
                    raise BadInput(f'Records may hold {label!r}: keep it, under "pending".')


class _Outcomes(NamedTuple):
    """What a schema looks up for every record."""

    target: str
    origination: str
    standings: dict[str, Standing]
    folded: dict[str, Standing]
    default_dates: list[Column]
    past_due: list[tuple[Column, int]]
    """Each with the number from which a loan is bad."""


_IS_BAD = {"bad": True, "good": False}


def refusal(error: ValidationError) -> BadInput:
    """Why a schema is not valid, in words for the person who wrote it."""
    lines = ["The schema is not valid."]
    for fault in error.errors()[:10]:
        place = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        lines.append(f"{place}: {message}" if place else message)
    return BadInput("\n  ".join(lines))
