"""The values that each bin of a scorecard's characteristic takes, in the lender's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.evaluation.figures import BinKind, BinRule
from scoretrail.pipeline.features.column import InputColumn, written
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.scoring.additive import Term

_DIGITS = 7  # of single precision, in which a model compares
_UNUSUAL_SOURCE = "(an unusual value in one of its columns)"


class _Values(NamedTuple):
    """What a column can hold: a blank, a value that is not listed, and then the listed ones."""

    listed: Sequence[str]
    computed: Floats
    """The feature for each."""
    unusual: Flags


@dataclass(frozen=True)
class Variable:
    """A scorecard's terms for one column, with its blanks and codes, or for a derived feature."""

    parts: Sequence[tuple[Feature, Term]]
    """The `code` feature, if there is one, comes last."""

    @property
    def feature(self) -> Feature:
        return self.parts[0][0]

    @property
    def name(self) -> str:
        feature = self.feature
        if feature.is_joint_gap:
            return feature.name
        is_part = feature.kind == "code" or feature.low is not None or feature.high is not None
        return feature.of[0] if is_part else feature.name

    def merged(self) -> Term:
        """One term for the ordinary values, whose `missing` is the effect of a blank."""
        if self.parts[0][1].shape == "levels":
            return self.parts[0][1]
        steps = [term for _, term in self.parts if term.shape == "steps"]
        knots = np.unique(np.concatenate([term.knots for term in steps]))
        effects = np.sum([term.effect(np.append(-np.inf, knots)) for term in steps], axis=0)
        return Term("steps", knots, effects + self._of_code(OTHER), self.of_gap(MISSING))

    def of_gap(self, code: int) -> float:
        return sum(term.missing for _, term in self.parts) + self._of_code(code)

    def of_unusual(self) -> float:
        return sum(float(term.effect(np.array([f.worst], float))[0]) for f, term in self.parts)

    def _of_code(self, code: int) -> float:
        feature, term = self.parts[-1]
        return float(term.effects[code]) if feature.kind == "code" else 0.0


def bins_of(variable: Variable, training: TrainingRows) -> tuple[Ints, list[tuple[BinRule, float]]]:
    """Each row's bin, and each bin's rule and effect. A bin that no value reaches has no label."""
    feature, term = replace(variable.feature, low=None, high=None), variable.merged()
    is_guarded, sources = feature.worst is not None, [training.columns[n] for n in feature.sources]
    own = sources[0]
    codes = own.special if feature.kind == "value" else ()
    if term.shape == "levels":
        effects = np.unique(term.effects).tolist()
    else:
        of_codes = [variable.of_gap(code) for code, _ in enumerate(codes, FIRST_LEVEL)]
        effects = [*term.effects, *of_codes, term.missing]

    def places(values: Floats, unusual: Flags) -> Ints:
        if term.shape == "levels":
            found = np.searchsorted(effects, term.effect(values))
        else:
            steps = np.searchsorted(term.knots, values, side="right")
            found = np.where(np.isnan(values), len(effects) - 1, steps)
        return np.where(unusual & is_guarded, len(effects), found)

    if variable.feature.is_joint_gap:
        rules = _joint_rules(feature)
    elif term.shape == "levels" or (len(sources) == 1 and own.kind == "band"):
        held = _values_of(feature, own)
        taken = places(held.computed, held.unusual)
        rules = [
            _listing(feature, own, held.listed, taken == place, place == len(effects))
            for place in range(len(effects) + is_guarded)
        ]
    else:
        rules = _ranges(feature, term, own, codes)
    unusual = np.logical_or.reduce([column.is_unusual(training.readings) for column in sources])
    rows = places(compute([feature], training.columns, training.readings)[:, 0], unusual)
    for place, code in enumerate(codes, len(term.effects)):
        rows[training.readings[own.name] == code] = place
    if is_guarded:
        effects.append(variable.of_unusual())
    return rows, list(zip(rules, effects, strict=True))


def _joint_rules(feature: Feature) -> list[BinRule]:
    gap = "blank" if all(gaps == (MISSING,) for gaps in feature.gaps) else "blank or a risky code"
    rules = [
        BinRule(label="one of its columns has a value", kind="range"),
        BinRule(label=f"each of {', '.join(feature.of)} is {gap}", kind="missing", blank=True),
    ]
    if feature.worst is not None:
        rules.append(BinRule(label=_UNUSUAL_SOURCE, kind="unusual"))
    return rules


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


def _ranges(
    feature: Feature, term: Term, own: InputColumn, codes: Sequence[float]
) -> list[BinRule]:
    edges = pairwise([None, *map(_first_value, term.knots.tolist()), None])
    rules = [BinRule(label=span(*ends), kind="range", low=ends[0], high=ends[1]) for ends in edges]
    for code in map(own.spell, codes):
        rules.append(BinRule(label=f"code {code}", kind="missing", levels=[code]))
    is_plain = feature.is_plain
    blank = not is_plain or feature.worst is None or "missing" in own.usual
    rules.append(BinRule(label="(blank)" if blank else "", kind="missing", blank=blank))
    if feature.worst is not None:
        words = ["(blank)"] * (not blank) + [_impossible(own)]
        label = ", ".join(words) if is_plain else _UNUSUAL_SOURCE
        rules.append(BinRule(label=label, kind="unusual", blank=not blank))
    return rules


def _impossible(column: InputColumn) -> str:
    if column.low is None or column.high is None:
        return "(impossible value)"
    return f"(outside {written(column.low)} to {written(column.high)})"


def _first_value(knot: float) -> float:
    """The least value of single precision from the knot on, as 0.3 and not as 0.30000001."""
    single = np.float32(knot)
    return float(str(single if float(single) >= knot else np.nextafter(single, np.inf)))


def span(low: float | None, high: float | None) -> str:
    if low is None:
        return "any value" if high is None else f"under {written(high, _DIGITS)}"
    if high is None:
        return f"{written(low, _DIGITS)} or more"
    return f"{written(low, _DIGITS)} to under {written(high, _DIGITS)}"
