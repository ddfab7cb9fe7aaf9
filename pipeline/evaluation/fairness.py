"""Outcomes by protected group. The model never sees these columns.

A group's approval ratio is its approval rate over that of the most approved group of its column.
It depends on the cut-off, and nears 1 as more are approved. So it is taken at a policy's cut-off,
or else over the approval rates at which lenders work.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from scoretrail.ledger.formats.facts import Facts
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.statistics import among, auc, mean, rarer_count
from scoretrail.pipeline.evaluation.disparity_figures import FOUR_FIFTHS
from scoretrail.pipeline.evaluation.figures import (
    MIN_COMPARED,
    ApprovalRatios,
    Group,
    GroupRatio,
    Proxy,
)
from scoretrail.pipeline.features.ages import AgeForm

MAX_GROUPS = 12
MIN_SHOWN = 5  # a smaller group would tell of single borrowers, and cannot be erased

OLDER = "62 and over"
"""The applicants whom Regulation B calls elderly."""
_AGES = {25: "24 and under", 40: "25 to 39", 62: "40 to 61", 200: OLDER}
APPROVAL_RATES = (0.5, 0.6, 0.7, 0.8, 0.9)
USUAL_APPROVAL_RATE = 0.8
"""For a figure that needs one cut-off, where no policy gives it."""
PROXY_AUC = 0.8


def with_age_bands(
    table: pd.DataFrame, ages: Mapping[str, Facts], days: pd.Series | None
) -> pd.DataFrame:
    """With each of the columns `ages` in bands, as the applicants' ages were on those days."""
    banded = table.copy()
    dates = None if days is None else pd.Series(days.to_numpy(), table.index)
    for name in (name for name in table if name in ages):
        years = _years(table[name], ages[name], dates)
        if years is not None:
            bands = pd.cut(years, [0, *_AGES], right=False, labels=list(_AGES.values()))
            banded[name] = bands.astype("str")
    return banded


def _years(cells: pd.Series, facts: Facts, dates: pd.Series | None) -> pd.Series | None:
    if cells.dtype.kind == "M":
        if dates is None:
            return None
        birthdays, days = (each.dt.month * 100 + each.dt.day for each in (cells, dates))
        return dates.dt.year - cells.dt.year - (days < birthdays)
    form = AgeForm.of_numbers(cells.to_numpy(), facts) if cells.dtype.kind == "f" else None
    if form is None:
        return None
    if form.is_birth_year:
        return None if dates is None else dates.dt.year - cells
    return cells / form.per_year


