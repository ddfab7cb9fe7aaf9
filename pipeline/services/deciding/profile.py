"""The profile: one typical applicant who is just approved, as a median or mode for each column."""

from collections.abc import Mapping

import numpy as np

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.evaluation.baseline import relative
from scoretrail.pipeline.features.column import InputColumn, Readings
from scoretrail.pipeline.scoring.model import ScoringModel

Profile = Mapping[str, str | None]
"""Numbers, categories, and dates as days before origination. None is missing, "" is rare."""

_FEWEST = 20
_REMEDY = "Raise the cut-off, or the PD from which to refer."
_SHARE = 0.05


def profile_at(
    model: ScoringModel, origin: str | None, readings: Readings, limit: float
) -> Profile:
    """From the training rows whose PDs are nearest below `limit`.

    Medians of approved applicants can add up to one who is not; the band then widens.
    """
    pds = model.pd(readings)
    approved = np.flatnonzero(pds < limit)
    nearest = approved[np.argsort(-pds[approved], kind="stable")]
    if len(nearest) < _FEWEST:
        raise BadInput(
            f"Only {len(nearest)} of the training records have a PD under {limit:g}, so there "
            "is no typical approved applicant to measure reasons against. " + _REMEDY
        )
    values, size = relative(model, origin, readings), max(_FEWEST, int(_SHARE * len(pds)))
    bands = [nearest[: size << step] for step in range(6)] + [nearest[-_FEWEST:]]
    for band in bands:
        profile = {name: _typical(model.columns[name], values[name][band]) for name in values}
        if model.pd(as_readings(model, origin, profile, np.zeros(1)))[0] < limit:
            return profile
    raise BadInput(f"No typical applicant has a PD under {limit:g}. {_REMEDY}")


def _typical(column: InputColumn, values: Floats) -> str | None:
    if column.kind == "category":
        code = int(np.bincount(values.astype(int)).argmax())
        return (
            None if code == MISSING else "" if code == OTHER else column.levels[code - FIRST_LEVEL]
        )
    plain = values[~np.isnan(values) & ~np.isin(values, column.special)]
    # The commonest of: a quantity, no value, and each special code.
    choices = [(len(plain), np.quantile(plain, 0.5, method="lower") if len(plain) else np.nan)]
    choices += [(int(np.isnan(values).sum()), np.nan)]
    choices += [(int((values == code).sum()), code) for code in column.special]
    value = max(choices, key=lambda choice: choice[0])[1]
    if column.kind == "band" and not np.isnan(value):
        return column.levels[int(value)] if value >= 0 else ""
    return None if np.isnan(value) else np.format_float_positional(value, trim="-")


def as_readings(
    model: ScoringModel, origin: str | None, profile: Profile, days: Floats
) -> Readings:
    """The profile once for each of these origination days."""
    readings = {origin: days} if origin else {}
    for name, value in profile.items():
        column = model.columns[name]
        if column.kind in ("category", "band"):
            readings[name] = np.full(len(days), column.code_of(value))
        else:
            number = np.nan if value is None else float(value)
            readings[name] = days - number if column.kind == "date" else np.full(len(days), number)
    return readings
