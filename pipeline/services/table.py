"""Canonical records as the data frames that the learners take."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import orjson
import pandas as pd

from scoretrail.ledger.formats.schema import Column, Schema
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.tapes import vocabulary
from scoretrail.ledger.verify.records import Version
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.services.changing_columns import changing_columns
from scoretrail.pipeline.services.vintages import vintages_of

_CHUNK = 20_000
_WHY_NO_FEATURE = {
    "key": "it is the key",
    "borrower": "it identifies the borrower",
    "date": "it is the origination date",
    "protected": "it is protected",
    "after-outcome": "it is written after the decision",
    "excluded": "it is excluded",
    "feature": "it holds no value",
}


def frame_of(columns: Iterable[Column], rows: Sequence[Mapping[str, str]]) -> pd.DataFrame:
    data = {
        name: pd.array(cells, dtype="str") if cells.dtype == object else cells
        for name, cells in arrays_of(columns, rows).items()
    }
    return pd.DataFrame(data, index=range(len(rows)))


def arrays_of(
    columns: Iterable[Column], rows: Sequence[Mapping[str, str]]
) -> dict[str, np.ndarray]:
    """For scoring, where a data frame would cost one applicant more than the model does."""
    return {c.name: _array(c, [row.get(c.name) for row in rows]) for c in columns}


def _array(column: Column, values: list[str | None]) -> np.ndarray:
    if column.type == "number":
        return np.array([value or "nan" for value in values], dtype=object).astype(np.float64)
    if column.type == "date":
        return np.array([value and value[:10] for value in values], dtype="datetime64[s]")
    if column.role != "borrower":  # "Rent" and "RENT" are one category, but IDs are exact.
        values = [value and " ".join(value.casefold().split()) for value in values]
    return np.array(values, dtype=object)


def table_of(
    snapshot: VerifiedSnapshot, columns: Sequence[Column]
) -> tuple[pd.DataFrame, list[bool]]:
    """These columns of a snapshot's records, and whether each record is bad."""
    parts, bad = [], []
    for start in range(0, len(snapshot.records) or 1, _CHUNK):
        rows = _values(snapshot.records[start : start + _CHUNK])
        parts.append(frame_of(columns, rows))
        bad += [snapshot.manifest.rule.is_bad(snapshot.schema, row) for row in rows]
    return pd.concat(parts, ignore_index=True), bad


def _values(records: Sequence[Version]) -> list[dict[str, str]]:
    return [orjson.loads(record.content or b"{}") for record in records]


def dataset_of(snapshot: VerifiedSnapshot) -> Dataset:
    schema, context, maturity = snapshot.schema, snapshot.context, snapshot.manifest.rule.maturity
    ages = LoanAges(
        schema, (orjson.loads(r.content or b"{}") for r in (*snapshot.records, *context.immature))
    )
    date, borrower, protected = ages.origination, schema.name("borrower"), schema.names("protected")
    later = changing_columns(schema, context.amendments)
    if maturity and maturity.window:
        later[maturity.window.outcome_date] = "it dates the outcome"
    usable = (c for c in schema.columns if c.role == "feature" and c.type != "unknown")
    features = [c for c in usable if c.name not in (date, *later)]
    others = [c for c in schema.columns if c.name in (date, borrower, *protected)]
    table, bad = table_of(snapshot, features + others)
    # Sorted by content, so that any home takes the same sample.
    younger = sorted(context.immature, key=lambda record: record.content or b"")
    younger = younger[:: len(younger) // _CHUNK + 1]
    return Dataset(
        features=table[[column.name for column in features]],
        bad=np.array(bad, dtype=np.int64),
        dates=table[date] if date else None,
        borrowers=table[borrower] if borrower else None,
        protected=table[list(protected)] if protected else None,
        excluded={
            column.name: column.reason
            or later.get(column.name)
            or _WHY_NO_FEATURE["date" if column.name == date else column.role]
            for column in schema.columns
            if column not in features and column.role != "target"
        },
        special={
            column.name: tuple(map(float, column.special))
            for column in features
            if column.special and column.type == "number"
        },
        confirmed=frozenset(column.name for column in features if column.confirmed),
        left_out=snapshot.manifest.left_out,
        leaks=frozenset({*schema.names("after-outcome"), *later}),
        younger=frame_of([*features, schema.column(date)], _values(younger))
        if date and younger
        else None,
        maturity=vintages_of(snapshot, ages),
    )


def protected_columns(schema: Schema) -> list[str]:
    """Those with that role, and the features that are named for a protected ground."""
    named = (name for name in schema.names("feature") if vocabulary.protected_ground(name))
    return [*schema.names("protected"), *named]
