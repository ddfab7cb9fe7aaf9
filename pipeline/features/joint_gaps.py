"""Gaps that fall on the same rows are one piece of news, so it is counted once.

A thin file lacks every field of the bureau's. If thin files are safe, and each field claimed all
that they have shown, an applicant would be credited with it once for each field. So safe gaps that
come together divide their weight of evidence among them.

Risky gaps do not, because leaving out a single field would then cost less than that field's gaps
have shown. A thin file would so pay once for each, and a fit would make up for that by flattening
the columns. A joint gap, a feature that says "all of these are blank", gives the excess back. It
can only lower the PD, and it is learnt from the thin files' own outcomes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from scoretrail.ledger.formats.deciding.flags import is_common
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.features.column import InputColumn, Readings
from scoretrail.pipeline.features.feature import Feature

_ROUNDS = 20
TIED_ODDS = 3.0
"""The factor by which the others' gaps must raise the odds of a gap that comes with them."""
_NAME = "blank together"


def shared_weights(gaps: Sequence[Flags], weights: Floats) -> Floats:
    """Each gap's part of its weight of evidence, given the rows that have each gap.

    The parts that the rows of a safe gap collect, from it and from the safe gaps that come with it,
    add up to about its own weight. A gap that comes alone keeps all of it.
    """
    found = np.array(weights, float)
    safe = [n for n, rows in enumerate(gaps) if found[n] < 0 and rows.any() and not rows.all()]
    if len(safe) < 2:
        return found
    marks = np.array([gaps[n] for n in safe], np.float32)
    together = (marks @ marks.T).astype(float)
    counts = together.diagonal()
    # How often a row with one gap has another too, from 0 for chance to 1 for always.
    chance = counts / marks.shape[1]
    overlap = np.maximum((together / counts[:, None] - chance) / (1 - chance), 0)
    own, parts = found[safe], found[safe]
    for _ in range(_ROUNDS):
        collected = (overlap * parts).sum(axis=1)
        parts = parts * own / collected
    found[safe] = parts
    return found


def groups_of(gaps: Mapping[str, Flags], bad: Ints, weights: Floats) -> list[tuple[str, ...]]:
    """The sets of columns that many risky rows lack together, the commonest first.

    Two sets are apart or one holds the other, so that no column's gap is given back twice.
    """
    if len(gaps) < 2:
        return []
    names, marks = list(gaps), np.column_stack(list(gaps.values()))
    packed, places = np.unique(np.packbits(marks, axis=1), axis=0, return_inverse=True)
    patterns = np.unpackbits(packed, axis=1, count=len(names))
    counts = np.bincount(places)
    rates = np.bincount(places, weights * bad) / np.bincount(places, weights)
    groups: list[set[int]] = []
    for place in np.argsort(-counts, stable=True):
        if not is_common(counts[place], len(bad)):
            break
        if rates[place] <= bad.mean():
            continue
        group = _tied(marks, np.flatnonzero(patterns[place]).tolist())
        fits = all(group < other or group > other or not group & other for other in groups)
        if len(group) > 1 and fits:
            groups.append(group)
    return [tuple(names[column] for column in sorted(group)) for group in groups]


def _tied(marks: Flags, columns: list[int]) -> set[int]:
    """Without the columns whose gaps meet those of the others only by chance."""
    while len(columns) > 1:
        lacking, odds = marks[:, columns].sum(axis=1), []
        for column in columns:
            own = marks[:, column]
            others = lacking - own == len(columns) - 1
            # The half keeps the odds finite where gaps always come together.
            neither, only_own, only_others, both = np.bincount(2 * others + own, minlength=4) + 0.5
            odds.append(both * neither / (only_own * only_others))
        if min(odds) >= TIED_ODDS:
            break
        del columns[int(np.argmin(odds))]
    return set(columns)


def joint_gaps(
    groups: Sequence[tuple[str, ...]], codes: Mapping[str, tuple[int, ...]], taken: Collection[str]
) -> list[Feature]:
    """A feature for each group, under a name that is not `taken`. `codes` are the risky gaps."""
    features = []
    for number, group in enumerate(groups, 1):
        name = _NAME if len(groups) == 1 else f"{_NAME} {number}"
        while name in taken:
            name += "'"
        gaps = tuple(codes[column] for column in group)
        features.append(Feature(name, "joint", group, direction=-1, gaps=gaps))
    return features


def narrowed(
    features: Sequence[Feature], columns: Mapping[str, InputColumn], readings: Readings
) -> tuple[Feature, ...]:
    """A model's features, once its joint gaps read no column that it could do without."""
    used = {name for f in features if not f.is_joint_gap for name in f.sources}

    def rows(joint: Feature) -> int:
        return int(np.isnan(joint.compute(columns, readings)).sum())

    def narrow(joint: Feature) -> Feature:
        kept = joint
        for name in joint.of:
            rest = {n: gaps for n, gaps in zip(kept.of, kept.gaps, strict=True) if n != name}
            fewer = replace(kept, of=tuple(rest), gaps=tuple(rest.values()))
            if name not in used and rest and rows(fewer) == rows(joint):
                kept = fewer
        return kept

    return tuple(narrow(f) if f.is_joint_gap else f for f in features)
