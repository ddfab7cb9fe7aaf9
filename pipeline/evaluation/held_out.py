"""The test rows with their PDs: all that the figures of a test follow from."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class ScoredApplications:
    """Applications that were never booked, as they count beside some loans."""

    places: Ints
    """Where each stands among its snapshot's applications."""
    pds: Floats
    """From the shipped model, which saw no outcome of theirs."""
    weights: Floats
    """In the unit of those loans' weights."""
    protected: pd.DataFrame
    """With any age in bands, and only the columns that were recorded for applications."""
    estimated: tuple[str, ...] = ()
    """The inputs that are recorded only at booking."""
    doubtful: tuple[str, ...] = ()
    """Those that may be, but whose blanks were scored as blanks."""

    def only(self, chosen: Flags) -> "ScoredApplications":
        parts = self.places[chosen], self.pds[chosen], self.weights[chosen], self.protected[chosen]
        return ScoredApplications(*parts, self.estimated, self.doubtful)


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """All parts are aligned by position, not by index."""

    places: Ints
    """Where each row stands in its data set."""
    bad: Ints
    pds: Floats
    """From the fit that did not train on the row."""
    folds: Ints
    """That fit's number, counted from 0."""
    thresholds: tuple[float, ...]
    """One for each fold."""
    challengers: dict[str, Floats] = field(default_factory=dict)
    weights: Floats | None = None
    dates: pd.Series | None = None
    segments: pd.DataFrame = field(default_factory=pd.DataFrame)
    protected: pd.DataFrame = field(default_factory=pd.DataFrame)
    """With any age in bands."""
    applications: ScoredApplications | None = None
    """They count in approval rates, and in no figure that needs an outcome."""

    @property
    def declined(self) -> Flags:
        return self.pds >= np.array(self.thresholds)[self.folds]
