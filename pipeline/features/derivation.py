"""Which features to make of the lender's columns. Sees training rows only.

A column that is constant or almost always blank is dropped. Ordered bands become their place in the
order. A date becomes the days before origination, and never calendar time. With `derive` there are
also flags for blanks that bear on the outcome, the level, trend, spread and peak of numbered
columns such as `BILL_AMT1` to `BILL_AMT6`, and a few ratios of amounts that say more than either
part.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit

from scoretrail.ledger.formats.model_file import FeatureKind
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import chi_square, decile_bins
from scoretrail.pipeline.features.column import MIN_LEVEL_ROWS, InputColumn, Readings
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.features.special_values import CODE_ROWS

MAX_MISSING = 0.99
MAX_AMOUNTS, MAX_RATIOS = 12, 6
SAMPLE_ROWS = 30_000  # enough to recognise a series or a useful ratio
# The chi-square that a ratio must add to its better part, and that a flag must have.
RATIO_MARGIN = 15.0
FLAG_MARGIN = 3.0
SUMMARIES: tuple[FeatureKind, ...] = ("level", "trend", "spread", "peak")
NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")

Admit = Callable[[Feature], Feature | None]


def fault(column: InputColumn, values: Floats) -> str | None:
    """Why a column can teach nothing, if so."""
    if column.kind == "category" and not column.levels:
        return f"no value occurs {MIN_LEVEL_ROWS} times"
    known = int(np.sum(~np.isnan(values)))
    if known < (1 - MAX_MISSING) * len(values) and known < 500:
        return "nearly always missing"
    return "constant" if len(pd.unique(values)) == 1 else None


def plain_features(
    columns: Mapping[str, InputColumn], readings: Readings, *, code_blanks: bool = False
) -> list[Feature]:
    """Each column as a feature. A date counts only as days before the origination date.

    With `code_blanks`, a column that is often blank gets a feature that says so.
    """
    features = []
    for name, column in columns.items():
        if column.kind == "category":
            features.append(Feature(name, "category", (name,)))
            continue
        if column.origin is not None:
            features.append(
                Feature(f"days({name} to {column.origin})", "days", (name,), (column.origin,))
            )
        elif column.kind == "date":
            continue
        else:
            features.append(Feature(name, "value", (name,)))
        blanks = np.isnan(readings[name]).sum() if code_blanks else 0
        if blanks >= CODE_ROWS or np.isin(readings[name], column.special).any():
            features.append(Feature(f"code({name})", "code", (name,)))
    return _distinct(features, set(columns))


def derived_features(
    plain: list[Feature],
    columns: Mapping[str, InputColumn],
    readings: Readings,
    bad: Ints,
    admit: Admit = lambda feature: feature,
    margins: Floats | None = None,
) -> list[Feature]:
    """Missing-value flags, summaries of monthly series and ratios of amounts.

    `admit` may change or refuse each of them. A ratio is kept if it says more than either of its
    parts, or if it adds to the model whose log-odds are `margins`.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(bad))[:SAMPLE_ROWS])
    readings, bad = {name: values[rows] for name, values in readings.items()}, bad[rows]
    numbers = [
        feature
        for feature in plain
        if feature.kind == "value" and columns[feature.of[0]].kind == "number"
    ]
    frame = pd.DataFrame(compute(numbers, columns, readings), columns=[f.name for f in numbers])
    series = dict(_series(frame))
    summaries = [
        Feature(f"{kind}({label})", kind, names)
        for label, names in series.items()
        for kind in SUMMARIES
    ]
    # A series enters ratios by its level and by its two ends, one of which is the latest month.
    inner = {name for names in series.values() for name in names[1:-1]}
    amounts = [f for f in numbers if f.name not in inner]
    amounts += [f for f in summaries if f.kind == "level"]
    found = [each for f in (*_flags(numbers, readings, bad), *summaries) if (each := admit(f))]
    ratios = _ratios(amounts, columns, readings, bad, admit)
    found += _better_than_parts(ratios, columns, readings, bad)
    if margins is not None:
        others = [ratio for ratio in ratios if ratio not in found]
        found += _adding_to(margins[rows], others, columns, readings, bad)
    return _distinct(found, {*columns, *(feature.name for feature in plain)})