def labels_of(cells: pd.Series) -> pd.Series:
    """Quartiles of a quantity, or else the commonest values and the rest."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        cells = cells.dt.year
    if not pd.api.types.is_numeric_dtype(cells):
        labels = cells.astype(object).map(str, na_action="ignore")
    elif cells.nunique() <= MAX_GROUPS:
        labels = _in_words(cells)
    else:
        bands = cells.groupby(pd.qcut(cells, 4, labels=False, duplicates="drop").fillna(0))
        low, high = (_in_words(bands.transform(end)) for end in ("min", "max"))
        labels = (low + " to " + high).where(cells.notna())
    labels = labels.astype(object).fillna("(missing)")
    sizes = labels.value_counts()
    return labels.where(labels.isin(sizes[sizes >= MIN_SHOWN].index[:MAX_GROUPS]), "(others)")


def _in_words(numbers: pd.Series) -> pd.Series:
    spell = partial(np.format_float_positional, precision=6, fractional=False, trim="-")
    return numbers.map({each: spell(float(each)) for each in numbers.dropna().unique()}).astype(
        "str"
    )


def by_group(
    protected: pd.DataFrame, bad: Ints, pds: Floats, declined: Flags, weights: Floats | None = None
) -> list[Group]:
    def share(flags: Flags, rows: Flags) -> float | None:
        return mean(flags[rows], among(weights, rows)) if rows.any() else None

    found = []
    for column in protected.columns:
        codes, labels = pd.factorize(labels_of(protected[column].reset_index(drop=True)), sort=True)
        sizes = np.bincount(codes)
        approved = np.bincount(codes, ~declined * (1 if weights is None else weights))
        rates = approved / np.bincount(codes, weights)
        highest = rates[sizes >= MIN_COMPARED].max(initial=0)
        for code in np.flatnonzero(sizes >= MIN_SHOWN):
            rows, is_compared = codes == code, sizes[code] >= MIN_COMPARED and highest > 0
            own, is_ranked = among(weights, rows), rarer_count(bad[rows]) >= MIN_SHOWN
            found.append(
                Group(
                    column=str(column),
                    value=str(labels[code]),
                    rows=sizes[code],
                    bads=bad[rows].sum(),
                    approval_rate=rates[code],
                    approval_ratio=rates[code] / highest if is_compared else None,
                    goods_declined=share(declined, rows & (bad == 0)),
                    bads_approved=share(~declined, rows & (bad == 1)),
                    mean_pd=mean(pds[rows], own),
                    bad_rate=mean(bad[rows], own),
                    auc=auc(bad[rows], pds[rows], own) if is_ranked else None,
                )
            )
    return found


def cutoff_approving(rate: float, pds: Floats, weights: Floats | None) -> float:
    """The cut-off that comes nearest to this approval rate. Equal PDs stay on one side."""
    levels, places = np.unique(pds, return_inverse=True)
    below = np.append(0, np.cumsum(np.bincount(places, weights)))
    between = np.concatenate([[0], (levels[:-1] + levels[1:]) / 2, [1]])
    return float(between[np.abs(below / below[-1] - rate).argmin()])


def ratios_at(
    cutoffs: Sequence[float], protected: pd.DataFrame, pds: Floats, weights: Floats | None
) -> list[ApprovalRatios]:
    """One for each cut-off. It lists only the groups that are large enough to compare."""
    each_row = np.ones(len(pds)) if weights is None else weights
    labels = {
        str(column): np.unique(labels_of(cells).to_numpy(dtype=str), return_inverse=True)
        for column, cells in protected.reset_index(drop=True).items()
    }
    found = []
    for cutoff in cutoffs:
        approved, groups = pds < cutoff, list[GroupRatio]()
        for column, (values, codes) in labels.items():
            approved_loans = np.bincount(codes, np.where(approved, each_row, 0))
            rates = approved_loans / np.bincount(codes, each_row)
            compared = np.flatnonzero(np.bincount(codes) >= MIN_COMPARED)
            highest = rates[compared].max(initial=0)
            if highest > 0:
                groups += [
                    GroupRatio(column=column, value=values[n], ratio=rates[n] / highest)
                    for n in compared
                ]
        found.append(
            ApprovalRatios(cutoff=cutoff, approval_rate=mean(approved, weights), groups=groups)
        )
    return found


def ratio_cautions(ratios: Sequence[ApprovalRatios]) -> Iterator[str]:
    """One for each column that has a group under four fifths at any of these cut-offs."""
    low = [group for each in ratios for group in each.groups if group.ratio < FOUR_FIFTHS]
    low.sort(key=lambda group: group.ratio)
    for column in dict.fromkeys(group.column for group in low):
        lowest, *more = dict.fromkeys(group.value for group in low if group.column == column)
        figures = ", ".join(
            f"{group.ratio:.2f} when {each.approval_rate:.0%} of all are approved"
            for each in ratios
            for group in each.groups
            if (group.column, group.value) == (column, lowest)
        )
        others = f" Also under four fifths: {', '.join(more)}." if more else ""
        can = "can be" if len(ratios) > 1 else "are"
        yield (
            f"Applicants whose {column} is {lowest} {can} approved at under four fifths of the "
            f"rate of the most approved group. The ratio is {figures}.{others}"
        )


def proxy_cautions(proxies: Sequence[Proxy]) -> Iterator[str]:
    for proxy in proxies:
        if proxy.auc >= PROXY_AUC:
            yield (
                f"The features tell whose {proxy.column} is {proxy.group} with an AUC of "
                f"{proxy.auc:.2f}, above all by {proxy.strongest}. They could stand in for it."
            )
