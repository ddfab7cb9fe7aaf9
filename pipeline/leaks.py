"""The screen for columns that give the outcome away.

No single measure tells a leak from a strong predictor: an honest flag can reach an AUC of 0.86,
and interest received 0.53. So each sign looks for a trace that only hindsight leaves, and the
weaker signs count only with a name that fits or with a tie to another leak.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc
from scipy.stats import rankdata

from scoretrail.ledger.tapes import vocabulary

Flags = NDArray[np.bool_]
Leaks = Iterator[tuple[str, str]]

_PER_CLASS = 2_000
"""Rows of each class on which strength is measured. Rare marks are counted on all rows."""
_FEWEST = 10
_CHANCE = 1e-6
_LEVELS = 24
_PAIRS = 120
_DAYS_IN_MONTH = 30.4375


def screen(
    features: pd.DataFrame, bad: NDArray[Any], dates: pd.Series | None, confirmed: frozenset[str]
) -> dict[str, str]:
    """The columns to leave out, each with its reason. `dates` are the dates of origination."""
    bad = np.asarray(bad, dtype=bool)
    features = features.reset_index(drop=True)
    found = {name: vocabulary.SERVICING for name in features if vocabulary.is_servicing(name)}

    def note(leaks: Leaks) -> None:
        for name, reason in leaks:
            found.setdefault(name, reason)

    if dates is None:
        days = features.select_dtypes("datetime")
        dates = next((days[name] for name in days if vocabulary.is_origination(name)), None)
    if dates is not None:
        note(_later_dates(features, dates.reset_index(drop=True)))
    if min(bad.sum(), (~bad).sum()) >= _FEWEST:
        note(_one_sided(features, bad))
        draw = np.random.default_rng(0).permutation
        rows = np.concatenate([draw(np.flatnonzero(side))[:_PER_CLASS] for side in (bad, ~bad)])
        sample, outcome = features.iloc[rows], bad[rows]
        note(_restating(sample, outcome))
        amounts = Amounts(sample, outcome)
        note(amounts.telling_ratios())
        note(amounts.matches(set(found)))
        note(amounts.second_readings())
        note(amounts.parts_of(set(found)))
    note(_companions(features, list(found)))
    return {name: found[name] for name in features if name in found and name not in confirmed}


def _strength(score: NDArray[Any], bad: Flags) -> float:
    """The AUC in either direction, over rows with a score. One half where too few have one."""
    known = ~np.isnan(score)
    bad = bad[known]
    bads, goods = int(bad.sum()), int((~bad).sum())
    if min(bads, goods) < _FEWEST:
        return 0.5
    auc = float((rankdata(score[known])[bad].sum() - bads * (bads + 1) / 2) / (bads * goods))
    return max(auc, 1 - auc)


def _later_dates(features: pd.DataFrame, dates: pd.Series) -> Leaks:
    numbers = features.select_dtypes("number")
    for name in features.select_dtypes("datetime"):
        months = (features[name] - dates).dropna().dt.days / _DAYS_IN_MONTH
        # A month's grace, as origination is often given as the first of its month.
        if (later := (months > 1.05).mean()) > 0.05:
            # A date that follows from the term, such as maturity, was known from the start.
            terms = (numbers[term][months.index] * k for term in numbers for k in (1, 12))
            agreed = len(months) > 0.95 * len(dates) and (
                np.ptp(months) < 1.5 or any(((months - t).abs() < 1.5).mean() > 0.99 for t in terms)
            )
            if not agreed:
                yield name, f"{later:.0%} of its dates are after the loan was made"


def _one_sided(features: pd.DataFrame, bad: Flags) -> Leaks:
    for name, column in features.items():
        filled = column.notna().to_numpy()
        marks = {"filled": filled, "empty": ~filled}
        if column.dtype.kind == "f":
            marks["non-zero"] = filled & (column != 0).to_numpy()
        codes = pd.factorize(column)[0]
        if filled.any():
            marks["set"] = filled & (codes != np.bincount(codes[filled]).argmax())
        odds = 20 if vocabulary.hints_at_servicing(name) else 100
        for what, mark in marks.items():
            if _only_for(mark, bad, least=0, odds=odds):
                yield name, f"{what} almost only for bad loans"
            # A safe segment with no default is commonplace, unless it is most of the good loans.
            elif _only_for(mark, ~bad, least=0.7 if what == "set" else 0.5):
                yield name, f"{what} almost only for good loans"


def _only_for(mark: Flags, side: Flags, least: float, odds: int = 100) -> bool:
    """Whether the mark is on at least a share of one class, and all but never on the other."""
    marked, hits, size = int(mark.sum()), int((mark & side).sum()), int(side.sum())
    share, strays, others = hits / size, marked - hits, len(side) - size
    # In a small class, a mark that is merely rare is often absent.
    if share < max(least, odds * strays / others, 30 / others) or hits < 0.8 * marked:
        return False
    return bool(bdtrc(hits - 1, marked, size / len(side)) < _CHANCE)


def _companions(features: pd.DataFrame, leaks: list[str]) -> Leaks:
    """Columns of the same rare event as a leak, such as the amount beside a settlement's date."""
    filled = features.notna()
    events = {
        filled[n].to_numpy().tobytes(): n for n in leaks if 1 < filled[n].sum() < len(filled) / 2
    }
    for name in features:
        if leak := events.get(filled[name].to_numpy().tobytes()):
            yield name, f"filled for the very same loans as {leak}, a leak"


