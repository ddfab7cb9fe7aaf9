"""Values that are no ordinary quantity: special codes, and unusual values.

A special code, such as -9999, is listed in the schema, or is found because it stands far from the
other values and is frequent or spelled like a code.

A value is unusual if training saw it too seldom to know its risk. A blank is unusual unless at
least 50 training rows and 1% of them were blank in that column, and those rows hold 5 defaults or
would be expected to. A category that was seen fewer than 5 times is unusual, unless such categories
together pass that test. A number is unusual if it is negative where training had no negative one,
or lies far beyond the training range. If training had no amount near zero, zero is unusual too.
"""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from scoretrail.ledger.formats.deciding.flags import LIKE_A_CODE, is_common
from scoretrail.ledger.formats.model_file import MISSING, OTHER
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.bin_statistics import Z_99
from scoretrail.pipeline.features.column import InputColumn, Readings
from scoretrail.pipeline.features.directions import trend_of

FEWEST_EXPECTED = 5
"""Defaults among the rows of a blank, a rare category or a code, for it to show its risk."""
CODE_ROWS = 30
"""A code with fewer rows than this has no effect of its own, and counts as impossible."""
CONTRARY_ODDS = 2.0
"""The factor by which a code's odds of default must be shown to exceed its neighbours'."""
NEAR_ZERO = 0.05
"""Zero is possible if the smallest value is within this share of the interquartile range of it."""
_END_SHARE, _NEIGHBOUR_SHARE = 0.01, 0.1  # of a column's rows
_MAX_CODES = 12  # at each end
_LONG_TAIL = 1.5
"""A column has a long tail if its largest value is more than this multiple of its median."""
_LEAST_REACH, _MOST_REACH, _REACH_IF_MOSTLY_ZERO = 3, 100, 30
_SIGNED_SHARE, _SIGNED_SCALE = 0.05, 3
"""With this share of negative values, a column's scale is this multiple of its usual size."""


