"""A portfolio's schema: how each column is encoded, and what it may be used for.

A schema is never erased, so it holds no value from any record beyond labels and codes.
"""

from collections.abc import Collection, Mapping
from datetime import date
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, ValidationError, model_validator

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import exact_json
from scoretrail.ledger.formats.column import Column, Role, refusal
from scoretrail.ledger.formats.encoding import omitted_if_default
from scoretrail.ledger.formats.facts import Meaning, Source
from scoretrail.ledger.formats.values import fold_label, fold_name, plain_label
from scoretrail.ledger.frozen import Frozen

Standing = Literal["bad", "good", "open", "not-booked", "unsaid"]
"""What an outcome means. Of an unsaid one, nobody has said whether it is a running loan."""
BLANK = "(blank)"
"""Stands for an empty outcome among the labels."""
_IS_BAD = {"bad": True, "good": False}


class Schema(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    columns: tuple[Column, ...]
    """A later version may add columns, but not remove or rename any, nor change the key."""
    bad: tuple[str, ...] = ()
    """The target's labels that mean a default."""
    good: tuple[str, ...] = ()
    """The target's labels that mean a repaid loan."""
    pending: tuple[str, ...] = ()
    """Labels known to mean "no outcome yet". Listing one fixes its spelling."""
    open_outcomes: bool = False
    """Whether the target may hold other values, which then mean "no outcome yet"."""
    encoding: str | None = omitted_if_default(None)
    """The encoding of the portfolio's text files that are not Unicode."""
    open: tuple[str, ...] = omitted_if_default(())
    """Of the labels with no outcome, those of loans that are still running."""
    not_booked: tuple[str, ...] = omitted_if_default(())
    """Of the labels with no outcome, those of applications that never became loans."""
    label_sources: dict[str, Source] = omitted_if_default({})
    """For each label whose meaning no user gave, whether its name or the values proposed it."""
    undated_as_bad: bool = omitted_if_default(False)
    """Within a window, a default with no date counts as bad however many there are."""
    tape_date: date | None = omitted_if_default(None)
    """The day up to which the outcomes are known."""
    ignored: tuple[str, ...] = omitted_if_default(())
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
        self._check_labels()
        for name in self.ignored:
            if fold_name(name) in owners:
                raise ValueError(f"{name!r} is stored already, so it can only be excluded")
        if len(weights := self.meaning("weight")) > 1:
            raise ValueError(f"only one column can be the weight, not {' and '.join(weights)}")
        return self

    def _check_labels(self) -> None:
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

    @cached_property
    def origination(self) -> str | None:
        """The column that says when a loan was made. Models count other dates back from it."""
        meant = (n for n in self.meaning("origination") if self.column(n).role != "protected")
        return self.name("date") or next(meant, None)

    def spells(self, values: Mapping[str, str]) -> bool:
        """Whether each value is in one of the columns, and is spelled as that column does."""
        columns = {column.name: column for column in self.columns}
        try:
            return all(v and columns[name].spelling_of(v) == v for name, v in values.items())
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
            target=self.name("target") or "",
            origination=self.origination or "",
            standings=standings,
            folded={fold_label(label): kind for label, kind in standings.items()},
            default_dates=[self.column(name) for name in self.meaning("default-date")],
            past_due=[(c, days) for c in self.columns if (days := c.known.default_at.value)],
        )

    @property
    def outcome_terms(self) -> list[object]:
        """All that a record's standing depends on, as plain data."""
        own = self._outcomes
        columns = (*own.default_dates, *(column for column, _ in own.past_due))
        return [own.target, own.origination, own.standings, *(c.model_dump_json() for c in columns)]

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        for cached in ("_outcomes", "_by_name", "origination"):  # They describe the original.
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
