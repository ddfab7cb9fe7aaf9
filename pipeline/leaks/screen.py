"""The screen for columns that give the outcome away.

No single measure tells a leak from a strong predictor: an honest flag can reach an AUC of 0.86,
and interest received 0.53. So each rule looks for a trace that only hindsight leaves. A column is
left out if:

- its facts say that it is written after the decision, or that it tells the calendar;
- its dates fall after the loan was made;
- it is filled, or takes some value, almost only for one outcome;
- it restates the outcome, with an AUC of over 0.97 by itself;
- it follows another amount for one outcome only, or is part of a leaked total;
- it is filled for the same loans as a leak, or is of a leak's family.

The bar is lower for a column whose facts say that it may change. With fewer than ten loans of
either outcome, the rules that need outcomes are skipped.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from scoretrail.ledger.formats.facts import NO_FACTS, Facts
from scoretrail.ledger.tapes.defaults import role_for
from scoretrail.pipeline.core.arrays import Flags, Floats
from scoretrail.pipeline.core.statistics import rarer_count
from scoretrail.pipeline.leaks.amounts import Amounts
from scoretrail.pipeline.leaks.strength import FEWEST, Leaks, strength_of

_SAMPLE_PER_OUTCOME = 2_000
"""The rows on which strength is measured. Rare marks are counted on all rows."""
_MOST_LEVELS = 24
"""A column with more values than this is judged by bands, and not value by value."""


def screen(
    features: pd.DataFrame,
    bad: NDArray[Any],
    dates: pd.Series | None,
    facts: Mapping[str, Facts],
    confirmed: frozenset[str],
    known: Collection[str] = (),
) -> dict[str, str]:
    """The columns to leave out, each with the reason of the first rule that caught it.

    `dates` are the dates of origination, and `known` names the leaks that are already left out.
    """
    bad = np.asarray(bad, dtype=bool)
    features = features.reset_index(drop=True)
    facts = {name: facts.get(name, NO_FACTS) for name in (*features, *known)}
    meanings = {name: facts[name].meaning.value for name in features}
    changing = {name for name in features if facts[name].timing.value}
    roles = {name: role_for(facts[name]) for name in features}
    found = {name: why for name, (role, why) in roles.items() if role == "after-outcome"}

    def note(leaks: Leaks) -> None:
        for name, reason in leaks:
            found.setdefault(name, reason)

    if dates is None:
        days = features.select_dtypes("datetime")
        dates = next((days[name] for name in days if meanings[name] == "origination"), None)
    if dates is not None:
        note(_later_dates(features, dates.reset_index(drop=True)))
    if rarer_count(bad) >= FEWEST:
        note(_one_sided(features, bad, changing))
        note(_values_of_bad_loans(features, bad))
        sample, outcomes = _sample(features, bad)
        note(_restating(sample, outcomes, changing))
        amounts = Amounts(sample, outcomes)
        note(amounts.telling_ratios(changing))
        note(amounts.matches(set(found)))
        note(amounts.second_readings())
        note(amounts.parts_of(set(found)))
    note(_filled_with(features, list(found)))
    leaks = [*sorted(known), *(name for name in found if name not in confirmed)]
    note(_relatives({name: each.family.value for name, each in facts.items()}, leaks))
    note((name, "named for the calendar") for name in features if meanings[name] == "calendar")
    return {name: found[name] for name in features if name in found and name not in confirmed}


def _sample(features: pd.DataFrame, bad: Flags) -> tuple[pd.DataFrame, Flags]:
    shuffled = np.random.default_rng(0).permutation
    sides = [shuffled(np.flatnonzero(side))[:_SAMPLE_PER_OUTCOME] for side in (bad, ~bad)]
    rows = np.concatenate(sides)
    return features.iloc[rows], bad[rows]


_DAYS_IN_MONTH = 30.4375
_GRACE_MONTHS = 1.05
"""Origination is often given as the first of its month."""
_LATER_SHARE = 0.05
_SCHEDULED_FILLED, _SCHEDULED_SHARE, _SCHEDULED_MONTHS = 0.95, 0.99, 1.5


def _later_dates(features: pd.DataFrame, dates: pd.Series) -> Leaks:
    """A date is a leak if it is after origination for over 5% of the loans, unless scheduled."""
    numbers = features.select_dtypes("number")
    for name in features.select_dtypes("datetime"):
        months = (features[name] - dates).dropna().dt.days / _DAYS_IN_MONTH
        later = (months > _GRACE_MONTHS).mean()
        if later > _LATER_SHARE and not _is_scheduled(months, numbers):
            yield name, f"{later:.0%} of its dates are after the loan was made"


def _is_scheduled(months: pd.Series, numbers: pd.DataFrame) -> bool:
    """Whether nearly all loans have the date, at a fixed distance or at the end of their term.

    Any column of numbers may be the term, in months or in years.
    """
    if len(months) <= _SCHEDULED_FILLED * len(numbers):
        return False
    terms = (numbers[name][months.index] * unit for name in numbers for unit in (1, 12))
    return np.ptp(months) < _SCHEDULED_MONTHS or any(
        ((months - term).abs() < _SCHEDULED_MONTHS).mean() > _SCHEDULED_SHARE for term in terms
    )


_RARITY, _RARITY_IF_CHANGING = 100, 20
_PURITY, _FEWEST_EXPECTED, _BY_CHANCE = 0.8, 30, 1e-6


def _only_for(mark: Flags, side: Flags, least_share: float, rarity: int = _RARITY) -> bool:
    """Whether a mark is on at least a share of one outcome's loans, and hardly any others.

    It must be `rarity` times as rare among the others, and 80% of the marked loans must have the
    outcome. A rare mark is often absent by luck, so at the same share 30 of the others would have
    had it, and chance must be under one in a million.
    """
    marked, hits, size = int(mark.sum()), int((mark & side).sum()), int(side.sum())
    strays, others = marked - hits, len(side) - size
    needed = max(least_share, rarity * strays / others, _FEWEST_EXPECTED / others)
    if hits / size < needed or hits < _PURITY * marked:
        return False
    return bool(bdtrc(hits - 1, marked, size / len(side)) < _BY_CHANCE)


_SHARE_OF_GOODS = {"filled": 0.5, "empty": 0.5, "non-zero": 0.5, "set": 0.7}


def _one_sided(features: pd.DataFrame, bad: Flags, changing: Collection[str]) -> Leaks:
    """A column is a leak if it is filled, empty, non-zero or set almost only for one outcome.

    A safe segment with no default is commonplace, so a mark of good loans must be on most of them.
    """
    for name, column in features.items():
        rarity = _RARITY_IF_CHANGING if name in changing else _RARITY
        for what, mark in _marks(column).items():
            if _only_for(mark, bad, least_share=0, rarity=rarity):
                yield name, f"{what} almost only for bad loans"
            elif _only_for(mark, ~bad, _SHARE_OF_GOODS[what]):
                yield name, f"{what} almost only for good loans"


def _marks(column: pd.Series) -> dict[str, Flags]:
    """A cell is "set" if it holds something other than the column's commonest value."""
    filled = column.notna().to_numpy()
    marks = {"filled": filled, "empty": ~filled}
    if column.dtype.kind == "f":
        marks["non-zero"] = filled & (column != 0).to_numpy()
    if filled.any():
        codes = pd.factorize(column)[0]
        marks["set"] = filled & (codes != np.bincount(codes[filled]).argmax())
    return marks


