"""Canonical records as the data frames that the learners take."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial

import numpy as np
import orjson
import pandas as pd

from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.table import Table
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.tapes.inference import with_all_facts
from scoretrail.ledger.verify.records import Version
from scoretrail.ledger.verify.snapshots import AmendedValues, VerifiedSnapshot
from scoretrail.pipeline.automl.eligibility import forced, steered, weights_in
from scoretrail.pipeline.core.applications import Applications, Booked
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.scoring.model import ScoringModel
from scoretrail.pipeline.services.loans.arrays import arrays_of
from scoretrail.pipeline.services.loans.related import (
    borrower_column,
    histories_of,
    related_loans,
    with_aggregates,
)
from scoretrail.pipeline.services.loans.vintages import cautions_on_dates, vintages_of

_CHUNK = 20_000
_FEWEST_CHANGES, _CHANGED = 10, 0.05
"""The least number, and share, of a tape's amendments that count as changing a column."""
_CHANGED_WITH_OUTCOMES = 0.2
"""The share from which one tape is enough, if it also brought outcomes."""
_CHANGES = "later tapes change it, so it was not known at application"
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


def columns_of(
    snapshot: VerifiedSnapshot,
    names: Collection[str | None],
    records: Sequence[Version] | None = None,
) -> pd.DataFrame:
    """Those of these columns that the snapshot has, in its schema's order. By default, of loans."""
    columns = [c for c in snapshot.schema.columns if c.name in names]
    records = snapshot.records if records is None else records
    chunks = (records[start : start + _CHUNK] for start in range(0, len(records) or 1, _CHUNK))
    parts = [frame_of(columns, [record.values() for record in chunk]) for chunk in chunks]
    return pd.concat(parts, ignore_index=True)


def inputs_of(
    snapshot: VerifiedSnapshot,
    model: ScoringModel,
    tables: Mapping[str, Table],
    also: Collection[str | None] = (),
) -> pd.DataFrame:
    """What a model reads of the snapshot's loans. `tables` are as it was trained on them."""
    computed = {each.name for each in model.aggregates}
    own = columns_of(snapshot, {*model.inputs, *also} - computed)
    if not computed:
        return own
    loans = related_loans(snapshot, {each.table: tables[each.table] for each in model.aggregates})
    return own.join(loans.frame(model.aggregates))


def outcomes_of(snapshot: VerifiedSnapshot) -> Ints:
    """1 for each record that is bad by the snapshot's rule, and 0 for the others."""
    return np.array([snapshot.is_bad(record.values()) for record in snapshot.records], np.int64)


def weight_column(settings: Mapping[str, object]) -> str | None:
    """The column that weighted the rows of a run with these settings."""
    name = settings.get("weight")
    return name if isinstance(name, str) else None


def weights_of(snapshot: VerifiedSnapshot, places: Ints, name: str | None) -> Floats | None:
    """Of the records at these places. If they all lack one, they are no sample, and count once."""
    if name is None or name not in snapshot.schema.names():
        return None
    table = columns_of(snapshot, [name]).iloc[places]
    return weights_in(table, name) if table[name].notna().any() else None


def training_data(snapshot: VerifiedSnapshot, given: Mapping[str, object]) -> Dataset:
    """For a run with these settings, and with what the related tables offer it."""
    settings = Settings.model_validate(given)
    tables = {name: each.table for name, each in snapshot.tables.items()}
    applications = applications_of(snapshot, settings.weight, tables)
    data = replace(dataset_of(snapshot, settings), applications=applications)
    return steered(with_aggregates(data, snapshot, settings), settings)


def applications_of(
    snapshot: VerifiedSnapshot,
    weight: str | None,
    tables: Mapping[str, Table],
    without: Set[bytes] = frozenset(),
) -> Applications | None:
    """Those that were never booked. Records with a UID in `without` count as never made."""
    schema = snapshot.schema
    records = [each for each in snapshot.applications if each.uid not in without]
    if not records:
        return None
    names = {*schema.names("feature", "excluded", "protected"), schema.origination, weight}
    table = columns_of(snapshot, names, records)
    labels = np.array([schema.label_of(each.values()) for each in records])
    booked = [*snapshot.records, *snapshot.context.immature]
    loans = columns_of(snapshot, {schema.origination, weight}, booked)
    is_counted = [each.uid not in without for each in booked]

    def weights(rows: pd.DataFrame) -> Floats:
        given = rows[weight].to_numpy(float) if weight in rows else np.ones(len(rows))
        return np.where(given > 0, given, 1)

    def dates(rows: pd.DataFrame) -> pd.Series | None:
        return rows[schema.origination] if schema.origination else None

    facts = {column.name: column.known.set_by_lender for column in schema.columns}
    return Applications(
        table=table,
        labels=labels,
        weights=weights(table),
        dates=dates(table),
        booked=Booked(dates(loans), weights(loans) * is_counted),
        set_by_lender={
            name: bool(f.value) for name, f in facts.items() if f.value or f.source == "user"
        },
        related=partial(histories_of, snapshot, tables, records, labels),
    )


