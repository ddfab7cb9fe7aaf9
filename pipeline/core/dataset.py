"""The table that a model is developed on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.ledger.formats.facts import NO_FACTS, Facts
from scoretrail.pipeline.core.applications import Applications
from scoretrail.pipeline.core.maturity import MaturityReport


@dataclass(frozen=True, eq=False)
class Dataset:
    """Loans with a known outcome. All parts are aligned by position, not by index."""

    features: pd.DataFrame
    """float64 (NaN is missing), str or datetime64 columns. No keys, no protected columns."""
    bad: NDArray[np.integer]
    """1 for a default, otherwise 0."""
    dates: pd.Series | None = None
    """Origination dates. Other dates count back from them; they are never a feature."""
    borrowers: pd.Series | None = None
    protected: pd.DataFrame | None = None
    excluded: Mapping[str, str] = field(default_factory=dict)
    """Why each of the lender's other columns is no feature."""
    special: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Codes, such as -9, that are no quantity."""
    confirmed: frozenset[str] = frozenset()
    """Features that the user put back, which no screen may take out."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """Rows that are not in this table, by reason."""
    leaks: frozenset[str] = frozenset()
    """Those of the excluded columns that were written after the decision."""
    later: pd.DataFrame | None = None
    """Those of the leaks that are numbers. Only screens see them."""
    younger: pd.DataFrame | None = None
    """The features and dates of loans that are too young to train on. Only screens see them."""
    segments: pd.DataFrame | None = None
    """Columns that only divide the report's results."""
    cautions: Sequence[str] = ()
    """About the choice of these rows."""
    maturity: MaturityReport | None = None
    weights: NDArray[np.floating] | None = None
    """How many loans of the book each row stands for, if it is a sample. All are positive."""
    described: pd.DataFrame | None = None
    """The columns that show which rows are copies, whatever a run uses. Else the features do."""
    unused: frozenset[str] = frozenset()
    """Those of the described columns that the portfolio excludes."""
    labelled_bad: NDArray[np.integer] | None = None
    """By each loan's present label, where a window or a cure makes that another outcome."""
    facts: Mapping[str, Facts] = field(default_factory=dict)
    """What the schema says of each column."""
    aggregates: Mapping[str, Aggregate] = field(default_factory=dict)
    """By name, all that related tables could add to the features."""
    applications: Applications | None = None
    """Those of the same period and population that were never booked."""

    def known(self, name: str) -> Facts:
        return self.facts.get(name, NO_FACTS)

    def blank(self, name: str) -> str:
        """What it is called when a column has no value."""
        return self.aggregates[name].blank if name in self.aggregates else "blank"

    @property
    def ages(self) -> dict[str, Facts]:
        """The columns that hold a person's age, in any form."""
        return {name: facts for name, facts in self.facts.items() if facts.ground.value == "age"}
