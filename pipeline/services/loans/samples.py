"""Refuses a table whose rows do not each stand for one loan, since every PD would be wrong."""

import shlex

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.schema import Column, Schema
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.services.loans.table import columns_of

_PERIODS = (1, 3)
"""The months between two reports on a loan."""
_REGULAR = 0.8
"""The share of a loan's rows that must follow one another by that period."""


def require_no_hidden_weight(data: Dataset) -> None:
    """The leak screen would drop a sampling weight, and leave the sample's bad rate."""
    if data.weights is not None:
        return
    for name, cells in data.features.select_dtypes("number").items():
        if name in data.confirmed or data.known(name).meaning.source == "user":
            continue
        if _could_be_weights(cells.to_numpy(), data.bad == 1):
            fact = shlex.quote(f"{name}.meaning=weight")
            raise BadInput(
                f"{name!r} has one value for all defaults and larger ones for all good loans, as "
                "the weights of a sample do. If it says how many loans each row stands for, give "
                f"`scoretrail portfolios revise PORTFOLIO --fact {fact}`. If it does not, give "
                f"--exclude {shlex.quote(name)}."
            )


def _could_be_weights(values: np.ndarray, bad: np.ndarray) -> bool:
    of_bads = np.unique(values[bad])
    if len(of_bads) != 1 or bad.all() or not 0 < of_bads[0] < values[~bad].min():
        return False
    of_goods = np.unique(values[~bad])
    are_codes = (np.diff([*of_bads, *of_goods]) == 1).all()  # As 1, 2 and 3 for a status.
    return bool(not are_codes and (of_bads[0] == 1 or len(of_goods) == 1))


def require_one_row_a_loan(snapshot: VerifiedSnapshot) -> None:
    schema = snapshot.schema
    identifiers = [column for column in schema.columns if _may_name_a_loan(column, schema)]
    ids = columns_of(snapshot, [column.name for column in identifiers]) if identifiers else {}
    for column in identifiers:
        loans = ids[column.name]
        repeated = loans.map(loans.value_counts()) >= 3
        if repeated.mean() <= 0.5:
            continue
        table = columns_of(snapshot, schema.names())[repeated]
        if period := _period(table, column, schema):
            raise BadInput(
                "This is a table of months, and not of loans: "
                f"the {len(loans):,} rows to train on have "
                f"{loans.nunique():,} values of {column.name!r}, with one row for each {period!r}. "
                "A model of it would count each loan many times. Import one row for each loan, "
                "with what was known at its application and whether it ever defaulted."
            )


def _may_name_a_loan(column: Column, schema: Schema) -> bool:
    if schema.names("key") == (column.name,) or column.type == "date":
        return False
    return column.role in ("key", "borrower") or column.known.meaning.value == "identifier"


def _period(table: pd.DataFrame, identifier: Column, schema: Schema) -> str | None:
    """The column in which the rows of one identifier follow one another month by month."""
    loans, origination = table[identifier.name], schema.origination
    is_one_loan = bool(origination) and table[origination].groupby(loans).nunique().median() == 1
    if identifier.role == "borrower" and not is_one_loan:
        return None  # The user has said that these rows are one borrower's loans.
    for name, cells in table.items():
        if cells.dtype.kind == "M":
            months = cells.dt.year * 12 + cells.dt.month
        elif is_one_loan:
            months = pd.to_numeric(cells, errors="coerce")
        else:
            continue
        steps = months.sort_values().groupby(loans).diff().dropna()
        is_filled = 2 * len(steps) > len(table)
        if is_filled and any((steps == step).mean() >= _REGULAR for step in _PERIODS):
            return str(name)
    return None