def dataset_of(snapshot: VerifiedSnapshot, settings: Settings = Settings()) -> Dataset:
    """The loans' own columns."""
    schema = snapshot.schema
    loans = (*snapshot.records, *snapshot.context.immature)
    ages = LoanAges(schema, (record.values() for record in loans))
    date, borrower, protected = (
        ages.origination,
        borrower_column(snapshot),
        schema.names("protected"),
    )
    changing = changing_columns(schema, snapshot.context.amendments)
    later = dict.fromkeys(changing.difference(forced(settings)), _CHANGES)
    if (maturity := snapshot.manifest.rule.maturity) and maturity.window:
        later[maturity.window.outcome_date] = "it dates the outcome"
    leaks = frozenset({*schema.names("after-outcome"), *later})

    features = _features(schema, settings, left_out={date, *later})
    used = [column.name for column in features]
    amounts = [c.name for c in schema.columns if c.name in leaks and c.type == "number"]
    described = [
        c.name
        for c in schema.columns
        if (c.role == "feature" or (c.role == "excluded" and c.confirmed)) and c.name != date
    ]
    segments = [
        c.name for c in schema.columns if c.name in settings.segments and c.role not in _NAMING
    ]
    names = {*used, date, borrower, *protected, *amounts, *described, *segments}
    table = columns_of(snapshot, names)
    bad, labelled_bad = outcomes_of(snapshot), _labelled_bad(snapshot)
    return Dataset(
        features=table[used],
        bad=bad,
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
        later=table[amounts],
        younger=_younger(snapshot, [*features, schema.column(date)]) if date else None,
        segments=table[segments] if segments else None,
        cautions=[*_cautions_on_population(snapshot), *cautions_on_dates(snapshot, ages)],
        maturity=vintages_of(snapshot, ages, settings.weight),
        described=table[described],
        unused=frozenset({*schema.names("excluded"), *changing}),
        labelled_bad=labelled_bad if labelled_bad.any() and (labelled_bad != bad).any() else None,
        facts={column.name: column.known for column in with_all_facts(schema).columns},
    )


def _features(schema: Schema, settings: Settings, left_out: Collection[str | None]) -> list[Column]:
    """With the excluded columns that the run forces in, and the weight for `steered` to take."""
    kept = forced(settings)
    features = [
        column
        for column in schema.columns
        if column.role == "feature" or (column.role == "excluded" and column.name in kept)
        if column.type != "unknown" and column.name not in left_out
    ]
    for column in schema.columns:
        may_weigh = column.role not in ("target", "date", "borrower", "protected")
        if column.name == settings.weight and may_weigh and column not in features:
            features.append(column)
    return features


def _labelled_bad(snapshot: VerifiedSnapshot) -> Ints:
    """By each record's label alone, whatever the window and the dates say."""
    schema = snapshot.schema
    labels = (schema.label_of(each.values()) for each in snapshot.records)
    return np.array([schema.standing_of(label) == "bad" for label in labels], np.int64)


def _younger(snapshot: VerifiedSnapshot, columns: Sequence[Column]) -> pd.DataFrame | None:
    """A sample of the loans that are too young. Sorting makes it the same in every home."""
    records = sorted(snapshot.context.immature, key=lambda record: record.content or b"")
    sample = records[:: len(records) // _CHUNK + 1]
    return frame_of(columns, [record.values() for record in sample]) if sample else None


def _cautions_on_population(snapshot: VerifiedSnapshot) -> Iterator[str]:
    for name in dict.fromkeys(each.column for each in snapshot.manifest.rule.where):
        if name in snapshot.schema.names("protected"):
            yield (
                f"The population is limited by {name}, which is protected. A model for one "
                "protected group, or one that leaves a group out, may be unlawful."
            )


def changing_columns(schema: Schema, amendments: Sequence[AmendedValues]) -> set[str]:
    """The features that several tapes changed, or one tape that also brought outcomes.

    One correction of a column, or filling it in for the first time, does not count.
    """
    amended, target = Counter[int](), schema.name("target") or ""
    changed: dict[str, Counter[int]] = defaultdict(Counter)
    for number, earlier, later in amendments:
        before, after = orjson.loads(earlier), orjson.loads(later)
        amended[number] += 1
        for name in {*before, target}:
            if before.get(name) != after.get(name):
                changed[name][number] += 1
    found = set()
    for column in schema.columns:
        counts = changed[column.name]
        tapes = [n for n in counts if counts[n] >= max(_FEWEST_CHANGES, _CHANGED * amended[n])]
        with_outcomes = any(
            changed[target][n] and counts[n] > _CHANGED_WITH_OUTCOMES * amended[n] for n in tapes
        )
        if column.role == "feature" and not column.confirmed and (len(tapes) > 1 or with_outcomes):
            found.add(column.name)
    return found
