"""Leaks that show only beside another column."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from scoretrail.pipeline.core.arrays import Flags
from scoretrail.pipeline.leaks.strength import FEWEST, Leaks, strength_of

_PAIRS = 120


class Amounts:
    """The columns that could be money or scores."""

    def __init__(self, sample: pd.DataFrame, bad: Flags) -> None:
        numbers = sample.select_dtypes("number").replace([np.inf, -np.inf], np.nan)
        usable = ((numbers >= 0).mean() > 0.8) & (numbers.nunique() > 1)
        self._values = numbers.loc[:, usable].where(lambda values: values >= 0)
        self._names: list[str] = list(self._values)
        self._bad = bad
        self._honest: set[str] = set()
        values = self._values.to_numpy(float)
        # A floor in proportion to each column gives zero a logarithm, whatever the currency.
        self._logs = np.log(values + 1e-3 * np.nanmean(values, axis=0) + 1e-300)
        filled = np.where(np.isnan(values), np.nanmedian(self._logs, axis=0), self._logs)
        self._classes = filled[bad], filled[~bad]
        self._ties = [_correlations(scipy.stats.rankdata(rows, axis=0)) for rows in self._classes]
        self._varied = self._values.nunique().to_numpy() > 20
        self._both_varied = self._varied[:, None] & self._varied

    def _pairs(self, tie: float) -> Iterator[tuple[str, str, NDArray[np.float64]]]:
        """Columns tied in either class, first the one that differs more between the classes."""
        steps = np.linspace(0.02, 0.98, 25)
        bads, goods = (np.quantile(rows, steps, axis=0) for rows in self._classes)
        moved = np.square(bads - goods).mean(axis=0)
        ties = np.maximum(*self._ties)
        pairs = np.argwhere((ties > tie) & (moved[:, None] > moved) & self._both_varied)
        for leak, base in sorted(pairs, key=lambda p: -moved[p[0]] * ties[p[0], p[1]])[:_PAIRS]:
            yield self._names[leak], self._names[base], self._logs[:, leak] - self._logs[:, base]

    def telling_ratios(self, changing: Collection[str]) -> Leaks:
        """Amounts that follow another in one class and leave it in the other: repaid and lent."""
        telling = []
        for name, base, ratio in self._pairs(0.85):
            strength = strength_of(ratio, self._bad)
            least = 0.8 if name in changing else 0.88
            if strength >= least and self._is_sure(strength):
                # An honest ratio, such as loan to value, is about as scattered in both classes.
                narrow, wide = sorted(np.nanstd(ratio[side]) for side in (self._bad, ~self._bad))
                if wide > 1.5 * narrow or strength >= 0.97:
                    telling.append((strength, name, base))
        blamed = {name for _, name, _ in telling}
        for strength, name, base in sorted(telling, reverse=True):
            if base not in blamed:
                self._honest.add(base)
                yield name, f"its ratio to {base} gives the outcome away (AUC {strength:.2f})"

    def matches(self, leaks: set[str]) -> Leaks:
        """Amounts that equal another in one class only, as a last payment does an instalment."""
        for name, base, _ in self._pairs(0.5):
            if base not in leaks and name not in self._honest:
                left, right = self._values[name].to_numpy(), self._values[base].to_numpy()
                same = (np.abs(left - right) <= 0.01 * right) & (right > 0)
                rare, usual = sorted(same[side].mean() for side in (self._bad, ~self._bad))
                if usual > 0.6 and usual > 4 * rare and self._is_sure((1 + usual - rare) / 2):
                    yield name, f"equals {base} for most loans of one outcome and few of the other"

    def _is_sure(self, strength: float) -> bool:
        """Whether a strength is too high to be the best of many pairs by luck."""
        return bool((strength - 0.5) * np.sqrt(12 / sum(1 / len(c) for c in self._classes)) > 5)

    def second_readings(self) -> Leaks:
        """Scores taken again later: still near the first for good loans, far off for bad ones."""
        bads, goods = self._values[self._bad], self._values[~self._bad]
        level, fallen = goods.median().to_numpy(), bads.median().to_numpy()
        spread = (goods.quantile(0.84) - goods.quantile(0.16)).to_numpy() / 2
        shift = np.abs(level - fallen)
        pairs = (self._ties[1] > 0.2) & self._both_varied
        pairs &= (np.abs(level[:, None] - level) < spread) & (spread < 0.2 * level)
        pairs &= (shift[:, None] - shift > 1.5 * spread) & (spread[:, None] > 1.15 * spread)
        for leak, base in np.argwhere(pairs)[:_PAIRS]:
            strength = strength_of(self._logs[:, leak], self._bad)
            if strength >= 0.8 and self._is_sure(strength):
                yield self._names[leak], f"looks like a later reading of {self._names[base]}"

    def parts_of(self, leaks: set[str]) -> Leaks:
        """Amounts that add up to a leak, as interest and fees do to the total received."""
        values = self._values.fillna(0).to_numpy(float)
        for total in [n for n, name in enumerate(self._names) if name in leaks and self._varied[n]]:
            whole = values[:, total]
            parts = np.flatnonzero((values <= whole[:, None] * 1.001 + 0.01).mean(axis=0) > 0.99)
            rest, chosen = whole, []
            # Take the largest part that still fits, until nothing is left of the total.
            for part in sorted(parts, key=lambda part: -values[:, part].sum()):
                copy = np.isclose(values[:, part], whole, rtol=0.01).mean() > 0.5
                if not copy and (rest - values[:, part] > -0.03).mean() > 0.98:
                    rest = rest - values[:, part]
                    chosen.append(part)
            if (np.abs(rest[whole > 0]) < 0.03).mean() > 0.9:
                for part in chosen:
                    within = values[:, part] > 0
                    adds = (np.abs(rest[within]) < 0.03).mean() > 0.8 and within.sum() >= FEWEST
                    if adds and self._names[part] not in self._honest:
                        yield self._names[part], f"is part of {self._names[total]}, a leak"


def _correlations(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    centred = columns - columns.mean(axis=0)
    scaled = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    return np.asarray(scaled.T @ scaled)
