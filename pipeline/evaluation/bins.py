"""The values that each bin of a scorecard's characteristic takes, in the lender's own terms."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.evaluation.figures import BinKind, BinRule
from scoretrail.pipeline.features.column import InputColumn
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.scoring.additive import Term


class _Values(NamedTuple):
    """What a column can hold: a blank, a value that is not listed, and then the listed ones."""

    listed: Sequence[str]
    computed: Floats
    """The feature for each."""
    unusual: Flags


def bins_of(
    feature: Feature, term: Term, values: Floats, training: TrainingRows
) -> tuple[Ints, list[tuple[BinRule, float]]]:
    """Each row's bin, and each bin's rule and effect. A bin that no value reaches has no label."""
    is_guarded, sources = feature.worst is not None, [training.columns[n] for n in feature.sources]
    effects = np.unique(term.effects) if term.shape == "levels" else [*term.effects, term.missing]

    def places(values: Floats, unusual: Flags) -> Ints:
        if term.shape == "levels":
            found = np.searchsorted(effects, term.effect(values))
        else:
            steps = np.searchsorted(term.knots, values, side="right")
            found = np.where(np.isnan(values), len(effects) - 1, steps)
        return np.where(unusual & is_guarded, len(effects), found)

    if term.shape == "levels" or (len(sources) == 1 and sources[0].kind == "band"):
        held = _values_of(feature, sources[0])
        own = places(held.computed, held.unusual)
        rules = [
            _listing(feature, sources[0], held.listed, own == place, place == len(effects))
            for place in range(len(effects) + is_guarded)
        ]
    else:
        rules = _ranges(feature, term, sources)
    worst = term.effect(np.array([feature.worst] * is_guarded, float))
    unusual = np.logical_or.reduce([column.is_unusual(training.readings) for column in sources])
    return places(values, unusual), list(zip(rules, [*effects, *worst], strict=True))


def _values_of(feature: Feature, column: InputColumn) -> _Values:
    if column.kind == "band":
        readings = {column.name: np.array([np.nan, -1, *range(len(column.levels))])}
        computed = compute([feature], {column.name: column}, readings)[:, 0]
        return _Values(column.levels, computed, column.is_unusual(readings))
    listed = feature.labels({column.name: column})[FIRST_LEVEL:]
    unusual = np.zeros(FIRST_LEVEL + len(listed), bool)
    unusual[MISSING] = "missing" not in column.usual
    unusual[OTHER] = column.kind == "category" and "other" not in column.usual
    return _Values(listed, np.arange(len(unusual), dtype=float), unusual)


def _listing(
    feature: Feature, column: InputColumn, listed: Sequence[str], taken: Flags, is_worst: bool
) -> BinRule:
    levels = [level for level, own in zip(listed, taken[FIRST_LEVEL:], strict=True) if own]
    blank, unlisted, words = bool(taken[MISSING]), bool(taken[OTHER]), list(levels)
    if column.kind == "band" and feature.kind == "value" and len(levels) > 3:
        words = [f"{levels[0]} \N{HORIZONTAL ELLIPSIS} {levels[-1]}"]
    is_number = column.kind not in ("category", "band")
    words += ["(blank)"] * blank
    words += ["(any ordinary value)" if is_number else "(any unlisted value)"] * unlisted
    words += [_impossible(column)] * (is_worst and is_number)
    kind: BinKind = "levels" if levels else "other" if unlisted else "missing"
    return BinRule(
        label=", ".join(words),
        kind="unusual" if is_worst else kind,
        levels=levels,
        blank=blank,
        unlisted=unlisted,
    )


def _ranges(feature: Feature, term: Term, sources: Sequence[InputColumn]) -> list[BinRule]:
    edges = pairwise([None, *map(_first_value, term.knots.tolist()), None])
    rules = [BinRule(label=span(*ends), kind="range", low=ends[0], high=ends[1]) for ends in edges]
    is_plain, own = feature.kind in ("value", "days"), sources[0]
    codes = [own.spell(code) for code in own.special] if is_plain else []
    blank = not is_plain or feature.worst is None or "missing" in own.usual
    words = [*(f"code {code}" for code in codes), *["(blank)"] * blank]
    rules.append(BinRule(label=", ".join(words), kind="missing", levels=codes, blank=blank))
    if feature.worst is not None:
        words = ["(blank)"] * (not blank) + [_impossible(own)]
        label = ", ".join(words) if is_plain else "(an unusual value in one of its columns)"
        rules.append(BinRule(label=label, kind="unusual", blank=not blank))
    return rules


def _impossible(column: InputColumn) -> str:
    if column.low is None or column.high is None:
        return "(impossible value)"
    return f"(outside {column.low:z,.10g} to {column.high:z,.10g})"


def _first_value(knot: float) -> float:
    """The least value of single precision from the knot on, as 0.3 and not as 0.30000001."""
    single = np.float32(knot)
    return float(str(single if float(single) >= knot else np.nextafter(single, np.inf)))


def span(low: float | None, high: float | None) -> str:
    if low is None:
        return "any value" if high is None else f"under {high:,.7g}"
    return f"{low:,.7g} or more" if high is None else f"{low:,.7g} to under {high:,.7g}"
