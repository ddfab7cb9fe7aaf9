"""What each column costs an applicant, asked of the deployed model itself.

The profile is turned into the applicant one column at a time, in the model's order and then in
reverse. A column's shortfall is the mean of the two changes in log-odds that it makes. So the
shortfalls add up to the whole gap, equal the Shapley values when columns interact in pairs at
most, and for a scorecard are its differences in points.

A joint gap would fall to the first and the last of its columns alone. So the walks leave it out,
and what it then changes is divided equally among its columns.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import logit

from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.scoring.model import ScoringModel

_CELLS = 2_000_000


def shortfalls(
    model: ScoringModel, names: Sequence[str], applicants: Readings, profile: Readings
) -> Floats:
    """Log-odds of default, with a row for each applicant and a column for each of `names`."""
    order = list(applicants)
    ends = [
        np.column_stack([readings[name] for name in order]) for readings in (applicants, profile)
    ]
    step = max(1, _CELLS // (2 * len(order) ** 2))
    joints = [feature for feature in model.features if feature.is_joint_gap]
    models = [_without(model, joints[count:]) for count in range(len(joints) + 1)]
    parts = [
        _walk(models[0], order, ends[0][start : start + step], ends[1][start : start + step])
        for start in range(0, len(ends[0]), step)
    ]
    costs = np.concatenate(parts)
    if joints:
        gaps = [logit(each.pd(applicants)) - logit(each.pd(profile)) for each in models]
        for joint, (before, after) in zip(joints, pairwise(gaps), strict=True):
            for name in joint.of:
                costs[:, order.index(name)] += (after - before) / len(joint.of)
    return costs[:, [order.index(name) for name in names]]


def _without(model: ScoringModel, joints: Sequence[Feature]) -> ScoringModel:
    """The model in which these joint gaps never apply."""
    features = (replace(f, gaps=((),) * len(f.of)) if f in joints else f for f in model.features)
    return replace(model, features=tuple(features))


def _walk(model: ScoringModel, order: Sequence[str], applicants: Floats, profile: Floats) -> Floats:
    count, width = applicants.shape
    differs = (applicants != profile) & ~(np.isnan(applicants) & np.isnan(profile))
    rows, columns = np.nonzero(differs)
    # One point after each step that changes something: up to that column, and from it on.
    places, changed = np.arange(width), columns[:, None]
    forward = np.where(places <= changed, applicants[rows], profile[rows])
    backward = np.where(places >= changed, applicants[rows], profile[rows])
    points = np.concatenate([profile, forward, backward])
    margins = _margins(model, order, points)
    start, ahead, behind = np.split(margins, [count, count + len(rows)])

    first = np.diff(rows, prepend=-1) != 0
    last = np.diff(rows, append=count) != 0
    gains = ahead - np.where(first, start[rows], np.roll(ahead, 1))
    gains += behind - np.where(last, start[rows], np.roll(behind, -1))
    result = np.zeros((count, width))
    result[rows, columns] = gains / 2
    return result


def _margins(model: ScoringModel, order: Sequence[str], points: Floats) -> Floats:
    """Equal points are scored once. A fifth are repeats, such as the two ends of each walk."""
    as_bytes = np.ascontiguousarray(points).view(f"V{points[0].nbytes}").ravel()
    _, distinct, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    columns = np.ascontiguousarray(points[distinct].T)
    margins: Floats = logit(model.pd(dict(zip(order, columns, strict=True))))[places]
    return margins
