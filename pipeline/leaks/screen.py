"""The screen for columns that give the outcome away.

No single measure tells a leak from a strong predictor: an honest flag can reach an AUC of 0.86,
and interest received 0.53. So each sign looks for a trace that only hindsight leaves, and the
weaker signs count only for a column that may change, or with a tie to another leak.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from scoretrail.ledger.formats.facts import NO_FACTS, Facts
from scoretrail.ledger.tapes.defaults import role_for
from scoretrail.pipeline.core.arrays import Flags
from scoretrail.pipeline.leaks.amounts import Amounts
from scoretrail.pipeline.leaks.strength import FEWEST, Leaks, strength_of

_PER_CLASS = 2_000
"""Rows of each class on which strength is measured. Rare marks are counted on all rows."""
_CHANCE = 1e-6
_LEVELS = 24
_DAYS_IN_MONTH = 30.4375


def screen(
    features: pd.DataFrame,
    bad: NDArray[Any],
    dates: pd.Series | None,
    facts: Mapping[str, Facts],
    confirmed: frozenset[str],
    known: Collection[str] = (),
) -> dict[str, str]:
    """The columns to leave out, each with its reason.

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
    if min(bad.sum(), (~bad).sum()) >= FEWEST:
        note(_one_sided(features, bad, changing))
        note(_marking_values(features, bad))
        draw = np.random.default_rng(0).permutation
        rows = np.concatenate([draw(np.flatnonzero(side))[:_PER_CLASS] for side in (bad, ~bad)])
        sample, outcome = features.iloc[rows], bad[rows]
        note(_restating(sample, outcome, changing))
        amounts = Amounts(sample, outcome)
        note(amounts.telling_ratios(changing))
        note(amounts.matches(set(found)))
        note(amounts.second_readings())
        note(amounts.parts_of(set(found)))
    note(_companions(features, list(found)))
    leaks = [*sorted(known), *(name for name in found if name not in confirmed)]
    note(_relatives({name: each.family.value for name, each in facts.items()}, leaks))
    note((name, "named for the calendar") for name in features if meanings[name] == "calendar")
    return {name: found[name] for name in features if name in found and name not in confirmed}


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


def _one_sided(features: pd.DataFrame, bad: Flags, changing: Collection[str]) -> Leaks:
    for name, column in features.items():
        filled = column.notna().to_numpy()
        marks = {"filled": filled, "empty": ~filled}
        if column.dtype.kind == "f":
            marks["non-zero"] = filled & (column != 0).to_numpy()
        codes = pd.factorize(column)[0]
        if filled.any():
            marks["set"] = filled & (codes != np.bincount(codes[filled]).argmax())
        odds = 20 if name in changing else 100
        for what, mark in marks.items():
            if _only_for(mark, bad, least=0, odds=odds):
                yield name, f"{what} almost only for bad loans"
            # A safe segment with no default is commonplace, unless it is most of the good loans.
            elif _only_for(mark, ~bad, least=0.7 if what == "set" else 0.5):
                yield name, f"{what} almost only for good loans"


def _marking_values(features: pd.DataFrame, bad: Flags) -> Leaks:
    """One value that only bad loans have. An honest scale would come close to that at the next."""
    for name, column in features.items():
        codes, values = pd.factorize(column)
        if 2 < len(values) <= _LEVELS:
            rows, bads = (np.bincount(codes + 1, weights)[1:] for weights in (None, bad))
            *_, second, worst = np.argsort(rates := bads / (rows + 1))
            if rates[second] < 0.6 and _only_for(codes == worst, bad, least=0.1):
                yield name, "one of its values occurs almost only for bad loans"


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


def _relatives(families: Mapping[str, str | None], leaks: list[str]) -> Leaks:
    """Columns that share a leak's prefix, as those that one servicing system writes do."""
    for leak in leaks:
        if prefix := families[leak]:
            family = [name for name, own in families.items() if own == prefix]
            # An abbreviation names a source, but a word may just describe what is measured.
            is_source = len(prefix) <= 3 or 2 * len({*family} & {*leaks}) >= len(family) > 2
            if is_source and 2 * len(family) <= len(families) + 2:
                yield from (
                    (name, f"belongs to the same family as {leak}, a leak") for name in family
                )


def _restating(sample: pd.DataFrame, bad: Flags, changing: Collection[str]) -> Leaks:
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
        strength = strength_of(score, bad)
        if strength >= 1 - 0.03 * fewer / (fewer + 30):
            yield name, f"restates the outcome (AUC {strength:.2f} by itself)"
        elif _only_for(score > 0.97, bad, least=0.5):
            yield name, "most bad loans have values that good loans almost never have"
        elif strength >= 0.85 and name in changing:
            yield name, f"named like a servicing figure, and has an AUC of {strength:.2f} by itself"
