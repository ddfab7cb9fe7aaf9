"""The facts of a data set's columns. A data frame has no schema, so it gets them here."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from scoretrail.ledger.formats.column import Type
from scoretrail.ledger.formats.facts import Facts
from scoretrail.ledger.tapes.defaults import role_for
from scoretrail.ledger.tapes.grounds import ground_in_values
from scoretrail.ledger.tapes.proposals import proposed_facts, proposed_families
from scoretrail.ledger.tapes.survey import ColumnSurvey
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.features.column import texts_of

_SAMPLE = 2000


def with_proposals(data: Dataset, others: pd.DataFrame | None = None) -> Dataset:
    """With proposals for its columns that have no facts, and for such `others`."""
    facts = dict(data.facts)
    for table in (data.features, data.protected, others):
        if table is not None:
            facts |= facts_of(table[[name for name in table if name not in facts]])
    return replace(data, facts=facts)


def facts_of(frame: pd.DataFrame, orders: Mapping[str, tuple[str, ...]] = {}) -> dict[str, Facts]:
    facts = {str(name): _proposed(cells, orders.get(name, ())) for name, cells in frame.items()}
    for name, family in proposed_families(facts).items():
        facts[name] = facts[name].updated(family=family)
    return facts


def _proposed(cells: pd.Series, order: tuple[str, ...]) -> Facts:
    kinds: dict[str, Type] = {"M": "date", "f": "number", "i": "number", "u": "number"}
    sample, survey = cells.iloc[:_SAMPLE], ColumnSurvey(order=order)
    texts = pd.Series(texts_of(sample)).astype(str).where(sample.notna().to_numpy(), "")
    survey.add(texts.tolist())
    return proposed_facts(str(cells.name), kinds.get(cells.dtype.kind, "text"), survey)


def why_protected(data: Dataset, name: str) -> str | None:
    """Why a feature tells a ground on which a lender may not discriminate, if it does."""
    facts, cells = data.known(name), data.features[name]
    if facts.ground.source:
        return role_for(facts)[1] if facts.ground.value else None
    if cells.dtype.kind in "fiubM":
        return None
    # A first import may have had too few rows to show the groups.
    ground = ground_in_values({str(value): n for value, n in cells.value_counts().items()})
    return f"its values tell {ground}" if ground else None
