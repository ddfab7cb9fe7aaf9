"""Canonical records as arrays. Deciding needs no more, and so does without pandas."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from scoretrail.ledger.formats.column import Column


def arrays_of(
    columns: Iterable[Column], rows: Sequence[Mapping[str, str]]
) -> dict[str, np.ndarray]:
    """For scoring, where a data frame would cost one applicant more than the model does."""
    return {c.name: _array(c, [row.get(c.name) for row in rows]) for c in columns}


def _array(column: Column, values: list[str | None]) -> np.ndarray:
    if column.type == "number":
        return np.array([value or "nan" for value in values], dtype=object).astype(np.float64)
    if column.type == "date":
        return np.array([value and value[:10] for value in values], dtype="datetime64[s]")
    if column.role != "borrower":  # "Rent" and "RENT" are one category, but IDs are exact.
        values = [value and " ".join(value.casefold().split()) for value in values]
    return np.array(values, dtype=object)
