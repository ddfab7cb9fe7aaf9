"""Leaks that show only beside another amount."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import scipy

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.leaks.strength import FEWEST, Leaks, strength_of

_NOT_NEGATIVE_SHARE = 0.8
"""A column of numbers is an amount if more than this share of its cells are 0 or more."""
_FEW_VALUES = 20
"""An amount with no more values than this is not compared with another."""
_LOG_FLOOR = 1e-3
"""This share of an amount's mean gives zero a logarithm, whatever the currency."""
_MOST_PAIRS = 120
_SURE_ERRORS = 5
"""The standard errors by which an AUC must exceed one half, since it is the best of many pairs."""

_RATIO_CORRELATION = 0.85
_RATIO_AUC, _RATIO_AUC_IF_CHANGING, _RATIO_AUC_ALONE = 0.88, 0.8, 0.97
_RATIO_SCATTER = 1.5

_MATCH_CORRELATION, _MATCH_TOLERANCE = 0.5, 0.01
_MATCH_SHARE, _MATCH_FACTOR = 0.6, 4

_READING_CORRELATION, _READING_AUC = 0.2, 0.8
_SCORE_SPREAD = 0.2
"""A score differs from money in that its spread is under this share of its median."""
_READING_SHIFT, _READING_WIDENING = 1.5, 1.15

_ROUNDING = 0.03
"""What may be left of a total when its rounded parts are taken from it."""
_WITHIN_SHARE, _FITTING_SHARE, _ADDING_SHARE, _OWN_ADDING_SHARE = 0.99, 0.98, 0.9, 0.8


