"""A person's age, in whichever form a lender keeps it.

An applicant of 62 or over may not score below a younger one (12 CFR 1002.6(b)(2)). So the PD may
only fall with age, and nobody is too old to be believed.
"""

import re
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from scoretrail.ledger.formats.facts import Direction
from scoretrail.ledger.formats.reference_scorer import OLDEST
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.features.column import InputColumn

DAYS_A_YEAR = 365.25
_BIRTH_YEARS = (1850, 2100)


class AgeForm(NamedTuple):
    per_year: float
    """How much the column grows in a year of age. It is negative if it counts backward."""
    is_birth_year: bool = False

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Of a column of numbers. Codes for bands of age are taken as years are."""
        known = values[~np.isnan(values)]
        middle = float(np.median(known)) if len(known) else 0
        if _BIRTH_YEARS[0] < middle < _BIRTH_YEARS[1]:
            return cls(-1, is_birth_year=True)
        unit = next((unit for unit in (1, 12) if abs(middle) <= unit * OLDEST), DAYS_A_YEAR)
        # A standardised age lies on both sides of zero, and still grows with age.
        counts_backward = middle < 0 and np.mean(known <= 0) > 0.9
        return cls(-unit if counts_backward else unit)

    @property
    def oldest(self) -> float:
        return _BIRTH_YEARS[0] if self.is_birth_year else round(self.per_year * OLDEST)


def _form_of(column: InputColumn, readings: Floats) -> AgeForm:
    if column.kind == "number":
        return AgeForm.of(readings)
    return AgeForm(DAYS_A_YEAR if column.kind == "date" else 1)


def lawful_direction(column: InputColumn, readings: Floats) -> Direction:
    return "falling" if _form_of(column, readings).per_year > 0 else "rising"


def for_every_age(column: InputColumn, readings: Floats, stated: tuple[float, ...]) -> InputColumn:
    """The column with no old age taken for impossible, or for a code that is not `stated`."""
    if column.kind == "band":
        last = column.levels[len(column.levels) - len(column.special) - 1]
        first = re.search("[0-9]+", last)
        return replace(column, older_from=int(first[0]) if first else None)
    if column.low is None or column.high is None:
        return column
    oldest = _form_of(column, readings).oldest
    low, high = min(column.low, oldest), max(column.high, oldest)
    special = (code for code in column.special if code in stated or not low < code <= high)
    return replace(column, low=low, high=high, special=tuple(special))
