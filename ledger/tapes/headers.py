"""Which column a header or a user means."""

import difflib
from collections.abc import Iterable, Sequence
from functools import lru_cache

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.values import fold_name
from scoretrail.ledger.messages import Option

REJECTED_BECAUSE = "rejected_because"
"""The header that a file of rejected rows gains. Once mended, the file imports with it."""

fold_header = lru_cache(maxsize=4096)(fold_name)
"""Every request of a lender has the same few headers, and they are folded several times."""


def match_columns(names: Sequence[str], columns: Sequence[Column]) -> dict[str, Column]:
    """The column for each name that has one, whatever its case and spacing."""
    spellings = [(fold_header(name), c) for c in columns for name in (c.name, *c.aliases)]
    exact = dict(spellings)
    found = {name: column for name in names if (column := exact.get(fold_header(name)))}
    taken = {column.name for column in found.values()}
    for name in names:
        if name not in found:
            # `LoanAmount` for `loan_amount`, where only one column is left that it can be
            joined = _joined(fold_header(name))
            near = {c for other, c in spellings if _joined(other) == joined and c.name not in taken}
            if len(near) == 1:
                found[name] = near.pop()
                taken.add(found[name].name)
    return found


def _joined(folded: str) -> str:
    """Without the underscores inside it. One at either end tells two columns apart."""
    if len(folded) < 2:
        return folded
    return folded[0] + folded[1:-1].replace("_", "") + folded[-1]


def listing(names: Iterable[str], most: int = 30) -> str:
    quoted = [repr(name[:80]) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def suggestion(name: str, known: Sequence[str]) -> str:
    folded = {fold_name(other): other for other in known}
    close = difflib.get_close_matches(fold_name(name), folded, n=1)
    return f"Did you mean {folded[close[0]]!r}?" if close else f"There are {listing(known)}."


def no_such_column(field: str, name: str, known: Sequence[str]) -> BadInput:
    """The refusal of a request whose `field` names a column that is not among the known."""
    return BadInput.of(
        "{option} names {name!r}, but there is no such column. {hint}",
        option=Option(field),
        name=name,
        hint=suggestion(name, known),
        field=field,
    )


def read_pairs(field: str, form: str, entered: Iterable[str]) -> dict[str, str]:
    """A dictionary that a user typed as NAME=VALUE items. `form` is how its help spells one."""
    option, found = Option(field), dict[str, str]()
    for pair in entered:
        name, _, value = pair.rpartition("=")
        if not name or not value:
            raise BadInput.of(
                "Write {it} as {form}, not {pair!r}.", field=field, it=option, form=form, pair=pair
            )
        if found.setdefault(name, value) != value:
            raise BadInput.of("{it} gives {name!r} two values.", field=field, it=option, name=name)
    return found
