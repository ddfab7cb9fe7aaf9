"""The columns by which monitoring and validation divide applicants into protected groups."""

from collections.abc import Mapping, Sequence

import pandas as pd

from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.tapes.inference import with_all_facts
from scoretrail.ledger.verify.records import Version
from scoretrail.pipeline.evaluation.fairness import with_age_bands
from scoretrail.pipeline.services.loans.table import frame_of


class ProtectedColumns:
    """Those with that role, and the features that tell a protected ground."""

    def __init__(self, schema: Schema) -> None:
        schema = with_all_facts(schema)
        self._columns = [
            column
            for column in schema.columns
            if column.role == "protected"
            or (column.role == "feature" and column.known.ground.value)
        ]
        self._ages = {c.name: c.known for c in self._columns if c.known.ground.value == "age"}
        self._origination = [schema.column(schema.origination)] if schema.origination else []

    def read(self, rows: Sequence[Mapping[str, str]]) -> pd.DataFrame:
        return frame_of([*self._columns, *self._origination], rows)

    def of_records(self, records: Sequence[Version]) -> pd.DataFrame:
        return self.grouped(self.read([each.values() for each in records]))

    def grouped(self, table: pd.DataFrame, decided: pd.Series | None = None) -> pd.DataFrame:
        """What was read, with each age in bands as at the application, or else when `decided`."""
        days = decided
        for column in self._origination:
            days = table[column.name] if decided is None else table[column.name].fillna(decided)
        return with_age_bands(table[[c.name for c in self._columns]], self._ages, days)