def _distinct(features: list[Feature], taken: set[str]) -> list[Feature]:
    """Rename a made-up feature whose name one of the lender's columns already has."""
    renamed = []
    for feature in features:
        while feature.kind not in ("value", "category") and feature.name in taken:
            feature = replace(feature, name=feature.name + "'")
        renamed.append(feature)
    return renamed


def _flags(numbers: list[Feature], readings: Readings, bad: Ints) -> Iterator[Feature]:
    """One flag for each pattern of gaps that has some bearing on the outcome."""
    seen = set()
    for feature in numbers:
        gaps = np.isnan(readings[feature.name])
        telling = chi_square(gaps.astype(int), bad) > FLAG_MARGIN
        if telling and gaps.tobytes() not in seen:
            seen.add(gaps.tobytes())
            yield Feature(f"missing({feature.name})", "missing", feature.of)


def _series(frame: pd.DataFrame) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Numbered columns that are one quantity over time: alike in scale, and moving together."""
    families = defaultdict(list)
    for name in frame.columns:
        if match := NUMBERED.fullmatch(name):
            families[f"{match[1]}*{match[3]}"].append((int(match[2]), name))
    for label, members in families.items():
        names = [name for _, name in sorted(members)]
        if len(names) < 3:
            continue
        ranks, scales = frame[names].rank(), frame[names].abs().mean()
        kinship = ranks.corrwith(ranks.shift(axis=1)).iloc[1:]
        if (kinship > 0.2).all() and scales.max() < 10 * scales.min():
            yield label, tuple(names)


def _ratios(
    numbers: list[Feature],
    columns: Mapping[str, InputColumn],
    readings: Readings,
    bad: Ints,
    admit: Admit,
) -> dict[Feature, float]:
    """The ratios of the strongest amounts, each with the chi-square of its better part."""
    strength, zeros = {}, {}
    for feature, values in zip(numbers, compute(numbers, columns, readings).T, strict=True):
        if len(pd.unique(values)) > 20 and np.mean(values < 0) < 0.05:
            strength[feature] = chi_square(decile_bins(values), bad)
            zeros[feature] = np.mean(~(values > 0))
    ratios = {}
    for pair in combinations(sorted(strength, key=lambda f: -strength[f])[:MAX_AMOUNTS], 2):
        bottom, top = sorted(pair, key=lambda f: zeros[f])
        if ratio := admit(Feature(f"{top.name} / {bottom.name}", "ratio", top.of, bottom.of)):
            ratios[ratio] = max(strength[top], strength[bottom])
    return ratios


def _better_than_parts(
    ratios: Mapping[Feature, float],
    columns: Mapping[str, InputColumn],
    readings: Readings,
    bad: Ints,
) -> list[Feature]:
    gains = {}
    for ratio, parts in ratios.items():
        gain = chi_square(decile_bins(compute([ratio], columns, readings)[:, 0]), bad) - parts
        if gain > max(RATIO_MARGIN, 0.1 * parts):
            gains[ratio] = gain
    return sorted(gains, key=lambda ratio: -gains[ratio])[:MAX_RATIOS]


def _adding_to(
    margins: Floats,
    ratios: list[Feature],
    columns: Mapping[str, InputColumn],
    readings: Readings,
    bad: Ints,
) -> list[Feature]:
    """One by one, the ratio whose deciles best explain what the model so far gets wrong."""
    bins = {ratio: decile_bins(compute([ratio], columns, readings)[:, 0]) for ratio in ratios}
    kept: list[Feature] = []
    while bins and len(kept) < MAX_RATIOS:
        pds, gains, steps = expit(margins), {}, {}
        for ratio, places in bins.items():
            errors = np.bincount(places, bad - pds)
            steps[ratio] = errors / (np.bincount(places, pds * (1 - pds)) + 1)
            gains[ratio] = steps[ratio] @ errors - np.count_nonzero(errors)
        best = max(gains, key=lambda ratio: gains[ratio])
        if gains[best] <= RATIO_MARGIN:
            break
        margins = margins + steps[best][bins.pop(best)]
        kept.append(best)
    return kept
