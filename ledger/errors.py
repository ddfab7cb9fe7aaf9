"""The three families of error: bad input, integrity failure and unavailable."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, Self

from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import Location, Message, MessageText, fields_in, joined


class Problem(Frozen):
    """What is wrong with one row of a tape. Rows are numbered as an editor shows them."""

    row: int
    column: str | None = None
    value: str | None = None
    message: MessageText

    def __str__(self) -> str:
        place = f"row {self.row}"
        if self.column is not None:
            place += f", column {self.column!r}"
        if self.value is not None:
            place += f", value {self.value[:80]!r}"
        return f"{place}: " + self.message


class Finding(Frozen):
    """One way in which the evidence disagrees with the chain, or could not be checked."""

    code: str
    subject: str
    message: MessageText
    expected: str | None = None
    observed: str | None = None

    @classmethod
    def of(
        cls, code: str, subject: object, message: str, expected: object = None, seen: object = None
    ) -> Self:
        wanted, found = (
            None if value is None else value.hex() if isinstance(value, bytes) else str(value)
            for value in (expected, seen)
        )
        return cls(
            code=code, subject=str(subject), message=message, expected=wanted, observed=found
        )

    def __str__(self) -> str:
        return f"{self.code} {self.subject}: " + self.message


class ScoretrailError(Exception):
    """An error whose message is written for the user."""


class BadInput(ScoretrailError, ValueError):
    """The request is refused, and nothing has changed.

    `field` is the request's field that is at fault, if one is. `advised` are the other fields that
    the message refers to, any of which may settle the matter.
    """

    def __init__(
        self,
        message: str,
        problems: Sequence[Problem] = (),
        *,
        field: str | None = None,
        advised: Sequence[str] = (),
    ) -> None:
        whole = joined("\n  ", [message, *problems])
        super().__init__(whole)
        self.problems, self.field = tuple(problems), field
        self.advised = tuple(name for name in advised or fields_in(whole) if name != field)

    @classmethod
    def of(cls, template: str, /, *, field: str | None = None, **values: object) -> Self:
        """The refusal whose text is the `Message` of this template and these values."""
        return cls(Message(template, **values), field=field)

    def within(self, name: object) -> Self:
        """The same refusal, as one about the file that has this name."""
        return type(self)(joined(": ", [name, self]), field=self.field)


class NotFound(BadInput):
    """Nothing has this name or ID."""


class Forbidden(BadInput):
    """The caller's role or portfolios do not allow this."""


class Conflict(BadInput):
    """The request contradicts what is already recorded."""


class TooLarge(BadInput):
    """The input is past a stated limit."""


class IntegrityFailure(ScoretrailError):
    """Stored evidence does not match the chain."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        lines = ["The stored evidence does not match the chain.", *findings[:10]]
        super().__init__(joined("\n  ", lines))
        self.findings = tuple(findings)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.findings,)

    @classmethod
    def of(
        cls, code: str, subject: object, message: str, expected: object = None, seen: object = None
    ) -> Self:
        return cls([Finding.of(code, subject, message, expected, seen)])


class Unavailable(ScoretrailError):
    """The chain or the store cannot be reached. This says nothing about tampering."""


def explained(faults: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's validation errors in a few words each, without the values that it was given."""
    return joined("; ", map(_explained, faults[:10]))


def _explained(fault: Mapping[str, Any]) -> str:
    reason, context, path = fault["msg"], fault.get("ctx", {}), _path_to(fault)
    if fault["type"] == "value_error":
        reason = str(context["error"])
    elif fault["type"] == "string_too_short" and context["min_length"] == 1:
        reason = "It must not be empty."
    return joined(": ", [Location(path), reason]) if path else reason


def _path_to(fault: Mapping[str, Any]) -> tuple[str | int, ...]:
    """A check of several fields knows better than pydantic which of them is at fault."""
    path, error = tuple(fault["loc"]), fault.get("ctx", {}).get("error")
    return (*path, error.field) if isinstance(error, BadInput) and error.field else path


def invalid_request(faults: Sequence[Mapping[str, Any]]) -> BadInput:
    """The refusal of a request in which pydantic found these faults."""
    names = takewhile(lambda step: isinstance(step, str), _path_to(faults[0]))
    return BadInput(explained(faults), field=".".join(map(str, names)) or None)
