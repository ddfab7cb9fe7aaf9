"""The profile: one typical applicant who is just approved, as a median or mode for each column."""

from collections.abc import Mapping, Sequence

import numpy as np

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.pipeline.core.arrays import Floats, Ints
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
    bands = _bands(model.pd(readings), limit)
    if len(nearest := bands[-1]) < _FEWEST:
        raise BadInput(
            f"Only {len(nearest)} of the training records have a PD under {limit:g}, so there "
            "is no typical approved applicant to measure reasons against. " + _REMEDY
        )
    values = relative(model, origin, readings)
    for band in bands:
        profile = {name: _typical(model.columns[name], values[name][band]) for name in values}
        if model.pd(as_readings(model, origin, profile, np.zeros(1)))[0] < limit:
            return profile
    raise BadInput(f"No typical applicant has a PD under {limit:g}. {_REMEDY}")


def _bands(pds: Floats, limit: float) -> Sequence[Ints]:
    """Ever more of the rows that are just approved, and last the safest."""
    approved = np.flatnonzero(pds < limit)
    nearest = approved[np.argsort(-pds[approved], kind="stable")]
    size = max(_FEWEST, int(_SHARE * len(pds)))
    return [nearest[: size << step] for step in range(6)] + [nearest[-_FEWEST:]]


def could_be_profile(
    profile: Profile,
    model: ScoringModel,
    origin: str | None,
    readings: Readings,
    limit: float,
    erased: int,
    most: float = 1,
) -> bool:
    """Whether `profile_at` could have given it while so many more rows were there.

    They may have changed the share `most` of a band's rows.
    """
    values = relative(model, origin, readings)
    if profile.keys() != values.keys():
        return False
    given = as_readings(model, origin, profile, np.zeros(1))
    own = relative(model, origin, given)
    # Each erased row may have been in a band, has let another in, and made the band narrower.
    return bool(model.pd(given)[0] < limit) and any(
        all(
            _is_typical(
                model.columns[name],
                own[name][0],
                values[name][band],
                min(4 * erased, most * len(band)),
            )
            for name in values
        )
        for band in _bands(model.pd(readings), limit)
    )


def _is_typical(column: InputColumn, value: float, values: Floats, slack: float) -> bool:
    """Whether changing so many of the values could make this the one that `_typical` gives."""
    [kind], kinds = (
        column.gap_codes({column.name: each}).astype(int) for each in (np.array([value]), values)
    )
    if np.sum(kinds == kind) + slack < np.bincount(kinds, minlength=1).max():
        return False
    if column.kind == "category" or kind != OTHER:
        return True
    plain = values[kinds == OTHER]
    return bool(max(np.sum(plain < value), np.sum(plain > value)) <= len(plain) / 2 + slack)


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
