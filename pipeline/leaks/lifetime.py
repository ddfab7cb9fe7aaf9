"""Columns that restate when a loan was made, or that grow as it runs. No outcome is needed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_ROWS, _FEWEST = 20_000, 50


class LifetimeLeaks(NamedTuple):
    """Each column with the reason to leave it out."""

    calendar: dict[str, str]
    growing: dict[str, str]
    """These were written after the decision, so they also tell on other columns."""


def lifetime_leaks(features: pd.DataFrame, dates: pd.Series) -> LifetimeLeaks:
    rows = np.sort(np.random.default_rng(0).permutation(len(dates))[:_ROWS])
    features, dates = (each.iloc[rows].reset_index(drop=True) for each in (features, dates))
    found = LifetimeLeaks({}, {})
    for name, column in features.select_dtypes(exclude="datetime").items():
        known = column.notna() & dates.notna()
        values, days = column[known], dates[known]
        if len(values) < _FEWEST or values.nunique() < 2 or days.nunique() < 4:
            continue
        if _restates(values, days):
            found.calendar[str(name)] = (
                "restates the date of origination, so later loans would lie outside its range"
            )
        elif values.dtype.kind == "f" and _accumulates(values.abs(), days):
            found.growing[str(name)] = (
                "grows with the age of the loan, so it was not known at application"
            )
    return found


def _restates(values: pd.Series, days: pd.Series) -> bool:
    order = days.rank()
    if values.dtype.kind == "f" and abs(values.rank().corr(order)) > 0.95:
        return True
    # A period, a weekday or a month of the year: the loans of one day agree on it.
    commonest = values.value_counts(normalize=True).iloc[0]
    same_day = values.groupby(days).transform("first")[days.duplicated()]
    agreed = (same_day == values[same_day.index]).mean()
    if len(same_day) >= _FEWEST and 1 - agreed < 0.03 * (1 - commonest) and commonest < 0.9:
        return True
    within = (order - order.groupby(values).transform("mean")).var() / order.var()
    return bool(values.nunique() <= len(values) / 10 and within < 0.1)


def _accumulates(amounts: pd.Series, days: pd.Series) -> bool:
    """Near nothing on the youngest loans, and larger the older they are."""
    youngest, oldest = (
        amounts[rows] for rows in (days >= days.quantile(0.95), days <= days.quantile(0.3))
    )
    small = youngest.mean() < 0.3 * oldest.mean() and (oldest > 0).mean() > 0.5
    return bool(small and amounts.rank().corr(days.rank()) < -0.3)
