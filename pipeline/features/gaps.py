"""What a monotone model takes a gap in a quantity for. A gap is a blank or a special code.

Where several columns are blank together, a learner may charge the risk to any one of them, and
leaving out another would then be free. So each column answers for its own gaps: they are scored
as the ordinary value that defaults as often, and the column's `code` feature can only add to that.
Safe gaps that come together first divide their advantage, so that it counts once. Risky ones get
a joint gap, which does the same for an applicant who lacks them all.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.bin_statistics import RATE_PRIOR_ROWS, credited_rates, ordered_bins
from scoretrail.pipeline.features.column import InputColumn, Readings
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.features.joint_gaps import groups_of, joint_gaps, shared_weights
from scoretrail.pipeline.features.special_values import CODE_ROWS

_RISKY_TAIL = (0.95, 0.99)  # quantiles that divide the last decile, where risk often climbs
_APART = 1e-3  # lets a tree tell a gap from the value that it is scored as


class _Curve(NamedTuple):
    """Ordinary values and their bad rates, the safest first."""

    values: Floats
    rates: Floats
    worst: float

    def value_at(self, rate: float) -> float:
        return float(np.interp(rate, self.rates, self.values, right=self.worst))

    def nearest_rate(self, rate: float) -> float:
        return float(np.clip(rate, self.rates[0], self.rates[-1]))


class Gaps:
    """The gaps of one fit's training rows."""

    def __init__(
        self,
        columns: Mapping[str, InputColumn],
        readings: Readings,
        bad: Ints,
        weights: Floats | None,
    ) -> None:
        self._columns, self._readings, self._bad = columns, readings, bad
        self._weights = np.ones(len(bad)) if weights is None else weights
        self._known_rates: dict[str, tuple[Floats, Flags]] = {}

    def could_hide_risk(self, feature: Feature) -> bool:
        """Whether a gap in one of a derived feature's columns could hide what the others say.

        One who leaves out their income must not also shed the debt that a ratio sets against it.
        """
        if feature.is_plain or feature.is_joint_gap:
            return False
        return any(self._risky(name) for name in self._columns.keys() & feature.sources)

    def joint(self, features: Sequence[Feature]) -> list[Feature]:
        """The joint gaps of the columns that these features read."""
        risky = {name: codes for name in _columns_of(features) if (codes := self._risky(name))}
        gaps = {name: np.isin(self._codes(name), codes) for name, codes in risky.items()}
        groups = groups_of(gaps, self._bad, self._weights)
        return joint_gaps(groups, risky, {*self._columns, *(f.name for f in features)})

    def _risky(self, name: str) -> tuple[int, ...]:
        """The codes of the column's usual gaps that have not shown themselves safe."""
        rates, usual = self._rates(name)
        return tuple(np.flatnonzero(usual & (rates >= self._bad.mean())).tolist())

    def scoring(self, features: Sequence[Feature]) -> tuple[dict[str, float], dict[str, Floats]]:
        """A table's `fills` and `code_risks`."""
        fills: dict[str, float] = {}
        code_risks: dict[str, Floats] = {}
        directed = [f for f in features if f.direction and f.kind != "category"]
        shared = self._shared_rates([f.of[0] for f in directed if f.kind in ("value", "days")])
        for name in dict.fromkeys(f.of[0] for f in directed if f.is_plain):
            own = [f for f in directed if f.is_plain and f.of[0] == name]
            sides = [f for f in own if f.kind != "code"]
            fill, risks = self._of_column(name, sides, shared)
            if fill is not None:
                fills |= {side.name: _within_bounds(fill, side) for side in sides}
            code_risks |= {f.name: risks for f in own if f.kind == "code"}
        for feature in (f for f in directed if not f.is_plain):
            if feature.is_joint_gap:
                fills[feature.name] = 1.0
                continue
            values = compute([feature], self._columns, self._readings)[:, 0]
            gaps = np.isnan(values)
            if gaps.any() and not gaps.all():
                rate = credited_rates(gaps.astype(int), self._bad, 2, self._weights)[1]
                fills[feature.name] = self._curve(values, ~gaps, feature.direction).value_at(rate)
        return fills, code_risks

    def _codes(self, name: str) -> Ints:
        """A category's levels are ordinary values here, and only its blank is a gap."""
        column = self._columns[name]
        codes = column.gap_codes(self._readings).astype(int)
        return np.minimum(codes, OTHER) if column.kind == "category" else codes

    def _shared_rates(self, names: Sequence[str]) -> dict[tuple[str, int], float]:
        """By column and code, the bad rate that a safe gap's part of its advantage stands for."""
        book = self._bad.mean()
        keys, gaps, weights = [], [], []
        for name in dict.fromkeys(names):
            rates, usual = self._rates(name)
            for code in np.flatnonzero(usual & (rates < book)).tolist():
                keys.append((name, code))
                gaps.append(self._codes(name) == code)
                weights.append(logit(rates[code]) - logit(book))
        parts = shared_weights(gaps, np.array(weights))
        return dict(zip(keys, expit(logit(book) + parts).tolist(), strict=True))

    def _rates(self, name: str) -> tuple[Floats, Flags]:
        if name not in self._known_rates:
            self._known_rates[name] = self._rates_of(name)
        return self._known_rates[name]

    def _rates_of(self, name: str) -> tuple[Floats, Flags]:
        """The bad rate of each of a column's codes, and which are gaps that are not unusual."""
        column, codes = self._columns[name], self._codes(name)
        size = FIRST_LEVEL + len(column.special)
        rates = credited_rates(codes, self._bad, size, self._weights)
        # A handful of rows must not decide how the column's other gaps are scored.
        few = np.bincount(codes, minlength=size) < CODE_ROWS
        rates[few] = self._bad.mean()
        usual = np.ones(size, bool)
        usual[MISSING], usual[OTHER] = "missing" in column.usual, False
        return rates, usual

    def _of_column(
        self, name: str, sides: Sequence[Feature], shared: Mapping[tuple[str, int], float]
    ) -> tuple[float | None, Floats]:
        """The value that the column's gaps are scored as, and the risk that each code adds.

        A model holds one such value for a feature, so it is that of the riskiest gap.
        """
        rates, usual = self._rates(name)
        if not usual.any():
            return None, np.zeros(len(rates), np.float32)
        rates = np.array([shared.get((name, code), rate) for code, rate in enumerate(rates)])
        riskiest = float(rates[usual].max())
        fill, matched = None, float(rates[OTHER])
        if curves := self._curves(name, sides):
            curve = min(curves, key=lambda each: abs(each.nearest_rate(riskiest) - riskiest))
            fill, matched = curve.value_at(riskiest), curve.nearest_rate(riskiest)
        # Such as "never delinquent", or a safe code that shares its value with a risky one.
        is_safer = rates < min(self._bad.mean(), matched)
        risks = np.where(is_safer, rates - matched, np.maximum(rates - matched, _APART))
        return fill, np.where(usual, risks, 0).astype(np.float32)

    def _curves(self, name: str, sides: Sequence[Feature]) -> list[_Curve]:
        """One for a monotone column, and one for each side of a column whose risk turns."""
        values, curves = self._columns[name].quantities(self._readings), []
        for side in sides:
            rows = values == np.clip(values, *_bounds(side))
            if rows.any():
                curves.append(self._curve(values, rows, side.direction))
        return curves

    def _curve(self, values: Floats, rows: Flags, direction: int) -> _Curve:
        """An isotonic fit to the deciles. A flat stretch of it is one point, at its median."""
        rising, weights = direction * values[rows], self._weights[rows]
        tail = np.searchsorted(np.quantile(rising, _RISKY_TAIL), rising)
        bins = np.unique(ordered_bins(rising) + tail, return_inverse=True)[1]
        totals, bads = np.bincount(bins, weights), np.bincount(bins, weights * self._bad[rows])
        smoothed = (bads + RATE_PRIOR_ROWS * bads.sum() / totals.sum()) / (totals + RATE_PRIOR_ROWS)
        rates, stretches = np.unique(
            isotonic_regression(smoothed, weights=totals).x, return_inverse=True
        )
        middles = [np.median(rising[stretches[bins] == place]) for place in range(len(rates))]
        return _Curve(direction * np.array(middles), rates, direction * float(rising.max()))


def _columns_of(features: Sequence[Feature]) -> list[str]:
    return list(dict.fromkeys(feature.of[0] for feature in features if feature.is_plain))


def _bounds(feature: Feature) -> tuple[float, float]:
    low = -np.inf if feature.low is None else feature.low
    return low, np.inf if feature.high is None else feature.high


def _within_bounds(value: float, feature: Feature) -> float:
    return float(np.clip(value, *_bounds(feature)))
