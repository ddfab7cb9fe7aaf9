"""A portfolio's schema: how each column is encoded, and what it may be used for.

A schema is never erased, so it holds no value from any record beyond the target's labels.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import exact_json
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
        bounds = [bound for bound in (self.minimum, self.maximum) if bound is not None]
        if bounds and self.type not in ("number", "date"):
            raise ValueError(f"{self.name!r} has a range, so its type must be number or date")
        for value in (*bounds, *self.special, *(self.allowed or ())):
            if (spelling := self._spell(value)) != value:
                raise ValueError(f"in column {self.name!r}, write {value!r} as {spelling}")
        if len(bounds) == 2 and self.rank(bounds[0]) > self.rank(bounds[1]):
            raise ValueError(f"the minimum of {self.name!r} is above its maximum")
        return self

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
        return {column.name: column for column in self.columns}[name]

    def label(self, value: str) -> str | None:
        """The schema's spelling of an outcome, if it lists it."""
        folded = fold_label(value)
        return next((label for label in self.labels if fold_label(label) == folded), None)

    @cached_property
    def _outcomes(self) -> tuple[str, dict[str, bool | None]]:
        known = dict.fromkeys(self.bad, True) | dict.fromkeys(self.good, False)
        return self.name("target") or "", dict.fromkeys(self.pending) | known

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        copy.__dict__.pop("_outcomes", None)  # It describes the original.
        return copy

    def is_bad(self, values: Mapping[str, str]) -> bool | None:
        """A record's outcome, or None while it has none."""
        target, known = self._outcomes
        if (value := values.get(target)) is None:
            return None
        # A record committed before its column became the target may spell a label otherwise.
        return known.get(value if value in known else self.label(value) or "")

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


def refusal(error: ValidationError) -> BadInput:
    """Why a schema is not valid, in words for the person who wrote it."""
    lines = ["The schema is not valid."]
    for fault in error.errors()[:10]:
        place = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        lines.append(f"{place}: {message}" if place else message)
    return BadInput("\n  ".join(lines))
