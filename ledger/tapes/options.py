"""What a user can say about a tape: how to read it, and what its columns are for."""

import datetime
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import Message


class Reading(Frozen):
    """Answers to what a file may leave open. Each is needed only when a message asks for it."""

    date_order: Literal["dmy", "mdy"] | None = None
    date_format: tuple[str, ...] = ()
    """FORMAT for every column of dates that it fits, or COLUMN=FORMAT."""
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    columns: tuple[str, ...] = ()
    """The names, in order, for a file that has no header."""
    rename: dict[str, str] = {}
    """From the file's header to the schema's column."""


class Roles(Frozen):
    target: str | None = None
    bad: tuple[str, ...] = ()
    good: tuple[str, ...] = ()
    open: tuple[str, ...] = ()
    """Labels of loans that are still running."""
    not_booked: tuple[str, ...] = ()
    """Labels of applications that never became loans."""
    undated_as_bad: bool = False
    """Within a window, count every default that has no date as bad."""
    tape_date: datetime.date | None = None
    """The day up to which the outcomes are known."""
    key: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    feature: tuple[str, ...] = ()
    """Columns to use although a default or the leak screen would leave them out."""
    missing: tuple[str, ...] = ()
    """Words that mean "no value": WORD in every column of numbers or dates, or COLUMN=WORD."""
    ignore: tuple[str, ...] = ()
    """Columns that are not stored at all."""
    fact: tuple[str, ...] = ()
    """Each is COLUMN.FACT=VALUE, and takes the place of what was proposed."""
    date: str | None = None
    borrower: str | None = None

    @property
    def named(self) -> tuple[str, ...]:
        """Every column that is named here."""
        single = (name for name in (self.target, self.date, self.borrower) if name is not None)
        return (*single, *self.key, *self.exclude, *self.protected, *self.feature)


class Expected(NamedTuple):
    """What a portfolio knows about its next tape."""

    columns: tuple[str, ...] = ()
    """The names by which the header can be told from the lines above it."""
    encoding: str | None = None

    @classmethod
    def of(cls, schema: Schema | None, roles: Roles = Roles()) -> Self:
        if schema is None:
            return cls(roles.named)
        return cls((*roles.named, *schema.names()), schema.encoding)


def renames(pairs: Iterable[str]) -> dict[str, str]:
    """`Reading.rename` from what users type: HEADER=COLUMN."""
    found: dict[str, str] = {}
    for pair in pairs:
        header, _, column = pair.rpartition("=")
        if not header or not column:
            refusal = Message("Write {option.rename} as HEADER=COLUMN, not {pair!r}.", pair=pair)
            raise BadInput(refusal, field="rename")
        if found.setdefault(header, column) != column:
            refusal = Message("{option.rename} gives {header!r} two names.", header=header)
            raise BadInput(refusal, field="rename")
    return found
