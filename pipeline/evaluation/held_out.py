"""The test rows with their PDs: all that the figures of a test follow from."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints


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

    @property
    def declined(self) -> Flags:
        return self.pds >= np.array(self.thresholds)[self.folds]
