"""What a report says about a model's inputs.

For each it gives the effect on the shipped model's PD beside what the data says, and the
information value. It also gives how well the features predict each protected column, and so could
stand in for it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING
from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags, Floats
from scoretrail.pipeline.core.bin_statistics import decile_bins, ordered_bins, weights_of_evidence
from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.evaluation.fairness import OLDER, labels_of, proxy_cautions
from scoretrail.pipeline.evaluation.figures import (
    Effect,
    EffectPoint,
    InformationValue,
    Proxy,
)
from scoretrail.pipeline.features.column import MIN_LEVEL_ROWS, InputColumn
from scoretrail.pipeline.features.directions import trend_of
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train
from scoretrail.pipeline.scoring.model import ScoringModel

APPLICANTS, MAX_LEVELS = 100, 10
_NEGLIGIBLE = 1e-4
Setting = tuple[str, float, Flags]
"""A value's label, its reading, and the training rows that it stands for."""
SMALLEST_BIN = 0.01  # Smaller ones are pooled, because each would add its noise to the value.
_PROXY_ROWS, _FEWEST_IN_GROUP = 6000, 30
_PROXY_LEARNER = Learner("lightgbm", {"trees": 40, "learning_rate": 0.15, "num_leaves": 8})


def effect_of(
    model: ScoringModel,
    training: TrainingRows,
    weights: Floats | None,
    free: Collection[str],
    name: str,
) -> Effect:
    """The run chose the `free` columns because they have no steady trend to run against."""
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
    if column.kind != "category" and name not in free:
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
    readings, blank = training.readings[column.name], training.blank(column.name)
    if column.kind == "category":
        counts = np.bincount(readings.astype(int), minlength=FIRST_LEVEL + len(column.levels))
        common = FIRST_LEVEL + np.argsort(-counts[FIRST_LEVEL:], stable=True)[:MAX_LEVELS]
        levels = [
            (column.levels[code - FIRST_LEVEL], float(code), readings == code) for code in common
        ]
        levels.sort(key=lambda level: training.bad[level[2]].mean() if level[2].any() else 0)
        return levels, [(blank, MISSING, readings == MISSING)]
    values: Floats = column.quantities(training.readings)
    bins, known = np.full(len(values), -1), ~np.isnan(values)
    bins[known] = ordered_bins(values[known])
    ordered = []
    for rows in (bins == place for place in range(bins.max() + 1)):
        # Rounded, so that the report shows nobody's own value.
        value = float(f"{np.quantile(values[rows], 0.5, method='lower'):.3g}")
        ordered.append((column.spell(value), value, rows))
    codes = [(column.spell(code), code, readings == code) for code in column.special]
    return ordered, [(blank, np.nan, np.isnan(readings)), *codes]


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


def information_value(
    training: TrainingRows, name: str, weights: Floats | None
) -> InformationValue:
    """Over a column's categories, bands or deciles. A blank and each special code are bins too."""
    column, values = training.columns[name], training.readings[name]
    if column.kind in ("category", "band"):
        bins = np.nan_to_num(values + 2).astype(int)
    else:
        bins = decile_bins(column.quantities(training.readings))
        for place, code in enumerate(column.special, bins.max() + 1):
            bins[values == code] = place
    bins = np.where(np.bincount(bins)[bins] < SMALLEST_BIN * len(bins), 0, bins + 1)
    _, parts = weights_of_evidence(
        bins, training.bad, bins.max() + 1, weights, smoothing="lacking outcome"
    )
    return InformationValue(
        column=name, value=parts.sum(), bins=np.count_nonzero(np.bincount(bins))
    )


def proxies_of(column: str, cells: pd.Series, table: Table, seed: int) -> list[Proxy]:
    """For those of 62 and over or else the commonest group, and for the one that stands out most.

    Rows with a blank are left out: a feature that is blank with them tells nothing of any group.
    """
    known = np.flatnonzero(cells.notna())
    if not len(known):
        return []
    labels, table = labels_of(cells).iloc[known], table.take(known)
    sizes = labels.value_counts().drop("(others)", errors="ignore")
    sizes = sizes[(sizes >= _FEWEST_IN_GROUP) & (sizes <= len(labels) - _FEWEST_IN_GROUP)]
    if sizes.empty or not table.names:
        return []
    groups = [OLDER if OLDER in sizes else str(sizes.index[0])]
    if labels.nunique() > 2:
        groups.append(_most_apart(labels, [*sizes.index], table))
    found = (_proxy(column, group, labels, table, seed) for group in dict.fromkeys(groups))
    return [each for each in found if each]


def _most_apart(labels: pd.Series, groups: Sequence[str], table: Table) -> str:
    """By the AUC of the best single feature, less what chance gives a group of its size."""
    step = len(labels) // _PROXY_ROWS + 1
    ranks = pd.DataFrame(table.values[::step]).rank(pct=True).fillna(0.5)

    def lead(group: str) -> float:
        own = (labels.iloc[::step] == group).to_numpy()
        if own.all() or not own.any():
            return -1
        return float((ranks[own].mean() - ranks[~own].mean()).abs().max() - own.sum() ** -0.5)

    return max(groups, key=lead)


def _proxy(column: str, group: str, labels: pd.Series, table: Table, seed: int) -> Proxy | None:
    """Half the rows fit, and half test."""
    table = replace(table, bad=(labels == group).to_numpy(int), directions={}).thin(
        _PROXY_ROWS, seed
    )
    held = np.random.default_rng(seed).random(table.groups.max() + 1)[table.groups] < 0.5
    fit, test = (table.take(np.flatnonzero(side)) for side in (~held, held))
    if any(len(np.unique(side.bad)) < 2 for side in (fit, test)):
        return None
    score = auc(test.bad, train(_PROXY_LEARNER, fit, seed).margin(test))
    return Proxy(column=column, group=group, auc=score, strongest=table.strongest(1).names[0])


def free_cautions(names: Sequence[str]) -> Iterator[str]:
    if names:
        yield (
            "These inputs are free, so a larger value may raise or lower the PD: "
            f"{', '.join(names)}. Their bad rates show no steady direction, and imposing one was "
            "clearly worse. To hold one, give its direction. With allow_free = false in the "
            "settings, each is held or left out."
        )


def input_cautions(effects: Sequence[Effect], proxies: Sequence[Proxy]) -> Iterator[str]:
    against = [f"{effect.column} ({effect.against:.0%})" for effect in effects if effect.against]
    if against:
        yield (
            "These inputs run against the data. For the share of applicants shown, a value that "
            f"defaults more often lowers the PD: {', '.join(against)}."
        )
    yield from proxy_cautions(proxies)
