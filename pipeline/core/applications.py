"""Applications that never became loans, and how they are counted beside the loans that did.

Two things keep them comparable with those loans. A figure often takes only a part of the loans,
such as the test rows, so each application counts by that part's share of its own month's loans.
And a value that is recorded only at booking is estimated, since its blank says nothing of the
applicant. The estimate is a similar loan's value, found by predictive mean matching.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.ledger.formats.deciding.flags import is_common
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints

_MOST_DONORS = 10_000
_MOST_LEVELS = 8
"""Of a category, the commonest values by which loans are matched."""


@dataclass(frozen=True, eq=False)
class Booked:
    """All the loans that were booked in the applications' period, with an outcome or not."""

    dates: pd.Series | None
    weights: Floats
    """The snapshot's own loans come first, in its order."""


@dataclass(frozen=True, eq=False)
class Applications:
    """All parts but `booked` are aligned by position."""

    table: pd.DataFrame
    """The lender's own columns."""
    labels: np.ndarray
    weights: Floats
    """One that has no weight counts once."""
    dates: pd.Series | None
    booked: Booked
    set_by_lender: Mapping[str, bool]
    """For each column of which the schema says it, whether the lender sets its value."""
    related: Callable[[Sequence[Aggregate]], tuple[pd.DataFrame, dict[str, Flags]]]
    """Gives the aggregates, and for each the applications whose history was not recorded."""

    def weights_beside(self, places: Ints) -> Floats:
        """How much each counts beside the loans at these places. It may be nothing."""
        every, own = self.booked.weights, np.zeros(len(self.booked.weights))
        own[places] = every[places]
        shares = np.full(len(self.weights), own.sum() / every.sum())
        if self.dates is None or self.booked.dates is None:
            return np.asarray(self.weights * shares)
        of_loans, months = _months(self.booked.dates), _months(self.dates)
        counted, dated = ~np.isnan(of_loans) & (every > 0), ~np.isnan(months)
        if counted.any():
            known, codes = np.unique(of_loans[counted], return_inverse=True)
            by_month = np.bincount(codes, own[counted]) / np.bincount(codes, every[counted])
            nearest = np.searchsorted((known[1:] + known[:-1]) / 2, months[dated])
            shares[dated] = by_month[nearest]
        return np.asarray(self.weights * shares)

    def inputs(
        self, loans: pd.DataFrame, weights: Floats | None, aggregates: Sequence[Aggregate] = ()
    ) -> tuple[pd.DataFrame, list[str]]:
        """Their values in the columns of `loans`, and the names of those that were estimated."""
        computed, gaps = self.related([each for each in aggregates if each.name in loans])
        table = self.table.join(computed)[list(loans.columns)]
        for name in (name for name in loans if name not in gaps):
            gaps[name] = self._unrecorded(name, loans[name])
        names = [name for name in loans if gaps[name].any() and loans[name].notna().any()]
        if not names:
            return table, []
        donors = loans.iloc[_drawn(len(loans), weights)].reset_index(drop=True)
        known = [name for name in loans if name not in names]
        design = _design(pd.concat([donors[known], table[known]], ignore_index=True))
        for name in names:
            matches = donors[name].iloc[_matches(design, donors[name])].set_axis(table.index)
            table[name] = table[name].where(~gaps[name], matches)
        return table, names

    def doubtful(self, loans: pd.DataFrame) -> list[str]:
        """The columns whose blanks count as the applicants' own, though loans seldom have such."""
        found = []
        for name in (n for n in loans if n in self.table and n not in self.set_by_lender):
            own = self.table[name].isna().to_numpy() & ~self._unrecorded(name, loans[name])
            if is_common(own.sum(), len(own)) and (
                _is_required(loans[name]) or own.mean() > 0.5 > loans[name].isna().mean()
            ):
                found.append(str(name))
        return found

    def _unrecorded(self, name: str, of_loans: pd.Series) -> Flags:
        """The blanks that say only that an application never came to be booked.

        Unless the schema says, those are of a column that no application with their label has, or
        that loans must have and most with their label lack.
        """
        blank = self.table[name].isna().to_numpy()
        if name in self.set_by_lender:
            return blank if self.set_by_lender[name] else np.zeros(len(blank), bool)
        lacking = pd.Series(blank).groupby(self.labels).transform("mean").to_numpy()
        return np.asarray(blank & (lacking > 0.5 if _is_required(of_loans) else lacking == 1))


def _is_required(of_loans: pd.Series) -> bool:
    """Whether so few loans lack it that a model has no evidence for a blank."""
    return not is_common(of_loans.isna().sum(), len(of_loans))


def throughout_label(holds: Flags, labels: np.ndarray) -> Flags:
    """Whether it holds for every application that has the same label."""
    return ~np.isin(labels, np.unique(labels[~holds]))


def _months(dates: pd.Series) -> Floats:
    return np.asarray((dates.dt.year * 12 + dates.dt.month).to_numpy(float))


def _drawn(count: int, weights: Floats | None) -> Ints:
    """Evenly spaced loans, in proportion to their weights."""
    reach = np.cumsum(np.ones(count) if weights is None else weights)
    size = min(count, _MOST_DONORS)
    return np.asarray(np.searchsorted(reach, (np.arange(size) + 0.5) * reach[-1] / size))


def _ranks(cells: pd.Series) -> Floats:
    """From 0 to 1, with a blank in the middle. No unit or outlier then matters."""
    return np.asarray(cells.rank(pct=True).fillna(0.5).to_numpy(float))


def _design(table: pd.DataFrame) -> Floats:
    parts: list[Floats] = [np.ones(len(table))]
    for _, cells in table.items():
        if cells.dtype.kind in "fM":
            parts.append(_ranks(cells))
        else:
            levels = cells.value_counts().index[:_MOST_LEVELS]
            parts += [(cells == level).to_numpy(float) for level in levels]
    return np.column_stack(parts)


def _matches(design: Floats, values: pd.Series) -> Ints:
    """For each row of the design after the donors, the donor whose predicted value is next."""
    count = len(values)
    slopes = np.linalg.lstsq(design[:count], _ranks(values), rcond=1e-9)[0]
    # Rounded, so that the last digits of a machine's arithmetic choose no donor.
    predicted = np.round(design @ slopes, 6)
    order = np.argsort(predicted[:count], kind="stable")
    ranked, wanted = predicted[order], predicted[count:]
    nearest = ranked[np.searchsorted(ranked, wanted).clip(max=count - 1)]
    first, end = np.searchsorted(ranked, nearest), np.searchsorted(ranked, nearest, side="right")
    # Donors that are equally near share the applications between them.
    return np.asarray(order[np.random.default_rng(0).integers(first, end)])
