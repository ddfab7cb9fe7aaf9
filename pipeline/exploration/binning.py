"""Which bin of a column each loan is in. Outcomes have no say in that."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scoretrail.ledger.formats.model_file import FIRST_LEVEL
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.exploration.columns import ReadColumn
from scoretrail.pipeline.exploration.edges import round_edges
from scoretrail.pipeline.exploration.figures import FEWEST, BinDefinition

_RARE_SHARE, _MOST_CATEGORIES = 0.005, 50
_Members = Iterator[tuple[BinDefinition, Flags]]


class Binning(NamedTuple):
    definitions: list[BinDefinition]
    places: Ints
    with_others: int | None
    """The bin that also holds the groups that were too small for one of their own."""


def binning_of(column: ReadColumn, weights: Floats) -> Binning:
    """A group of under five joins the largest bin. Left out, it could be found by subtraction."""
    groups = [(definition, rows) for definition, rows in _groups(column, weights) if rows.any()]
    shown = [(definition, rows) for definition, rows in groups if rows.sum() >= FEWEST]
    if not shown:
        every = BinDefinition(kind="filled", label="All loans")
        return Binning([every], np.zeros(len(weights), np.int64), None)
    largest = int(np.argmax([rows.sum() for _, rows in shown]))
    places = np.full(len(weights), largest)
    for place, (_, rows) in enumerate(shown):
        places[rows] = place
    with_others = largest if len(shown) < len(groups) else None
    return Binning([definition for definition, _ in shown], places, with_others)


def _groups(column: ReadColumn, weights: Floats) -> _Members:
    rest = ~column.blank
    if column.kind == "text":
        yield BinDefinition(kind="filled", label="Filled"), rest
    else:
        ordinary = _categories if column.kind == "category" else _ranges
        for definition, rows in (*ordinary(column, weights), *_codes(column)):
            rest = rest & ~rows
            yield definition, rows
        yield BinDefinition(kind="rare", label="Rare categories"), rest
    yield BinDefinition(kind="blank", label="Blank"), column.blank


def _categories(column: ReadColumn, weights: Floats) -> _Members:
    """The commonest first."""
    levels, codes = column.source.levels, column.readings.astype(np.int64)
    shares = np.bincount(codes, weights, FIRST_LEVEL + len(levels))[FIRST_LEVEL:] / weights.sum()
    count = min(_MOST_CATEGORIES, int(np.sum(shares >= _RARE_SHARE)))
    count += column.distinct == count + 1  # Pooling one category would only hide its name.
    for place in np.argsort(-shares, stable=True)[:count]:
        definition = BinDefinition(kind="category", label=levels[place], values=(levels[place],))
        yield definition, codes == FIRST_LEVEL + place


def _codes(column: ReadColumn) -> _Members:
    for code in column.source.special:
        spelled = column.source.spell(code)
        definition = BinDefinition(kind="code", label=f"Code {spelled}", values=(spelled,))
        yield definition, column.readings == code


def _ranges(column: ReadColumn, weights: Floats) -> _Members:
    values, known = column.quantities, ~np.isnan(column.quantities)
    edges = round_edges(values[known], weights[known]) if known.any() else []
    for low, high in pairwise([-np.inf, *edges, np.inf]):
        if (rows := (values >= low) & (values < high)).any():
            yield _range(column, low, high, values[rows]), rows


def _range(column: ReadColumn, low: float, high: float, values: Floats) -> BinDefinition:
    spell = column.source.spell
    if column.source.kind == "band":
        bands = tuple(map(spell, np.unique(values)))
        label = f"{bands[0]} to {bands[-1]}" if bands[1:] else bands[0]
        return BinDefinition(kind="range", label=label, values=bands)
    lower, upper = (None if np.isinf(edge) else edge for edge in (low, high))
    if values.min() == values.max():
        label = spell(values[0])
    elif lower is None:
        label = "Any value" if upper is None else f"< {spell(high)}"
    else:
        label = f"≥ {spell(low)}" if upper is None else f"[{spell(low)}, {spell(high)})"
    return BinDefinition(kind="range", label=label, low=lower, high=upper)