class Amounts:
    """The columns that could be money or scores, and the rules that compare them."""

    def __init__(self, sample: pd.DataFrame, bad: Flags) -> None:
        numbers = sample.select_dtypes("number").replace([np.inf, -np.inf], np.nan)
        usable = ((numbers >= 0).mean() > _NOT_NEGATIVE_SHARE) & (numbers.nunique() > 1)
        self._values = numbers.loc[:, usable].where(lambda values: values >= 0)
        self._names: list[str] = list(self._values)
        self._bad = bad
        self._honest: set[str] = set()
        """The amounts that a leak was measured against. Later rules do not blame them."""
        values = self._values.to_numpy(float)
        self._logs = np.log(values + _LOG_FLOOR * np.nanmean(values, axis=0) + 1e-300)
        filled = np.where(np.isnan(values), np.nanmedian(self._logs, axis=0), self._logs)
        self._bads, self._goods = filled[bad], filled[~bad]
        self._among_bads = _rank_correlations(self._bads)
        self._among_goods = _rank_correlations(self._goods)
        self._varied = self._values.nunique().to_numpy() > _FEW_VALUES
        self._both_varied = self._varied[:, None] & self._varied

    def telling_ratios(self, changing: Collection[str]) -> Leaks:
        """An amount is a leak if it follows another for one outcome only, as repaid does lent.

        Their ratio must have an AUC of 0.88, or 0.8 if the amount may change. An honest ratio, such
        as loan to value, is about as scattered for both outcomes. So under an AUC of 0.97 it must
        also be 1.5 times as scattered for one of them.
        """
        telling = []
        for suspect, base in self._pairs(_RATIO_CORRELATION):
            name, ratio = self._names[suspect], self._logs[:, suspect] - self._logs[:, base]
            strength = strength_of(ratio, self._bad)
            least = _RATIO_AUC_IF_CHANGING if name in changing else _RATIO_AUC
            if strength >= least and self._is_sure(strength):
                narrow, wide = sorted(np.nanstd(ratio[side]) for side in (self._bad, ~self._bad))
                if wide > _RATIO_SCATTER * narrow or strength >= _RATIO_AUC_ALONE:
                    telling.append((strength, name, self._names[base]))
        blamed = {name for _, name, _ in telling}
        for strength, name, other in sorted(telling, reverse=True):
            if other not in blamed:
                self._honest.add(other)
                yield name, f"its ratio to {other} gives the outcome away (AUC {strength:.2f})"

    def matches(self, leaks: set[str]) -> Leaks:
        """An amount is a leak if it equals another for one outcome only.

        A last payment so equals the instalment. The two must agree within 1% for over 60% of one
        outcome's loans, and four times as often as for the other's.
        """
        for suspect, base in self._pairs(_MATCH_CORRELATION):
            name, other = self._names[suspect], self._names[base]
            if other in leaks or name in self._honest:
                continue
            own, others = self._values[name].to_numpy(), self._values[other].to_numpy()
            same = (np.abs(own - others) <= _MATCH_TOLERANCE * others) & (others > 0)
            rare, usual = sorted(same[side].mean() for side in (self._bad, ~self._bad))
            auc = (1 + usual - rare) / 2
            if usual > _MATCH_SHARE and usual > _MATCH_FACTOR * rare and self._is_sure(auc):
                yield name, f"equals {other} for most loans of one outcome and few of the other"

    def second_readings(self) -> Leaks:
        """A score is a leak if it stays near another for good loans, and moves off for bad ones.

        It was then taken again later. For good loans it is also spread more widely than the first
        reading, and it must have an AUC of 0.8 by itself.
        """
        bads, goods = self._values[self._bad], self._values[~self._bad]
        median = goods.median().to_numpy()
        spread = (goods.quantile(0.84) - goods.quantile(0.16)).to_numpy() / 2  # One sigma.
        shift = np.abs(median - bads.median().to_numpy())
        # Each matrix has a row for the later reading, and a column for the first.
        related = (self._among_goods > _READING_CORRELATION) & self._both_varied
        is_score = spread < _SCORE_SPREAD * median
        stays_near = np.abs(median[:, None] - median) < spread
        moves_off = shift[:, None] - shift > _READING_SHIFT * spread
        is_wider = spread[:, None] > _READING_WIDENING * spread
        pairs = np.argwhere(related & is_score & stays_near & moves_off & is_wider)
        for later, first in pairs[:_MOST_PAIRS]:
            strength = strength_of(self._logs[:, later], self._bad)
            if strength >= _READING_AUC and self._is_sure(strength):
                yield self._names[later], f"looks like a later reading of {self._names[first]}"

    def parts_of(self, leaks: set[str]) -> Leaks:
        """Amounts are leaks if they add up to one, as interest and fees do to the total received.

        They must add up for over 90% of the loans that have a total, and for over 80% of those that
        have the part.
        """
        values = self._values.fillna(0).to_numpy(float)
        for place, name in enumerate(self._names):
            if name not in leaks or not self._varied[place]:
                continue
            total = values[:, place]
            parts, rest = _taken_apart(total, values)
            adds_up = np.abs(rest) < _ROUNDING
            if not adds_up[total > 0].mean() > _ADDING_SHARE:
                continue
            for part in parts:
                own = adds_up[values[:, part] > 0]
                is_part = own.mean() > _OWN_ADDING_SHARE and len(own) >= FEWEST
                if is_part and self._names[part] not in self._honest:
                    yield self._names[part], f"is part of {name}, a leak"

    def _pairs(self, least_correlation: float) -> Sequence[Ints]:
        """The places of amounts that are correlated within either outcome.

        The first of each pair is the suspect: the one that differs more between the outcomes.
        """
        steps = np.linspace(0.02, 0.98, 25)
        bads, goods = (np.quantile(rows, steps, axis=0) for rows in (self._bads, self._goods))
        difference = np.square(bads - goods).mean(axis=0)
        correlation = np.maximum(self._among_bads, self._among_goods)
        is_suspect = difference[:, None] > difference
        pairs = np.argwhere((correlation > least_correlation) & is_suspect & self._both_varied)
        likeliest = sorted(pairs, key=lambda p: -difference[p[0]] * correlation[p[0], p[1]])
        return likeliest[:_MOST_PAIRS]

    def _is_sure(self, auc: float) -> bool:
        error = np.sqrt((1 / len(self._bads) + 1 / len(self._goods)) / 12)
        return bool(auc - 0.5 > _SURE_ERRORS * error)


def _taken_apart(total: Floats, amounts: Floats) -> tuple[list[int], Floats]:
    """Takes the largest amount that still fits from the total, until none does.

    Returns their places, and what is left. A copy of the total is no part of it.
    """
    at_most = total * 1.001 + 0.01  # It allows for rounding.
    smaller = np.flatnonzero((amounts <= at_most[:, None]).mean(axis=0) > _WITHIN_SHARE)
    parts, rest = [], total
    for place in sorted(smaller, key=lambda place: -amounts[:, place].sum()):
        amount = amounts[:, place]
        is_copy = np.isclose(amount, total, rtol=_MATCH_TOLERANCE).mean() > 0.5
        if not is_copy and (rest - amount > -_ROUNDING).mean() > _FITTING_SHARE:
            parts.append(int(place))
            rest = rest - amount
    return parts, rest


def _rank_correlations(columns: Floats) -> Floats:
    ranks = scipy.stats.rankdata(columns, axis=0)
    centred = ranks - ranks.mean(axis=0)
    scaled = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    return np.asarray(scaled.T @ scaled)
