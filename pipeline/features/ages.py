"""A person's age, in whichever form a lender keeps it.

An applicant of 62 or over may not score below a younger one (12 CFR 1002.6(b)(2)). So the PD may
only fall with age, and nobody is too old to be believed.
"""

import re
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from scoretrail.ledger.formats.facts import Direction, Facts
from scoretrail.ledger.formats.reference_scorer import OLDEST
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.features.column import InputColumn

DAYS_A_YEAR = 365.25
_ADULT = 15
_BIRTH_YEARS = (1850, 2100)


class AgeForm(NamedTuple):
    per_year: float
    """How much the column grows in a year of age. It is negative if it counts backward."""
    is_birth_year: bool = False

    @classmethod
    def of_numbers(cls, values: Floats, facts: Facts) -> Self | None:
        """None for codes, flags and years of two digits, which may run either way."""
        known = values[~np.isnan(values)]
        middle = float(np.median(known)) if len(known) else 0
        if _BIRTH_YEARS[0] < middle < _BIRTH_YEARS[1]:
            return cls(-1, is_birth_year=True)
        if abs(middle) <= _ADULT or (facts.meaning.value == "birth" and 0 < middle < 100):
            return None
        unit = next((unit for unit in (1, 12) if abs(middle) <= unit * OLDEST), DAYS_A_YEAR)
        return cls(unit if middle > 0 else -unit)

    @classmethod
    def of(cls, column: InputColumn, readings: Floats, facts: Facts) -> Self | None:
        """Where the values do not show which way it runs, a user's direction says so."""
        if column.kind == "date":
            return cls(DAYS_A_YEAR)
        if column.kind == "number" and (form := cls.of_numbers(readings, facts)):
            return form
        if column.kind == "band" and _ADULT < (_start_of_last_band(column) or 0) <= OLDEST:
            return cls(1)
        is_stated = column.kind != "category" and facts.direction.source == "user"
        if is_stated and facts.direction.value in ("falling", "rising"):
            return cls(1 if facts.direction.value == "falling" else -1)
        return None

    @property
    def direction(self) -> Direction:
        """That in which older applicants do no worse."""
        return "falling" if self.per_year > 0 else "rising"

    def for_every_age(self, column: InputColumn, stated: tuple[float, ...]) -> InputColumn:
        """The column with no old age taken for impossible, or for a code that is not `stated`."""
        if column.kind == "band":
            start = _start_of_last_band(column)
            return replace(column, older_from=start) if self.per_year > 0 else column
        if column.low is None or column.high is None:
            return column
        oldest = _BIRTH_YEARS[0] if self.is_birth_year else round(self.per_year * OLDEST)
        low, high = min(column.low, oldest), max(column.high, oldest)
        special = (code for code in column.special if code in stated or not low < code <= high)
        return replace(column, low=low, high=high, special=tuple(special))


def _start_of_last_band(column: InputColumn) -> int | None:
    first = re.search("[0-9]+", column.levels[len(column.levels) - len(column.special) - 1])
    return int(first[0]) if first else None
