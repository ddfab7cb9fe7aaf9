"""Results on the test rows by vintage, and by the values of a few columns."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.tapes.headers import suggestion
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.evaluation.fairness import MAX_GROUPS, MIN_SHOWN, labels_of
from scoretrail.pipeline.evaluation.figures import InformationValue, Segment
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.features.bands import as_bands
from scoretrail.pipeline.features.column import InputColumn, span

MAX_COLUMNS, MAX_PERIODS = 6, 12
_LAST = ("(others)", "(missing)")
FEW_NUMBERS = 3  # so a term of 36 or 60 months is a segment, and a count is not


def named_columns(data: Dataset, names: Sequence[str]) -> pd.DataFrame:
    parts = [data.features, data.protected, data.segments]
    known = {str(name): part[name] for part in parts if part is not None for name in part}
    if absent := [name for name in names if name not in known]:
        raise BadInput(
            f"Setting segments names {absent[0]!r}, but no such column can divide the results. "
            f"{suggestion(absent[0], list(known))}".strip()
        )
    return pd.DataFrame({name: known[name].reset_index(drop=True) for name in names})


def few_valued(
    data: Dataset, columns: Mapping[str, InputColumn], ranked: Sequence[InformationValue]
) -> list[str]:
    """Of the columns with few values, those that say most about the outcome."""
    most = {"category": MAX_GROUPS, "band": MAX_GROUPS, "number": FEW_NUMBERS, "date": 0}
    return [
        name
        for name in (row.column for row in ranked)
        if 1 < data.features[name].head(1000).nunique() <= (limit := most[columns[name].kind])
        and data.features[name].nunique() <= limit
    ][:MAX_COLUMNS]


def vintage_labels(dates: pd.Series) -> pd.Series:
    """Each loan's month of origination, or its quarter or year if there are many months."""
    days = pd.Series(InputColumn("", "date").read(dates).astype("datetime64[D]"))
    periods = (days.dt.to_period(unit) for unit in "MQ")
    chosen = next((p for p in periods if p.nunique() <= MAX_PERIODS), days.dt.to_period("Y"))
    names = {period: str(period).replace("Q", " Q") for period in chosen.dropna().unique()}
    return chosen.map(names).astype(object).fillna("undated")


def by_vintage(rows: HeldOutRows) -> list[Segment]:
    if rows.dates is None:
        return []
    labels = vintage_labels(rows.dates).to_numpy()
    return _tested([_segment("vintage", v, labels == v, rows) for v in sorted(set(labels))])


def segment_labels(cells: pd.Series) -> pd.Series:
    """As a categorical, in the values' own order. A quantity with many is cut into quarters."""
    cells = cells.reset_index(drop=True)
    if cells.dtype.kind in "fi" and cells.nunique() > MAX_GROUPS:
        # Rounded, so that the report shows nobody's own value.
        quartiles = cells[np.isfinite(cells)].quantile([0.25, 0.5, 0.75])
        edges = sorted({float(f"{edge:.2g}") for edge in quartiles})
        order = [span(*ends) for ends in pairwise([None, *edges, None])]
        labels = pd.cut(cells, [-np.inf, *edges, np.inf], right=False, labels=order).astype(object)
    else:
        labels = labels_of(cells)
        order = sorted({*labels} - {*_LAST})
        if cells.dtype.kind in "fi":
            order.sort(key=lambda label: cells[labels == label].min())
        elif bands := as_bands(str(cells.name), tuple(order)):
            order = [*bands.levels, *(label for label in order if label not in bands.levels)]
    return labels.fillna(_LAST[-1]).astype(pd.CategoricalDtype([*order, *_LAST]))


def by_segment(rows: HeldOutRows) -> list[Segment]:
    found = []
    for name, cells in rows.segments.items():
        labels = segment_labels(cells)
        for value in labels.cat.categories:
            found.append(_segment(str(name), value, (labels == value).to_numpy(), rows))
    return _tested(found)


def _segment(column: str, value: str, within: Flags, rows: HeldOutRows) -> Segment | None:
    bad, pds = rows.bad[within], rows.pds[within]
    if len(bad) < MIN_SHOWN:
        return None
    weights, mean = statistics.among(rows.weights, within), statistics.mean
    effective, mean_pd = statistics.effective_counts(bad, weights), mean(pds, weights)
    low, high = statistics.jeffreys_interval(*effective)
    too_low = statistics.jeffreys_p(*effective, mean_pd)
    is_ranked = statistics.rarer_count(bad) >= MIN_SHOWN
    auc = statistics.auc_interval(bad, pds, weights) if is_ranked else (None, None, None)
    return Segment(
        column=column,
        value=value,
        rows=len(bad),
        bads=int(bad.sum()),
        share=mean(within, rows.weights),
        mean_pd=mean_pd,
        bad_rate=mean(bad, weights),
        bad_rate_low=low,
        bad_rate_high=high,
        auc=auc[0],
        auc_low=auc[1],
        auc_high=auc[2],
        jeffreys_p=2 * min(too_low, 1 - too_low),
    )


def _tested(found: Sequence[Segment | None]) -> list[Segment]:
    shown = [segment for segment in found if segment]
    adjusted = statistics.holm([segment.jeffreys_p for segment in shown])
    return [
        segment.model_copy(
            update={"finding": "too low" if segment.mean_pd < segment.bad_rate else "too high"}
        )
        if p_value < 0.05
        else segment
        for segment, p_value in zip(shown, adjusted, strict=True)
    ]
