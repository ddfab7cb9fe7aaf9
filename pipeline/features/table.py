"""Training rows as a matrix of features."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from scoretrail.pipeline.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Table:
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    """The number of codes of each categorical feature; 0 for a quantity."""
    values: Floats
    bad: Ints
    groups: Ints
    """Rows with one number here stay on one side of every split."""
    directions: Mapping[str, int] = field(default_factory=dict)
    """The features in which the PD may only rise (1), or only fall (-1)."""

    @property
    def constraints(self) -> list[int]:
        return [self.directions.get(name, 0) for name in self.names]

    def __len__(self) -> int:
        return len(self.bad)

    def take(self, rows: Ints) -> Self:
        return replace(self, values=self.values[rows], bad=self.bad[rows], groups=self.groups[rows])

    def keep(self, names: Collection[str]) -> Self:
        """The table with those of the named features that it has, in its own order."""
        places = [place for place, name in enumerate(self.names) if name in names]
        if len(places) == len(self.names):
            return self
        return replace(
            self,
            names=tuple(self.names[place] for place in places),
            sizes=tuple(self.sizes[place] for place in places),
            values=self.values[:, places],
        )

    def thin(self, limit: int, seed: int) -> Self:
        """At most `limit` rows. The rarer class carries the information, so it gets a third."""
        if len(self) <= limit:
            return self
        rng = np.random.default_rng(seed)
        rare, common = sorted((np.flatnonzero(self.bad == label) for label in (0, 1)), key=len)
        count = min(len(rare), max(limit // 3, limit * len(rare) // len(self)))
        rows = [rng.permutation(rare)[:count], rng.permutation(common)[: limit - count]]
        return self.take(np.sort(np.concatenate(rows)))

    def strongest(self, count: int) -> Self:
        """The table with the `count` features that say most about the outcome on their own."""
        if len(self.names) <= count:
            return self
        scores = [
            evidence(values, self.bad, categorical=size > 0)
            for values, size in zip(self.values.T, self.sizes, strict=True)
        ]
        return self.keep({self.names[place] for place in np.argsort(scores, stable=True)[-count:]})


def decile_bins(values: Floats) -> Ints:
    """Each value's decile, counted from 1. A gap is 0."""
    known = ~np.isnan(values)
    if not known.any():
        return np.zeros(len(values), int)
    edges = np.unique(np.quantile(values[known], np.linspace(0.1, 0.9, 9)))
    # Searching from both sides gives a value that fills a decile a bin of its own.
    places = np.searchsorted(edges, values) + np.searchsorted(edges, values, side="right")
    return np.where(known, (places + 1) // 2 if len(edges) == 9 else places, -1) + 1


def evidence(values: Floats, bad: Ints, categorical: bool = False) -> float:
    """Chi-square of the outcome over a feature's deciles, less what chance would give."""
    bins = np.nan_to_num(values).astype(int) if categorical else decile_bins(values)
    rows, bads, rate = np.bincount(bins), np.bincount(bins, bad), bad.mean()
    used = rows > 0
    excess = (bads[used] - rate * rows[used]) ** 2 / (rows[used] * rate * (1 - rate))
    return float(excess.sum() - (used.sum() - 1))
