"""Training rows as a matrix of features."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import chi_square, decile_bins
from scoretrail.pipeline.core.statistics import rarer_count

_AMPLE_CELLS = 500_000
_EACH_RARE = 8
"""With so many good loans for each default, a fit has 8/9 of the precision that any give."""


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
    weights: Floats | None = None
    """Of each row among those of its outcome, with a mean of 1 in each. None if all are equal.

    Learning so keeps all that a sample knows about its defaults, and `shift` then does the rest.
    """
    shift: float = 0.0
    """From the log-odds of default in these rows to those in the book that they stand for."""
    forced: frozenset[str] = frozenset()
    """The features that no selection may drop."""
    bins: Mapping[str, Floats] = field(default_factory=dict)
    """Set by hand: a quantity's edges, or the group of each of a category's codes."""
    redrawn: frozenset[str] = frozenset()
    """The quantities of whose `bins` a fit takes only the number and the least size."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The lender's column behind each plain feature. One column's features are one variable."""
    fills: Mapping[str, float] = field(default_factory=dict)
    """For a quantity with a direction, the value that a gap is scored as."""
    code_risks: Mapping[str, Floats] = field(default_factory=dict)
    """For a `code` feature with a direction, the risk that each code adds to that value's."""
    joint_gaps: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns of each feature that says "all of these are blank"."""

    @property
    def always_kept(self) -> frozenset[str]:
        """What a selector passes on to the learner, whatever it thinks of it."""
        return self.forced.union(self.joint_gaps)

    @property
    def constraints(self) -> list[int]:
        return [self.directions.get(name, 0) for name in self.names]

    @property
    def variables(self) -> list[list[int]]:
        """The places of each variable's features. A derived feature is a variable of its own."""
        places = defaultdict(list)
        for place, name in enumerate(self.names):
            places[self.columns.get(name, name)].append(place)
        return list(places.values())

    def is_category(self, place: int) -> bool:
        """Whether the feature is a category, and neither a quantity nor the codes of one."""
        name = self.names[place]
        return self.sizes[place] > 0 and self.columns.get(name, name) == name

    def __len__(self) -> int:
        return len(self.bad)

    def take(self, rows: Ints) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self,
            values=self.values[rows],
            bad=self.bad[rows],
            groups=self.groups[rows],
            weights=weights,
        )

    @property
    def book_weights(self) -> Floats | None:
        """In proportion to the loans that each row stands for."""
        if self.weights is None and not self.shift:
            return None
        odds: Floats = np.exp(self.shift * self.bad)
        return odds if self.weights is None else odds * self.weights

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

    @property
    def rows_worth_fitting(self) -> int:
        """Fewer than all if the table is large and one outcome is rare."""
        enough = max(_AMPLE_CELLS // len(self.names), (1 + _EACH_RARE) * rarer_count(self.bad))
        return min(len(self), enough)

    @property
    def share_worth_fitting(self) -> float:
        """The same, as a share of the commoner outcome."""
        rare = rarer_count(self.bad)
        return round((self.rows_worth_fitting - rare) / (len(self) - rare), 3)

    def thin_commoner(self, share: float, seed: int) -> Self:
        """All the rows of the rarer outcome, and this share of the others."""
        rare = rarer_count(self.bad)
        return self.thin(max(3 * rare, rare + round(share * (len(self) - rare))), seed)

    def has_rows_of(self, other: Self) -> bool:
        """Whether a fit to one is a fit to the other."""
        return (
            (self.names, self.directions) == (other.names, other.directions)
            and np.array_equal(self.bad, other.bad)
            and np.array_equal(self.values, other.values, equal_nan=True)
        )

    def strongest(self, count: int) -> Self:
        """The table with the `count` variables that say most about the outcome on their own."""
        variables = self.variables
        if len(variables) <= count:
            return self
        scores = [
            chi_square(np.nan_to_num(values).astype(int) if size else decile_bins(values), self.bad)
            for values, size in zip(self.values.T, self.sizes, strict=True)
        ]
        variables.sort(key=lambda places: max(scores[place] for place in places))
        kept = self.always_kept
        forced = [each for each in variables if any(self.names[p] in kept for p in each)]
        return self.keep({self.names[p] for each in variables[-count:] + forced for p in each})


def by_outcome(weights: Floats | None, bad: Ints) -> tuple[Floats | None, float]:
    """A table's `weights` and `shift`, from the loans that each row stands for."""
    if weights is None:
        return None, 0.0
    means = np.bincount(bad, weights, 2) / np.bincount(bad, minlength=2)
    within = weights / means[bad]
    return None if np.allclose(within, 1) else within, float(np.log(means[1] / means[0]))
