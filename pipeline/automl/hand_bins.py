"""Bins and groups that a modeller sets by hand. They are honoured exactly, or are an error."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NoReturn, Self

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.ledger.formats.population import folded_value
from scoretrail.ledger.tapes.headers import suggestion
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import excess_log_odds
from scoretrail.pipeline.core.settings import Direction, GroupValue, spell_edge
from scoretrail.pipeline.features.column import MIN_LEVEL_ROWS, InputColumn, common_levels, texts_of

BLANK, REST = "", "*"
"""In a group: no value, and every value that no group lists."""
Given = Sequence[float] | Sequence[Sequence[GroupValue]]


def _spellings(value: GroupValue) -> list[str]:
    """How a column may hold a group's value. A data frame holds true and false as 1 and 0."""
    if isinstance(value, bool):
        return ["true", "1", "yes"] if value else ["false", "0", "no"]
    if isinstance(value, float):
        return [spell_edge(value), str(value)]
    return [folded_value(str(value))]


@dataclass(frozen=True)
class HandBins:
    name: str
    edges: tuple[float, ...] = ()
    """Of a quantity, or of the places of ordered bands. A bin starts at its edge."""
    groups: tuple[tuple[str, ...], ...] = ()
    levels: tuple[str, ...] = ()
    """With groups, the values that the model knows by name."""

    @classmethod
    def of(cls, name: str, given: Given, cells: pd.Series, band: InputColumn | None) -> Self:
        own = cls(name)
        if edges := tuple(each for each in given if isinstance(each, float | int)):
            if cells.dtype.kind not in "fM":
                own.refuse("its values are words, so give groups of them and not edges")
            if any(np.float32(a) >= np.float32(b) for a, b in pairwise(edges)):
                own.refuse("its edges must rise, and differ within their first seven digits")
            return replace(own, edges=edges)
        if cells.dtype.kind == "M":
            own.refuse("it is a date, so give edges in days before origination")
        groups = own._known([each for each in given if isinstance(each, Sequence)], cells)
        common, listed = common_levels(cells), {value for group in groups for value in group}
        if REST not in listed and (left := [level for level in common if level not in listed]):
            own.refuse(
                f'no group has {", ".join(map(repr, left[:8]))}. Add them, or "*" for the rest'
            )
        if band:
            return replace(own, edges=own._between(groups, band.levels))
        return replace(own, groups=groups, levels=tuple(sorted({*common, *listed} - {BLANK, REST})))

    def refuse(self, why: str) -> NoReturn:
        raise BadInput(f"The bins of {self.name!r} cannot be honoured: {why}.")

    def lookup(self) -> Floats:
        """The edges as the model compares them, or the group of each code."""
        if self.edges:
            return np.array(self.edges, np.float32).astype(float)
        places = {value: place for place, group in enumerate(self.groups) for value in group}
        rest, codes = places.get(REST), np.empty(FIRST_LEVEL + len(self.levels))
        # A blank and the rare values each have a bin of their own, unless a group takes them.
        codes[MISSING] = places.get(BLANK, len(self.groups))
        codes[OTHER] = len(self.groups) + 1 if rest is None else rest
        codes[FIRST_LEVEL:] = [places.get(level, rest) for level in self.levels]
        return codes

    def direction(
        self,
        column: InputColumn,
        values: Floats,
        bad: Ints,
        weights: Floats | None,
        wanted: Direction | None,
    ) -> Direction | None:
        """Check the bins on all the rows. For edges, the way in which their risk runs."""
        if self.groups:
            counts = np.bincount(
                self.lookup().astype(int)[values.astype(int)], minlength=len(self.groups)
            )
            self._require_filled(counts, [f"of {', '.join(map(repr, g[:3]))}" for g in self.groups])
            return None
        known, count = ~np.isnan(values), len(self.edges) + 1
        bins = np.searchsorted(self.edges, values, side="right")
        as_scored = np.searchsorted(self.lookup(), values.astype(np.float32), side="right")
        if (bins[known] != as_scored[known]).any():
            self.refuse("a value and an edge differ only after their seventh digit")
        spell = column.spell if column.kind == "band" else spell_edge
        labels = [f"below {spell(self.edges[0])}", *(f"from {spell(e)}" for e in self.edges)]
        self._require_filled(np.bincount(bins[known], minlength=count), labels)
        steps = np.diff(excess_log_odds(np.where(known, bins, count), bad, count + 1, weights)[:-1])
        way = wanted or ("rising" if steps.sum() > 0 else "falling")
        against = np.flatnonzero(steps * {"rising": 1, "falling": -1, "free": 0}[way] < 0)
        if len(against):
            place = against[0]
            rates = [bad[known & (bins == each)].mean() for each in (place, place + 1)]
            self.refuse(
                f"its risk must be {way}, but the bin {labels[place]} has a bad rate of "
                f"{rates[0]:.1%} and the next, {labels[place + 1]}, {rates[1]:.1%}. Take out that "
                'edge, or set its direction to "free"'
            )
        return way

    def _require_filled(self, counts: Ints, labels: Sequence[str]) -> None:
        for count, label in zip(counts, labels, strict=False):
            if count < MIN_LEVEL_ROWS:
                self.refuse(f"the bin {label} has {count} loans, and needs {MIN_LEVEL_ROWS}")

    def _known(
        self, given: Sequence[Sequence[GroupValue]], cells: pd.Series
    ) -> tuple[tuple[str, ...], ...]:
        present = {
            folded_value(str(v)): str(v) for v in pd.Series(texts_of(cells)).dropna().unique()
        }
        present |= {BLANK: BLANK, REST: REST}

        def as_held(value: GroupValue) -> str:
            spellings = _spellings(value)
            return next((each for each in spellings if each in present), spellings[0])

        typed = [[as_held(value) for value in group] for group in given]
        flat = [value for group in typed for value in group]
        for value, count in Counter(flat).items():
            if value not in present:
                self.refuse(
                    f"no loan has {value!r}. {suggestion(value, common_levels(cells))}".rstrip(". ")
                )
            if count > 1:
                self.refuse(f"{value!r} is listed twice")
        return tuple(tuple(present[value] for value in group) for group in typed)

    def _between(
        self, groups: Sequence[Sequence[str]], ordered: Sequence[str]
    ) -> tuple[float, ...]:
        places = {value: place for place, group in enumerate(groups) for value in group}
        runs = [places.get(level, places.get(REST)) for level in ordered]
        edges = [float(n) for n in range(1, len(runs)) if runs[n] != runs[n - 1]]
        if len(edges) != len(groups) - 1 or places.keys() - {*ordered, REST}:
            self.refuse(
                f"its values are in the order {', '.join(ordered)}, so a group must hold "
                "neighbours and no blank. To group them freely, list the column under `categories`"
            )
        return tuple(edges)
