"""Whether two models, or two sets of figures, are the same but for the last bits of a number."""

import dataclasses
import math
from typing import Any

import numpy as np
from pydantic import BaseModel

from scoretrail.pipeline.scoring.trees import Trees

TOLERANCE = 1e-9


def same(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, Trees) and one.text != other.text:
        # The text has settings, such as the number of threads, that no score depends on.
        return same(*([t.encoding, t.votes, t.booster.dump_model()] for t in (one, other)))
    if isinstance(one, BaseModel):
        return same(dict(one), dict(other))
    if dataclasses.is_dataclass(one):
        names = [field.name for field in dataclasses.fields(one)]
        return all(same(getattr(one, name), getattr(other, name)) for name in names)
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, np.ndarray):
        return same(one.tolist(), other.tolist())
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, float | np.floating):
        close = math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
        return close or (math.isnan(one) and math.isnan(other))
    return bool(one == other)