def _restating(sample: pd.DataFrame, bad: Flags) -> Leaks:
    half = np.arange(len(bad)) % 2
    fewer = min(bad.sum(), (~bad).sum())  # With few loans in a class, luck reaches higher.
    for name, column in sample.items():
        levels = pd.factorize(column)[0] + 1
        if column.dtype.kind in "fM" and levels.max() > _LEVELS:
            bands = min(_LEVELS, len(bad) // 10)
            levels = np.ceil(column.rank(pct=True) * bands).fillna(0).to_numpy(int)
        # Each half is scored by the other's rates, or rare levels would predict themselves.
        cells, size = 2 * levels + half, 2 * levels.max() + 2
        rates = (np.bincount(cells, bad, size) + bad.mean()) / (np.bincount(cells, None, size) + 1)
        score = rates[cells ^ 1]
        strength = _strength(score, bad)
        if strength >= 1 - 0.03 * fewer / (fewer + 30):
            yield name, f"restates the outcome (AUC {strength:.2f} by itself)"
        elif _only_for(score > 0.97, bad, least=0.5):
            yield name, "most bad loans have values that good loans almost never have"
        elif strength >= 0.85 and vocabulary.hints_at_servicing(name):
            yield name, f"named like a servicing figure, and has an AUC of {strength:.2f} by itself"


class Amounts:
    """The columns that could be money or scores, for leaks that show only beside another column."""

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
        self._ties = [_correlations(rankdata(rows, axis=0)) for rows in self._classes]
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

    def telling_ratios(self) -> Leaks:
        """Amounts that follow another in one class and leave it in the other: repaid and lent."""
        telling = []
        for name, base, ratio in self._pairs(0.85):
            strength = _strength(ratio, self._bad)
            least = 0.8 if vocabulary.hints_at_servicing(name) else 0.88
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
            strength = _strength(self._logs[:, leak], self._bad)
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
                    adds = (np.abs(rest[within]) < 0.03).mean() > 0.8 and within.sum() >= _FEWEST
                    if adds and self._names[part] not in self._honest:
                        yield self._names[part], f"is part of {self._names[total]}, a leak"


def _correlations(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    centred = columns - columns.mean(axis=0)
    scaled = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    return np.asarray(scaled.T @ scaled)
