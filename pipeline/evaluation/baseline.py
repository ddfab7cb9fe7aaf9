"""What a model's inputs and PDs looked like at training, frozen as bins. It holds no row."""

from collections.abc import Collection
from typing import Self

import numpy as np

from scoretrail.ledger.formats.deciding.flags import COMMON_SHARE
from scoretrail.ledger.formats.encoding import omitted_if_default
from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING
from scoretrail.ledger.frozen import Frozen
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.bin_statistics import deciles, psi, smoothed_shares
from scoretrail.pipeline.core.statistics import among, quantiles
from scoretrail.pipeline.evaluation.fresh_pds import Learnt, fresh_pds
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.features.special_values import rounded_up
from scoretrail.pipeline.scoring.model import ScoringModel

_TENTHS = [n / 10 for n in range(1, 10)]


class Bins(Frozen):
    """The first bin is for missing values. Then come a category's codes, or a quantity's ranges."""

    edges: tuple[float, ...] | None
    """Each range's upper end, which it includes; None for a category."""
    special: tuple[float, ...] = ()
    """Codes that have a bin each, after the ranges."""
    shares: tuple[float, ...]
    low: float | None = None
    high: float | None = None
    """The range seen at training, widened to two digits so that it is nobody's own value."""
    filled_lately: bool = False
    """Older loans often lack the value and the newest do not, so a blank says only "long ago"."""

    def counts(self, values: Floats) -> Ints:
        return np.bincount(self._places(values), minlength=len(self.shares))

    def shares_of(self, values: Floats, weights: Floats | None = None) -> Floats:
        totals = np.bincount(self._places(values), weights, len(self.shares))
        return np.asarray(totals / (totals.sum() or 1))

    def among(self, values: Floats, chosen: Flags, weights: Floats | None = None) -> Self:
        """For a part of the training rows. Each bin keeps as much of its share as is chosen."""
        places, size = self._places(values), len(self.shares)
        every = np.bincount(places, weights, size)
        own = np.bincount(places[chosen], among(weights, chosen), size)
        shares = np.array(self.shares) * own / np.where(every > 0, every, 1)
        return self.model_copy(update={"shares": tuple((shares / (shares.sum() or 1)).tolist())})

    def _places(self, values: Floats) -> Ints:
        if self.edges is None:
            places = values.astype(np.int64)
        else:
            places = np.where(np.isnan(values), MISSING, 1 + np.searchsorted(self.edges, values))
            for place, code in enumerate(self.special, len(self.edges) + 2):
                places[values == code] = place
        return places

    def psi(self, counts: Floats | Ints) -> float:
        rows = counts.sum()
        expected = rows * np.array(self.shares)
        return psi(smoothed_shares(counts, rows), smoothed_shares(expected, rows))


class Baseline(Frozen):
    origin: str | None
    """The origination date. Other dates are measured as days before it; it has no bins itself."""
    columns: dict[str, Bins]
    score: Bins
    applicants: "Baseline | None" = omitted_if_default(None)
    """Of everyone who applied, if some were never booked. The other fields are of booked loans."""

    @classmethod
    def of(
        cls,
        model: ScoringModel,
        readings: Readings,
        newest: Flags | None,
        weights: Floats | None = None,
        ages: Collection[str] = (),
        learnt: Learnt | None = None,
    ) -> Self:
        """`newest` marks the latest loans, if they have dates. Nobody is too old for the `ages`."""
        origin = next((f.against[0] for f in model.features if f.kind == "days"), None)
        columns = {}
        for name, values in relative(model, origin, readings).items():
            column = model.columns[name]
            if column.kind == "category":
                bins = Bins(edges=None, shares=(0,) * (FIRST_LEVEL + len(column.levels)))
            else:
                is_code = np.isin(values, column.special) | column.is_impossible(readings)
                known = values[~np.isnan(values) & ~is_code]
                known = known if len(known) else np.zeros(1)
                edges = deciles(known, "midpoint")
                bins = Bins(
                    edges=edges.tolist(),
                    special=column.special,
                    shares=(0,) * (len(edges) + 2 + len(column.special)),
                    low=-rounded_up(-known.min()),
                    high=rounded_up(known.max()),
                )
                if name in ages and column.kind != "band":
                    grows = any(f.of == (name,) and f.direction < 0 for f in model.features)
                    bins = bins.model_copy(
                        update={"high": column.high} if grows else {"low": column.low}
                    )
            shares = tuple(bins.shares_of(values, weights).tolist())
            lately = (
                shares[MISSING]
                if newest is None
                else bins.shares_of(values[newest], among(weights, newest))[MISSING]
            )
            filled = bool(lately < min(COMMON_SHARE, shares[MISSING] / 4))
            columns[name] = bins.model_copy(update={"shares": shares, "filled_lately": filled})
        score = _score_bins(*fresh_pds(model, readings, weights, learnt))
        return cls(origin=origin, columns=columns, score=score)


def _score_bins(pds: Floats, weights: Floats) -> Bins:
    """Tenths. An edge lies between two PDs, so rounding moves no group of equal ones across it."""
    levels = np.unique(pds)
    above = np.unique(np.searchsorted(levels, quantiles(pds, _TENTHS, weights), side="right"))
    edges = [(levels[place - 1] + levels[place]) / 2 for place in above[above < len(levels)]]
    found = Bins(edges=edges, shares=(0,) * (len(edges) + 2)).shares_of(pds, weights)
    return Bins(edges=edges, shares=found.tolist())


def relative(model: ScoringModel, origin: str | None, readings: Readings) -> Readings:
    """The readings without the origination date, and with other dates as days before it."""
    return {
        name: readings[origin] - values if origin and model.columns[name].kind == "date" else values
        for name, values in readings.items()
        if name != origin
    }
