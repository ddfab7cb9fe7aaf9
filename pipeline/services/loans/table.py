"""Canonical records as the data frames that the learners take."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
import orjson
import pandas as pd

from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.tapes.inference import with_all_facts
from scoretrail.ledger.verify.records import Version
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.automl.eligibility import forced, steered, weights_in
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.services.loans.changing_columns import changing_columns
from scoretrail.pipeline.services.loans.vintages import cautions_on_dates, vintages_of

_CHUNK = 20_000
_NAMING = ("key", "borrower", "target")  # A report outlives erasure, so these are no segments.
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


def columns_of(snapshot: VerifiedSnapshot, names: Collection[str | None]) -> pd.DataFrame:
    return table_of(snapshot, [c for c in snapshot.schema.columns if c.name in names])[0]


def weights_of(table: pd.DataFrame, name: object) -> Floats | None:
    """Later loans that all lack a weight are no sample, and count once each."""
    is_given = isinstance(name, str) and name in table and table[name].notna().any()
    return weights_in(table, str(name)) if is_given else None


def _values(records: Sequence[Version]) -> list[dict[str, str]]:
    return [orjson.loads(record.content or b"{}") for record in records]


def _labels(snapshot: VerifiedSnapshot) -> Iterator[str]:
    for record in snapshot.records:
        yield snapshot.schema.label_of(orjson.loads(record.content or b"{}"))


def dataset_of(snapshot: VerifiedSnapshot, given: Mapping[str, object] = {}) -> Dataset:
    """`given` are a run's settings."""
    settings = Settings.model_validate(given)
    schema, context, maturity = snapshot.schema, snapshot.context, snapshot.manifest.rule.maturity
    ages = LoanAges(
        schema, (orjson.loads(r.content or b"{}") for r in (*snapshot.records, *context.immature))
    )
    date, borrower, protected = ages.origination, schema.name("borrower"), schema.names("protected")
    kept = forced(settings)
    changing = dict(changing_columns(schema, context.amendments))
    later = {name: why for name, why in changing.items() if name not in kept}
    if maturity and maturity.window:
        later[maturity.window.outcome_date] = "it dates the outcome"
    usable = (
        c
        for c in schema.columns
        if c.role == "feature" or (c.role == "excluded" and c.name in kept)
    )
    features = [c for c in usable if c.type != "unknown" and c.name not in (date, *later)]
    features += [
        c
        for c in schema.columns
        if c.name == settings.weight
        and c not in features
        and c.role not in ("target", "date", "borrower", "protected")
    ]
    others = [c for c in schema.columns if c.name in (date, borrower, *protected)]
    leaks = frozenset({*schema.names("after-outcome"), *later})
    amounts = [c for c in schema.columns if c.name in leaks and c.type == "number"]
    described = [
        c
        for c in schema.columns
        if (c.role == "feature" or (c.role == "excluded" and c.confirmed)) and c.name != date
    ]
    table, bad = table_of(snapshot, [*dict.fromkeys(features + others + amounts + described)])
    segments = [c for c in schema.columns if c.name in settings.segments and c.role not in _NAMING]
    # Sorted by content, so that any home takes the same sample.
    younger = sorted(context.immature, key=lambda record: record.content or b"")
    younger = younger[:: len(younger) // _CHUNK + 1]
    labelled = [schema.standing_of(label) == "bad" for label in _labels(snapshot)]
    data = Dataset(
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
        leaks=leaks,
        later=table[[column.name for column in amounts]],
        younger=frame_of([*features, schema.column(date)], _values(younger))
        if date and younger
        else None,
        segments=table_of(snapshot, segments)[0] if segments else None,
        cautions=[
            f"The population is limited by {name}, which is protected. A model for one protected "
            "group, or one that leaves a group out, may be unlawful."
            for name in dict.fromkeys(each.column for each in snapshot.manifest.rule.where)
            if name in protected
        ]
        + cautions_on_dates(snapshot, ages),
        maturity=vintages_of(snapshot, ages, settings.weight),
        described=table[[column.name for column in described]],
        unused=frozenset({*schema.names("excluded"), *changing}),
        labelled_bad=None if labelled == bad else np.array(labelled, dtype=np.int64),
        facts={column.name: column.known for column in with_all_facts(schema).columns},
    )
    return steered(data, settings)
