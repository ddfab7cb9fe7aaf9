"""The rules that need no outcome, and so may look at every row before the test rows are set apart.

A column is left out if it is a serial number, differs from another column by a leak, restates the
date of origination, or grows with the age of the loan.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from scoretrail.pipeline.leaks.strength import Leaks

_EXPECTED_REPEATS = 10


def serial_numbers(features: pd.DataFrame) -> Leaks:
    """Whole numbers are an identifier if none repeats where chance would have repeated ten."""
    for name, column in features.select_dtypes("number").items():
        if column.notna().all() and column.is_unique and not (column % 1).any():
            pairs = len(column) * (len(column) - 1) / 2
            # Of all ways to fill a range, an even spread repeats the least: one pair in its size.
            if pairs >= _EXPECTED_REPEATS * (column.max() - column.min() + 1):
                yield str(name), "an identifier"


_TRIED_ROWS, _AGREEING_SHARE = 40, 0.8
_FEW_AMOUNTS = 10
_ROUNDING = 0.02


def remainders(features: pd.DataFrame, leaks: pd.DataFrame) -> Leaks:
    """An amount is a leak if it differs from another by a leak, as a balance does from the loan.

    That must hold, to two cents and to 1%, in 80% of a sample of rows where the leak is not zero.
    Of the two amounts, the one that was known at application has fewer distinct values.
    """
    distinct = features.select_dtypes("number").nunique()
    names = [str(name) for name in distinct.index[distinct > 1]]
    for leak, amounts in leaks.select_dtypes("number").items():
        rows = np.flatnonzero(amounts.fillna(0).to_numpy())
        if len(rows) < _TRIED_ROWS or amounts.nunique() <= _FEW_AMOUNTS:
            continue
        rows = np.random.default_rng(0).choice(rows, _TRIED_ROWS, replace=False)
        sample = features.iloc[rows][names].to_numpy(float)
        # Zeros do not count: a copy of the leak differs by it from any column that is mostly zero.
        sample = np.where(np.isfinite(sample) & (sample != 0), sample, np.nan)
        agreeing = np.zeros((len(names), len(names)))
        for values, amount in zip(sample, amounts.to_numpy()[rows], strict=True):
            differences = values[:, None] - values
            agreeing += abs(differences - amount) < min(_ROUNDING, abs(amount) / 100)
        for pair in np.argwhere(agreeing >= _AGREEING_SHARE * _TRIED_ROWS):
            known, name = sorted((names[place] for place in pair), key=distinct.get)
            yield name, f"differs from {known} by {leak}, a leak"


_MOST_ROWS, _FEWEST_ROWS, _FEWEST_DAYS = 20_000, 50, 4


class LifetimeLeaks(NamedTuple):
    """Each column with the reason to leave it out."""

    calendar: dict[str, str]
    growing: dict[str, str]
    """These were written after the decision, so they also tell on other columns."""


def lifetime_leaks(features: pd.DataFrame, dates: pd.Series) -> LifetimeLeaks:
    """The columns that follow `dates`, the dates of origination."""
    rows = np.sort(np.random.default_rng(0).permutation(len(dates))[:_MOST_ROWS])
    features, dates = (each.iloc[rows].reset_index(drop=True) for each in (features, dates))
    found = LifetimeLeaks({}, {})
    for name, column in features.select_dtypes(exclude="datetime").items():
        known = column.notna() & dates.notna()
        values, days = column[known], dates[known]
        if len(values) < _FEWEST_ROWS or values.nunique() < 2 or days.nunique() < _FEWEST_DAYS:
            continue
        if _counts_time(values, days) or _is_fixed_by_day(values, days) or _is_period(values, days):
            found.calendar[str(name)] = (
                "restates the date of origination, so later loans would lie outside its range"
            )
        elif values.dtype.kind == "f" and _accumulates(values.abs(), days):
            found.growing[str(name)] = (
                "grows with the age of the loan, so it was not known at application"
            )
    return found


_TIME_CORRELATION = 0.95


def _counts_time(values: pd.Series, days: pd.Series) -> bool:
    """Whether a number's rank correlation with the date is beyond 0.95, either way."""
    if values.dtype.kind != "f":
        return False
    return bool(abs(values.rank().corr(days.rank())) > _TIME_CORRELATION)


_NEARLY_CONSTANT, _DISAGREEMENT = 0.9, 0.03


def _is_fixed_by_day(values: pd.Series, days: pd.Series) -> bool:
    """Whether the loans of one day agree on the value, as they do on a weekday or a month.

    They may disagree 3% as often as any loan differs from the commonest value.
    """
    commonest = values.value_counts(normalize=True).iloc[0]
    first_of_day = values.groupby(days).transform("first")[days.duplicated()]
    if len(first_of_day) < _FEWEST_ROWS or commonest >= _NEARLY_CONSTANT:
        return False
    agreeing = (first_of_day == values[first_of_day.index]).mean()
    return bool(1 - agreeing < _DISAGREEMENT * (1 - commonest))


_LOANS_PER_PERIOD, _UNEXPLAINED = 10, 0.1


def _is_period(values: pd.Series, days: pd.Series) -> bool:
    """Whether a few values explain over 90% of the order of the dates, as a quarter's name does."""
    order = days.rank()
    unexplained = (order - order.groupby(values).transform("mean")).var() / order.var()
    return bool(values.nunique() <= len(values) / _LOANS_PER_PERIOD and unexplained < _UNEXPLAINED)


_YOUNGEST_FROM, _OLDEST_UP_TO = 0.95, 0.3
"""Quantiles of the date of origination."""
_YOUNG_TO_OLD, _AGE_CORRELATION = 0.3, 0.3


def _accumulates(amounts: pd.Series, days: pd.Series) -> bool:
    """Whether an amount rises with a loan's age, and is small on the youngest loans.

    Most old loans must have it, and the youngest under 30% as much as they do.
    """
    youngest = amounts[days >= days.quantile(_YOUNGEST_FROM)]
    oldest = amounts[days <= days.quantile(_OLDEST_UP_TO)]
    return bool(
        youngest.mean() < _YOUNG_TO_OLD * oldest.mean()
        and (oldest > 0).mean() > 0.5
        and amounts.rank().corr(days.rank()) < -_AGE_CORRELATION
    )