_VALUE_SHARE, _NEXT_BAD_RATE = 0.1, 0.6


def _values_of_bad_loans(features: pd.DataFrame, bad: Flags) -> Leaks:
    """A column is a leak if a tenth of the bad loans share a value that good loans hardly have.

    That may also be the end of an honest scale, but then the next value's bad rate is 60% or more.
    """
    for name, column in features.items():
        codes, values = pd.factorize(column)
        if 2 < len(values) <= _MOST_LEVELS:
            filled = codes >= 0
            rates = np.bincount(codes[filled], bad[filled]) / (np.bincount(codes[filled]) + 1)
            *_, second, worst = np.argsort(rates)
            if rates[second] < _NEXT_BAD_RATE and _only_for(codes == worst, bad, _VALUE_SHARE):
                yield name, "one of its values occurs almost only for bad loans"


_AUC_SHORTFALL, _SMALL_SAMPLE = 0.03, 30
_CERTAIN_RATE, _CERTAIN_SHARE = 0.97, 0.5
_AUC_IF_CHANGING = 0.85
_ROWS_PER_BAND = 10


def _restating(sample: pd.DataFrame, bad: Flags, changing: Collection[str]) -> Leaks:
    """A column is a leak if it predicts the outcome too well by itself.

    That takes an AUC of 0.97, or of 0.85 if it may change, or values that make a default all but
    certain for half of the bad loans. Luck reaches higher in a small sample, so with 30 loans of
    the rarer outcome the 0.97 becomes 0.985.
    """
    fewer = rarer_count(bad)
    too_strong = 1 - _AUC_SHORTFALL * fewer / (fewer + _SMALL_SAMPLE)
    for name, column in sample.items():
        rates = _rates_in_other_half(column, bad)
        strength = strength_of(rates, bad)
        if strength >= too_strong:
            yield name, f"restates the outcome (AUC {strength:.2f} by itself)"
        elif _only_for(rates > _CERTAIN_RATE, bad, _CERTAIN_SHARE):
            yield name, "most bad loans have values that good loans almost never have"
        elif strength >= _AUC_IF_CHANGING and name in changing:
            yield name, f"named like a servicing figure, and has an AUC of {strength:.2f} by itself"


