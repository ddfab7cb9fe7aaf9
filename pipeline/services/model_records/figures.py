"""A model's records, and how they add up to what its snapshots committed."""

import datetime
from typing import Literal

from scoretrail.ledger.frozen import Frozen

Use = Literal["training", "recalibration", "baseline", "inferred", "no"]
USED: dict[Use, str] = {
    "training": "used for training",
    "recalibration": "used for recalibration",
    "baseline": "never booked, and used only to describe the applicants",
    "inferred": "never booked, and used for training with an inferred outcome",
}


class RecordUse(Frozen):
    uid: str
    key: dict[str, str]
    """Empty if the portfolio has none, or the record is erased."""
    version: int
    """The one that the snapshot saw. For a record that came later, its first."""
    used: Use
    reason: str
    test_row: bool | None
    """Of the model that used it. Null if it was not used, is erased, or no test rows were kept."""
    model_id: str | None
    """The one that used it. For a recalibrated model, that may be an earlier one of its line."""
    amended_since: bool
    erased: bool


class Count(Frozen):
    reason: str
    listed: int
    committed: int | None
    """By the snapshot. Null for a reason that it cannot have known."""


class Step(Frozen):
    """A model of the line, with its snapshot."""

    model_id: str
    snapshot_id: str
    committed: datetime.datetime
    made: str
    """How the model was made."""
    rule: tuple[str, ...]
    """What a record had to meet."""
    counts: tuple[Count, ...]
    test_rows: int | None
    """Those that are not erased."""


class Reason(Frozen):
    reason: str
    used: Use
    records: int


class ModelRecords(Frozen):
    date: datetime.datetime
    release: str
    model_id: str
    portfolio: str
    last_batch_id: str
    """The portfolio's newest, up to which records are listed."""
    total: int
    used: int
    reasons: tuple[Reason, ...]
    """They add up to the total."""
    steps: tuple[Step, ...]
    """The trained model first, and then each recalibration."""
    limits: tuple[str, ...]
    records: tuple[RecordUse, ...]
    """In the order in which they were first registered."""
