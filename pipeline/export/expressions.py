"""Formulas in the few operations that SQL and PMML share.

The two languages treat a missing value differently in a condition, so no formula compares a value
that may be missing. Text is never missing, and arithmetic on a missing number gives a missing one.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

Type = Literal["text", "number"]


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Call:
    """Besides arithmetic, comparisons and logic, the operations are these:

    cell(name)                  the text of one of the applicant's columns, or "" for none
    number(text[, name])        the number that the text spells, and the column that it came from
    case(if, then, ..., else)   in(x, constants...)   missing(x)   concat(texts...)
    like(text, pattern)         with SQL's wildcards
    ltrim, rtrim(text, chars)   the text without those characters at its start, or its end
    lead, trail(text, chars)    what `ltrim` and `rtrim` take off
    first, after(text, count)   the first characters, or all the others
    replace(text, old, new)     lower(text)   length(text)   floor, sqrt, abs, exp, ln(x)
    """

    operation: str
    arguments: tuple["Expression", ...]


@dataclass(frozen=True)
class Lookup:
    """The number that a table gives for a key, which must not be missing."""

    key: Variable
    table: tuple[tuple[str | float, float], ...]
    default: float | None


Expression = Variable | Call | Lookup | str | float | None


def call(operation: str, *arguments: Expression) -> Call:
    return Call(operation, arguments)


def case(*branches: tuple[Expression, Expression], otherwise: Expression = None) -> Expression:
    """The value of the first branch whose condition holds."""
    parts = [part for branch in branches for part in branch]
    return call("case", *parts, otherwise) if parts else otherwise


def joined(operation: str, *parts: Expression) -> Expression:
    """For an operation that takes two or more."""
    return call(operation, *parts) if len(parts) > 1 else parts[0]


def missing(value: Expression) -> Call:
    return call("missing", value)


def lookup(
    key: Variable, table: Mapping[str, float] | Mapping[float, float], default: float | None = None
) -> Expression:
    return Lookup(key, tuple(table.items()), default) if table else default


def bounded(value: Expression, low: float | None, high: float | None) -> Expression:
    limits = [
        (call(test, value, at), at) for test, at in (("<", low), (">", high)) if at is not None
    ]
    return case((missing(value), None), *limits, otherwise=value) if limits else value


class Variables:
    """Definitions in an order in which each uses only earlier ones."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.defined: dict[Variable, tuple[Type, Expression]] = {}
        self._known: dict[tuple[Type, Expression], Variable] = {}
        self._taken = set(taken)

    def text(self, role: str, value: Expression) -> Variable:
        return self._define(role, "text", value)

    def number(self, role: str, value: Expression) -> Variable:
        return self._define(role, "number", value)

    def name(self, role: str) -> str:
        number = len(self._taken)
        while (name := f"{role}_{number + 1}") in self._taken:
            number += 1
        self._taken.add(name)
        return name

    def _define(self, role: str, type: Type, value: Expression) -> Variable:
        if isinstance(value, Variable):
            return value
        if (type, value) not in self._known:
            variable = self._known[type, value] = Variable(self.name(role))
            self.defined[variable] = type, value
        return self._known[type, value]
