"""Each input's effect on the shipped model's PD, beside what the data says about it."""

from typing import Literal

import numpy as np

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING
from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags, Floats
from scoretrail.pipeline.core.bin_statistics import ordered_bins
from scoretrail.pipeline.evaluation.figures import Effect, EffectPoint
from scoretrail.pipeline.features.column import MIN_LEVEL_ROWS, InputColumn
from scoretrail.pipeline.features.directions import trend_of
from scoretrail.pipeline.scoring.model import ScoringModel

APPLICANTS, MAX_LEVELS = 100, 10
_NEGLIGIBLE = 1e-4
Setting = tuple[str, float, Flags]
"""A value's label, its reading, and the training rows that it stands for."""


def effect_of(
    model: ScoringModel, training: TrainingRows, weights: Floats | None, name: str
) -> Effect:
    column, readings, bad = model.columns[name], training.readings, training.bad
    ordered, others = _settings(column, training)
    values = np.array([value for _, value, _ in ordered + others])
    rows = np.random.default_rng(0).permutation(len(bad))[:APPLICANTS]
    varied = {each: np.tile(readings[each][rows], len(values)) for each in model.inputs}
    varied[name] = np.repeat(values, len(rows))
    if column.origin:
        varied[name] = varied[column.origin] - varied[name]
    pds = model.pd(varied).reshape(len(values), len(rows))
    means = np.average(pds, axis=1, weights=statistics.among(weights, rows))
    points = [
        EffectPoint(
            label=label,
            rows=int(among.sum()),
            bad_rate=statistics.mean(bad[among], statistics.among(weights, among))
            if among.sum() >= MIN_LEVEL_ROWS
            else None,
            pd=pd,
        )
        for (label, _, among), pd in zip(ordered + others, means, strict=True)
    ]
    against = 0.0
    if column.kind != "category":
        trend = trend_of(column.quantities(readings), bad, turns=True)
        if trend.is_clear and trend.turn is None:
            steps = trend.direction * np.diff(pds[: len(ordered)], axis=0)
            against = float((steps < -_NEGLIGIBLE).any(axis=0).mean())
    return Effect(
        column=name,
        shape=shape_of(model, column),
        points=points[: len(ordered)],
        others=points[len(ordered) :],
        against=against,
    )


def _settings(column: InputColumn, training: TrainingRows) -> tuple[list[Setting], list[Setting]]:
    readings = training.readings[column.name]
    if column.kind == "category":
        counts = np.bincount(readings.astype(int), minlength=FIRST_LEVEL + len(column.levels))
        common = FIRST_LEVEL + np.argsort(-counts[FIRST_LEVEL:], stable=True)[:MAX_LEVELS]
        levels = [
            (column.levels[code - FIRST_LEVEL], float(code), readings == code) for code in common
        ]
        levels.sort(key=lambda level: training.bad[level[2]].mean() if level[2].any() else 0)
        return levels, [("blank", MISSING, readings == MISSING)]
    values: Floats = column.quantities(training.readings)
    bins, known = np.full(len(values), -1), ~np.isnan(values)
    bins[known] = ordered_bins(values[known])
    ordered = []
    for rows in (bins == place for place in range(bins.max() + 1)):
        # Rounded, so that the report shows nobody's own value.
        value = float(f"{np.quantile(values[rows], 0.5, method='lower'):.3g}")
        ordered.append((column.spell(value), value, rows))
    codes = [(column.spell(code), code, readings == code) for code in column.special]
    return ordered, [("blank", np.nan, np.isnan(readings)), *codes]


def shape_of(
    model: ScoringModel, column: InputColumn
) -> Literal["rising", "falling", "turning", "free", "unordered"]:
    own = [f for f in model.features if column.name in f.sources and f.kind != "code"]
    own = [f for f in own if not f.is_joint_gap]
    signs = {-f.direction if column.name in f.against else f.direction for f in own}
    if column.kind == "category" or not own:
        return "unordered"
    if 0 in signs:
        return "free"
    return "turning" if len(signs) > 1 else "rising" if signs == {1} else "falling"
