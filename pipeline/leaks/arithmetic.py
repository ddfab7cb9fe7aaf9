"""Columns that their own numbers give away: serial numbers, and what is left of a leak."""

import numpy as np
import pandas as pd

from scoretrail.pipeline.leaks.strength import Leaks

_ROWS, _VARIED = 40, 10
_REPEATS = 10
"""A measure that chance would repeat this often, and that never repeats, is a serial number."""


def serial_numbers(features: pd.DataFrame) -> Leaks:
    for name, column in features.select_dtypes("number").items():
        is_serial = column.notna().all() and column.is_unique and not (column % 1).any()
        pairs = len(column) * (len(column) - 1) / 2
        # Of all ways to fill a range, an even spread repeats the least.
        if is_serial and pairs >= _REPEATS * (column.max() - column.min() + 1):
            yield str(name), "an identifier"


def remainders(features: pd.DataFrame, leaks: pd.DataFrame) -> Leaks:
    """Amounts that differ from another by a leak, as a balance does from the amount lent.

    Of the two, the one that was known at application is the rounder, with fewer distinct values.
    """
    distinct = features.select_dtypes("number").nunique()
    names = [str(name) for name in distinct.index[distinct > 1]]
    for leak, amounts in leaks.select_dtypes("number").items():
        rows = np.flatnonzero(amounts.fillna(0).to_numpy())
        if len(rows) < _ROWS or amounts.nunique() <= _VARIED:
            continue
        rows = np.random.default_rng(0).choice(rows, _ROWS, replace=False)
        agreed = np.zeros((len(names), len(names)))
        for values, amount in zip(
            features.iloc[rows][names].to_numpy(float), amounts.to_numpy()[rows], strict=True
        ):
            # A copy of the leak differs by it from any column that is mostly zero.
            values = np.where(np.isfinite(values) & (values != 0), values, np.nan)
            agreed += abs(values[:, None] - values - amount) < min(0.02, abs(amount) / 100)
        for pair in np.argwhere(agreed >= 0.8 * _ROWS):
            known, name = sorted((names[place] for place in pair), key=distinct.get)
            yield name, f"differs from {known} by {leak}, a leak"
