"""Gaps that fall on the same rows are one piece of good news, so they divide it among them.

A thin file lacks every field of the bureau's. If each field claimed all that thin files have shown,
an applicant would be credited with it once for each field. Bad news is not divided, because leaving
out a single field would then cost less than that field's gaps have shown.
"""

from collections.abc import Sequence

import numpy as np

from scoretrail.pipeline.core.arrays import Flags, Floats

_ROUNDS = 20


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
