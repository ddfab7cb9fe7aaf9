"""The columns that a run's settings name as segments, also those that are no feature."""

from collections.abc import Mapping
from dataclasses import replace

from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.services.table import table_of

_NEVER = ("key", "borrower", "target")  # A report outlives erasure, so it names nobody.


def with_segments(
    data: Dataset, snapshot: VerifiedSnapshot, settings: Mapping[str, object]
) -> Dataset:
    names = Settings.model_validate(settings).segments
    columns = [c for c in snapshot.schema.columns if c.name in names and c.role not in _NEVER]
    return replace(data, segments=table_of(snapshot, columns)[0]) if columns else data
