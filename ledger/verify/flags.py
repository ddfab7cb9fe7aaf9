"""An applicant's flags, by "Replaying a decision" in docs/formats.md.

They take no more than comparisons, sums and halves, so every processor gives the same.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from scoretrail.ledger.formats.baseline import BaselineSpec, BinsSpec
from scoretrail.ledger.formats.decisions import Flag
from scoretrail.ledger.formats.model_file import MISSING, OTHER, ColumnSpec, ModelSpec

_EVIDENCE_ROWS, _EVIDENCE_SHARE = 50, 0.01
_LIKE_A_CODE = re.compile(r"-?(9+[0-9]|([1-9])\2{2,})(\.9+)?")


@dataclass(frozen=True)
class FlagRules:
    version: int
    model: ModelSpec
    baseline: BaselineSpec
    training_rows: int

    def apply(self, readings: Mapping[str, float]) -> tuple[dict[str, Flag], dict[str, Flag]]:
        """The flags, and those for which a person must look at an approval."""
        origin = self.baseline.origin
        columns = [column for column in self.model.columns if column.name != origin]
        # Where the model scores an unusual value as the worst, its approval holds for any.
        unguarded = {n for f in self.model.features if f.worst is None for n in f.of + f.against}
        flags: dict[str, Flag] = {}
        referred, counted = {}, 0
        for column in columns:
            name, value = column.name, readings[column.name]
            bins = self.baseline.columns[name]
            if origin and column.kind == "date":
                value = readings[origin] - value
            if (flag := _flag(column, bins, value)) is None:
                continue
            if self.version == 1:
                flags[name] = flag
                counted += flag != "missing" or bins.shares[MISSING] <= 0.5
                continue
            unusual = self._is_unusual(column, bins, flag, readings)
            doubtful = _is_doubtful(bins, flag, value)
            if unusual or doubtful or flag == "out-of-range":
                flags[name] = flag
                counted += 1
            if doubtful or (unusual and name in unguarded):
                referred[name] = flag
        return flags, flags if 2 * counted > len(columns) else referred

    def _is_unusual(
        self, column: ColumnSpec, bins: BinsSpec, flag: Flag, readings: Mapping[str, float]
    ) -> bool:
        """Whether training gives no evidence for the value."""
        if flag != "out-of-range":
            code, kind = (MISSING, "missing") if flag == "missing" else (OTHER, "other")
            rows = round(bins.shares[code] * self.training_rows)
            fewest = max(_EVIDENCE_ROWS, _EVIDENCE_SHARE * self.training_rows)
            if rows < fewest or kind not in column.usual:
                return True
        if column.low is None:  # A model of format 1 knows no range but that of its training rows.
            return flag == "out-of-range"
        value = readings[column.name]
        if column.origin is not None:
            value = readings[column.origin] - value
        elif value in column.special:
            return False
        return column.high is not None and (value < column.low or value > column.high)


def _flag(column: ColumnSpec, bins: BinsSpec, value: float) -> Flag | None:
    if bins.low is None or bins.high is None:
        return "missing" if value == MISSING else "unseen" if value == OTHER else None
    if math.isnan(value):
        return "missing"
    if column.kind == "band":
        return "unseen" if value < 0 else None
    return None if bins.low <= value <= bins.high or value in bins.special else "out-of-range"


def _is_doubtful(bins: BinsSpec, flag: Flag, value: float) -> bool:
    """Whether the value is likely to be a slip, or training says little about it."""
    if flag != "out-of-range" or bins.low is None or bins.high is None:
        return flag == "missing" and bins.filled_lately
    reach = (bins.high - bins.low) / 2
    is_far = value < bins.low - reach or value > bins.high + reach
    return is_far or bool(_LIKE_A_CODE.fullmatch(f"{value:.15g}"))
