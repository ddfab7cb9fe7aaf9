"""How a policy of version 1 flags, refers and gives reasons, where that differs from version 2."""

from collections.abc import Mapping, Sequence

from scoretrail.ledger.formats.deciding.flags import Flagged, FlagRules, Mark
from scoretrail.ledger.formats.deciding.model import Point, Values
from scoretrail.ledger.formats.deciding.reasons import NEGLIGIBLE_POINTS, ReasonRules
from scoretrail.ledger.formats.decisions import Flag, Reason
from scoretrail.ledger.formats.model_file import MISSING


class FlagRules1(FlagRules):
    """Every mark is a flag, and they refer only if more than half of the columns have one."""

    @staticmethod
    def could_refer(flag_count: int, column_count: int) -> bool:
        return flag_count > column_count / 2

    def _flags_among(self, marks: Sequence[Mark], point: Point) -> Flagged:
        flags = {mark.column.name: mark.flag for mark in marks}
        usual_blanks = [m for m in marks if m.flag == "missing" and m.bins.shares[MISSING] > 0.5]
        if self.could_refer(len(flags) - len(usual_blanks), len(self.names)):
            return Flagged(flags, referring=dict(flags))
        return Flagged(flags, referring={})


class ReasonRules1(ReasonRules):
    """Each column stands alone, and any shortfall is a reason. No value or flag is told."""

    def groups(self, columns: Sequence[str]) -> list[list[str]]:
        return [[name] for name in columns]

    def threshold(self, place: int) -> float:
        return NEGLIGIBLE_POINTS

    def shown_value(self, column: str, values: Values) -> None:
        return None

    def for_flags(self, flags: Mapping[str, Flag], values: Values) -> tuple[Reason, ...]:
        return ()