def _rates_in_other_half(column: pd.Series, bad: Flags) -> Floats:
    """For each row, the bad rate of its value or band in the half of the rows that it is not in.

    In its own half, a rare value would predict itself.
    """
    levels = pd.factorize(column)[0] + 1  # A blank is 0.
    if column.dtype.kind in "fM" and levels.max() > _MOST_LEVELS:
        bands = min(_MOST_LEVELS, len(bad) // _ROWS_PER_BAND)
        levels = np.ceil(column.rank(pct=True) * bands).fillna(0).to_numpy(int)
    count, is_odd, found = levels.max() + 1, np.arange(len(bad)) % 2 == 1, np.empty(len(bad))
    for half in (is_odd, ~is_odd):
        rows = np.bincount(levels[~half], minlength=count)
        bads = np.bincount(levels[~half], bad[~half], count)
        found[half] = ((bads + bad.mean()) / (rows + 1))[levels[half]]
    return found


def _filled_with(features: pd.DataFrame, leaks: list[str]) -> Leaks:
    """A column is a leak if it is filled for the same loans as a leak, and those are under half.

    Such columns tell of one event, as a settlement's amount and its date do.
    """
    filled = features.notna()
    sparse = [name for name in leaks if 1 < filled[name].sum() < len(filled) / 2]
    by_pattern = {filled[name].to_numpy().tobytes(): name for name in sparse}
    for name in features:
        if leak := by_pattern.get(filled[name].to_numpy().tobytes()):
            yield name, f"filled for the very same loans as {leak}, a leak"


_ABBREVIATION, _SMALLEST_FAMILY = 3, 3


def _relatives(families: Mapping[str, str | None], leaks: list[str]) -> Leaks:
    """A column is a leak if it shares a leak's prefix, and that prefix names a source system.

    An abbreviation does. A longer word may just say what is measured, so it counts only if half of
    its family are leaks. A prefix that most of the tape's columns have says nothing.
    """
    for leak in leaks:
        if not (prefix := families[leak]):
            continue
        family = [name for name, own in families.items() if own == prefix]
        leaked = len({*family} & {*leaks})
        is_half_leaked = len(family) >= _SMALLEST_FAMILY and leaked >= len(family) / 2
        is_most_of_tape = len(family) > len(families) / 2 + 1
        if (len(prefix) <= _ABBREVIATION or is_half_leaked) and not is_most_of_tape:
            for name in family:
                yield name, f"belongs to the same family as {leak}, a leak"