def special_codes(values: Floats) -> tuple[float, ...]:
    """The values at either end that stand too far from the rest to be quantities."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    low = _codes_at_top(-distinct[::-1], counts[::-1], sign=-1)
    high = _codes_at_top(distinct[low:], counts[low:], sign=1)
    if not low:  # The low codes may have been hidden by the span of the high ones.
        low = _codes_at_top(-distinct[::-1][high:], counts[::-1][high:], sign=-1)
    return tuple(map(float, (*distinct[:low], *distinct[len(distinct) - high :])))


def _codes_at_top(distinct: Floats, counts: Ints, sign: int) -> int:
    """How many of the largest values are codes. With a `sign` of -1 the values are negated."""
    running = np.cumsum(counts)
    for size in range(min(_MAX_CODES, len(distinct) - 2), 0, -1):
        rest, codes, repeats = distinct[:-size], distinct[-size:], counts[-size:]
        # Measured from the middle, so that codes at the other end do not widen it.
        middle = rest[np.searchsorted(running, (running[-size - 1] + 1) // 2)]
        span = max(2 * (rest[-1] - middle), rest[-1] - rest[max(0, len(rest) - 10)])
        gap, is_varied = codes[0] - rest[-1], len(rest) >= 8
        # Among prices such as 499 and 1999, one of 9999 is no code.
        is_spelled = all(LIKE_A_CODE.fullmatch(f"{sign * code:.15g}") for code in codes)
        is_spelled = is_spelled and bool(np.mean(abs(rest) % 100 == 99) < 0.5)
        is_frequent = repeats.min() >= 5 and repeats.sum() < 0.95 * running[-1]
        # The more a value is like a code in other ways, the nearer it may stand to the rest.
        is_far = (
            (is_spelled and is_frequent and gap > span / 2)
            or ((is_spelled or (is_frequent and is_varied)) and gap > 3 * span)
            or (len(rest) >= 50 and gap > 1000 * span)
        )
        # A few small negative numbers under a quantity, unless they merely continue a short scale.
        is_negative = sign < 0 and rest[-1] <= 0 < codes[0] and not (codes % 1).any()
        is_apart = len(rest) > 20 or (is_varied and codes[0] > 2)
        is_small = size <= 5 and (codes[-1] < 10 or is_spelled)
        if is_far or (is_frequent and is_negative and is_apart and is_small):
            return size
    return 0


def contrary_codes(values: Floats, bad: Ints) -> tuple[float, ...]:
    """The frequent values at the column's safe end that are far riskier than their neighbours.

    A score of 999 that means "no score" lies too near 990 to be told by its distance. A safe value
    at the risky end stays a quantity, or an applicant would gain by getting worse. So does zero,
    which is an honest amount.
    """
    found: list[float] = []
    for end in (-1, 1):
        for _ in range(_MAX_CODES):
            rows = ~np.isnan(values) & ~np.isin(values, found)
            code = _contrary_at_top(end * values[rows], bad[rows])
            if code is None:
                break
            found.append(end * code)
    return tuple(sorted(found))


def _contrary_at_top(values: Floats, bad: Ints) -> float | None:
    distinct, counts = np.unique(values, return_counts=True)
    # A long tail may put a few ordinary values beyond a code.
    beyond = len(values) - np.cumsum(counts)
    at_top = (beyond < counts) & (beyond < _END_SHARE * len(values))
    # A value that most rows hold, such as no late fees, sets the column's direction itself.
    is_spike = (counts >= CODE_ROWS) & (counts < len(values) / 2)
    for value in distinct[at_top & is_spike & (distinct != 0)][::-1]:
        rows = values == value
        trend = trend_of(values[~rows], bad[~rows])
        is_safe_end = trend.is_clear and trend.direction < 0
        if not is_safe_end or not _shows_its_risk(rows, bad):
            continue
        neighbours = ~rows & (values >= np.quantile(values[~rows], 1 - _NEIGHBOUR_SHARE))
        # Goods and defaults of both groups. The half keeps the odds of a pure group finite.
        own, near = (np.bincount(bad[each], minlength=2) + 0.5 for each in (rows, neighbours))
        log_odds_ratio = math.log(own[1] / own[0]) - math.log(near[1] / near[0])
        error = math.sqrt((1 / own).sum() + (1 / near).sum())
        if log_odds_ratio - Z_99 * error > math.log(CONTRARY_ODDS):
            return float(value)
    return None


def with_usual_values(
    column: InputColumn,
    readings: Readings,
    bad: Ints | None = None,
    *,
    find_codes: bool,
    keeps_order: bool = False,
) -> InputColumn:
    """The column with its special codes, its possible range, and which blanks are usual.

    With `keeps_order`, no value is taken for a code because of its bad rate.
    """
    values = readings[column.name]
    marks: dict[Literal["missing", "other"], Flags] = {"missing": np.isnan(values)}
    if column.kind == "category":
        marks = {"missing": values == MISSING, "other": values == OTHER}
    usual = tuple(
        name
        for name, rows in marks.items()
        if is_common(rows.sum(), len(values)) and _shows_its_risk(rows, bad)
    )
    column = replace(column, usual=usual)
    if column.kind == "band":
        return replace(column, low=0, high=len(column.levels) - 1)
    if column.kind == "category" or (column.kind == "date" and column.origin is None):
        return column
    known = column.quantities(readings)
    if find_codes and column.kind == "number":
        codes = special_codes(known)
        frequent = [
            code
            for code in codes
            if (rows := known == code).sum() >= CODE_ROWS and _shows_its_risk(rows, bad)
        ]
        known = np.where(np.isin(known, codes), np.nan, known)
        contrary = () if bad is None or keeps_order else contrary_codes(known, bad)
        column = replace(column, special=(*column.special, *frequent, *contrary))
        known = known[~np.isin(known, contrary)]
    known = known[~np.isnan(known)]
    if not len(known):
        return column
    low = -rounded_up(_reach(-known))
    if (least := known.min()) >= 0:
        # If training had no amount near zero, zero is out of range.
        is_near_zero = least <= NEAR_ZERO * np.ptp(np.quantile(known, [0.25, 0.75]))
        low = max(low, 0.0 if is_near_zero else -rounded_up(-least / 10))
    return replace(column, low=low, high=rounded_up(_reach(known)))


def _shows_its_risk(rows: Flags, bad: Ints | None) -> bool:
    """Where defaults are rare, even many rows with none may be as risky as the others."""
    return bad is None or max(bad[rows].sum(), rows.sum() * bad.mean()) >= FEWEST_EXPECTED


def _reach(values: Floats) -> float:
    """The largest value that is still believable.

    That is half the range above the largest one seen. Amounts and counts have long tails, and get
    a multiple of the largest instead: the square of its ratio to the median, from 3 to 100.
    """
    top, middle = float(values.max()), float(np.median(values))
    if top > 0 and np.mean(values < 0) > _SIGNED_SHARE:
        # A median near zero says nothing of the scale.
        middle = max(middle, float(np.median(abs(values))) * _SIGNED_SCALE)
    if top <= 0 or top <= _LONG_TAIL * middle:
        return top + float(np.ptp(values)) / 2
    if middle <= 0:
        return top * _REACH_IF_MOSTLY_ZERO
    return top * min(max((top / middle) ** 2, _LEAST_REACH), _MOST_REACH)


def rounded_up(value: float) -> float:
    """To two digits, so that it is nobody's own value."""
    if value == 0:
        return 0.0
    digits = 1 - math.floor(math.log10(abs(value)))
    nearest = round(float(value), digits)
    return nearest if nearest >= value else round(nearest + 10.0**-digits, digits)
