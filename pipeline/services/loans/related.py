"""A snapshot's related tables, as the aggregates of its loans."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.ledger.formats.table import Table
from scoretrail.ledger.formats.values import fold_name
from scoretrail.ledger.messages import Option, revision
from scoretrail.ledger.records.related import formulas
from scoretrail.ledger.records.related.wording import named
from scoretrail.ledger.verify.records import Version
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.automl.eligibility import forced
from scoretrail.pipeline.core.applications import throughout_label
from scoretrail.pipeline.core.arrays import Flags
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.related.candidates import candidates_of
from scoretrail.pipeline.related.loans import RelatedLoans
from scoretrail.pipeline.related.selection import Candidates, RelatedDataset

_EXCLUDED = "it is excluded from this run"


def related_loans(
    snapshot: VerifiedSnapshot,
    tables: Mapping[str, Table],
    records: Sequence[Version] | None = None,
) -> RelatedLoans:
    """The rows of its loans, or of other `records`, as these versions of its tables read them."""
    if absent := sorted(tables.keys() - snapshot.tables.keys()):
        raise BadInput(f"The model reads the table {absent[0]!r}, which had no rows at that time.")
    origination = snapshot.schema.origination
    dated = snapshot.schema.column(origination) if origination else None
    contents, dates = {name: list[bytes]() for name in tables}, []
    for values in (
        record.values() for record in (snapshot.records if records is None else records)
    ):
        dates.append(values[dated.name] if dated and dated.day_in(values) else None)
        for name, table in tables.items():
            contents[name].append(
                snapshot.tables[name].rows.get(values.get(table.loan_column, ""), b"")
            )
    return RelatedLoans(tables, contents, np.array(dates, "datetime64[us]"))


def histories_of(
    snapshot: VerifiedSnapshot,
    tables: Mapping[str, Table],
    applications: Sequence[Version],
    labels: np.ndarray,
    aggregates: Sequence[Aggregate],
) -> tuple[pd.DataFrame, dict[str, Flags]]:
    """The applications' aggregates, and for each those whose history was not recorded.

    That is so if the table has no row for anyone with their label, or if they lack the date that
    would say which rows came before them.
    """
    used = {each.table: tables[each.table] for each in aggregates}
    if not used:
        return pd.DataFrame(index=range(len(applications))), {}
    found, gaps = related_loans(snapshot, used, applications), {}
    for name, table in used.items():
        gaps[name] = throughout_label(np.array([not rows for rows in found.contents[name]]), labels)
        if table.date:
            gaps[name] |= np.isnat(found.dates)
    return found.frame(aggregates), {each.name: gaps[each.table] for each in aggregates}


def with_aggregates(data: Dataset, snapshot: VerifiedSnapshot, settings: Settings) -> Dataset:
    """With the candidates that selection may take, and as features those that it need not."""
    excluded = {fold_name(name): name for name in settings.exclude}
    every = {name: each.table for name, each in snapshot.tables.items()}
    tables = {name: table for name, table in every.items() if fold_name(name) not in excluded}
    parsed = [formulas.parse(typed, tables) for typed in settings.aggregates]
    added = [each if each.name else named(each, tables[each.table]) for each in parsed]
    if not every:
        return data
    _require_dates(snapshot, tables)
    loans = related_loans(snapshot, tables)
    proposed = {each.name: each for each in _proposed(loans, excluded)}
    by_name = _named_apart([*proposed.values()], added, snapshot.schema.names())
    kept = {*forced(settings), *(each.name for each in added)}
    wanted = [each for name, each in by_name.items() if name not in settings.exclude]
    # A table with one row for each link only gives the loans more columns.
    included = [each for each in wanted if each.name in kept or each.statistic == "value"]
    others = [each for each in wanted if each not in included]
    columns = (f"{name}.{column}" for name, table in every.items() for column in table.places)
    known = {*map(fold_name, (*every, *columns))}
    left_out = [n for n in settings.exclude if n in by_name or fold_name(n) in known]
    data = replace(
        data,
        features=pd.concat([data.features, loans.frame(included)], axis=1),
        excluded={**data.excluded, **dict.fromkeys(left_out, _EXCLUDED)},
        confirmed=data.confirmed | {each.name for each in added if each.statistic != "value"},
        aggregates={each.name: each for each in wanted},
        facts={**data.facts, **{each.name: loans.facts_of(each) for each in wanted}},
        cautions=[*data.cautions, *_cautions(snapshot, loans, {a.table for a in by_name.values()})],
    )
    return RelatedDataset(**vars(data), candidates=Candidates(loans, others, included))


def borrower_column(snapshot: VerifiedSnapshot) -> str | None:
    """The borrower, or else an identifier by which loans share their rows.

    Loans with the same history are no independent test of each other.
    """
    schema = snapshot.schema
    linked = (schema.column(each.table.loan_column) for each in snapshot.tables.values())
    shared = (c.name for c in linked if c.role != "feature" and schema.names("key") != (c.name,))
    return schema.name("borrower") or next(shared, None)


def _require_dates(snapshot: VerifiedSnapshot, tables: Mapping[str, Table]) -> None:
    dated = [name for name, table in tables.items() if table.date]
    if dated and snapshot.schema.origination is None:
        raise BadInput.of(
            "The loans have no date, so nothing shows which rows of {table!r} came before them. "
            "Name the column with {dating}, or give {excluding}.",
            table=dated[0],
            dating=revision(Option("date", placeholder="COLUMN")),
            excluding=Option("exclude", dated[0]),
        )


def _proposed(loans: RelatedLoans, excluded: Collection[str]) -> Iterator[Aggregate]:
    for name, table in loans.tables.items():
        columns = [each for each in table.places if fold_name(f"{name}.{each}") in excluded]
        yield from candidates_of(table, loans.of(name), columns)


def _named_apart(
    proposed: Sequence[Aggregate], added: Sequence[Aggregate], columns: Sequence[str]
) -> dict[str, Aggregate]:
    taken = set(map(fold_name, columns))
    for each in added:
        if fold_name(each.name) in taken:
            raise BadInput(f"Two features are named {each.name!r}.", field="aggregates")
        taken.add(fold_name(each.name))
    formulas_added = {each.formula() for each in added}
    new = (
        a for a in proposed if fold_name(a.name) not in taken and a.formula() not in formulas_added
    )
    return {each.name: each for each in (*added, *new)}


def _cautions(
    snapshot: VerifiedSnapshot, loans: RelatedLoans, used: Collection[str]
) -> Iterator[str]:
    observed = snapshot.manifest.rule.observed
    for name, table in loans.tables.items():
        if not any(loans.contents[name]):
            yield (
                f"The table {name} gives no feature, since none of its rows has the "
                f"{table.loan_column} of one of these loans."
            )
        elif not table.definition.names("feature", "date"):
            yield f"The table {name} gives no feature, since none of its columns has that role."
        elif name not in used and not (observed and observed.target.table == name):
            yield f"The table {name} gives no feature, since no row of it precedes its loan."
    undated = int(np.isnat(loans.dates).sum())
    if undated and any(loans.tables[name].date for name in used):
        yield f"{undated:,} loans have no date, and so count as having no history."
