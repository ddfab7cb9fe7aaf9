"""The three families of error: bad input, integrity failure and unavailable."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from scoretrail.ledger.frozen import Frozen


class Problem(Frozen):
    """What is wrong with one row of a tape. Rows are numbered as an editor shows them."""

    row: int
    column: str | None = None
    value: str | None = None
    message: str

    def __str__(self) -> str:
        place = f"row {self.row}"
        if self.column is not None:
            place += f", column {self.column!r}"
        if self.value is not None:
            place += f", value {self.value[:80]!r}"
        return f"{place}: {self.message}"


class Finding(Frozen):
    """One way in which the evidence disagrees with the chain, or could not be checked."""

    code: str
    subject: str
    message: str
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
        return f"{self.code} {self.subject}: {self.message}"


class ScoretrailError(Exception):
    """An error whose message is written for the user."""


class BadInput(ScoretrailError, ValueError):
    """The request is refused, and nothing has changed."""

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__("\n  ".join([message, *map(str, problems)]))
        self.problems = tuple(problems)


class NotFound(BadInput):
    """Nothing has this name or ID."""


class Conflict(BadInput):
    """The request contradicts what is already recorded."""


class TooLarge(BadInput):
    """The input is past a stated limit."""


class IntegrityFailure(ScoretrailError):
    """Stored evidence does not match the chain."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        lines = ["The stored evidence does not match the chain.", *map(str, findings[:10])]
        super().__init__("\n  ".join(lines))
        self.findings = tuple(findings)

    @classmethod
    def of(
        cls, code: str, subject: object, message: str, expected: object = None, seen: object = None
    ) -> Self:
        return cls([Finding.of(code, subject, message, expected, seen)])


class Unavailable(ScoretrailError):
    """The chain or the store cannot be reached. This says nothing about tampering."""


def explained(faults: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's validation errors in a few words each, without the values that it was given."""
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"]))).replace(
            "Value error, ", ""
        )
        for fault in faults[:10]
    )
