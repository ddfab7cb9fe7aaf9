"""Which inputs to leave out or constrain, found with a regression that is quick to fit again.

The regression stands in for the recipe. It has the weight of evidence of every usable column, so
it shows when another column takes over from one that is left out. Each candidate is one weighted
least squares step from the full fit.

The search is greedy. Each step takes the change that gains most approval ratio for the AUC that it
loses. It also tries leaving out several columns at once, since two that tell the same thing gain
nothing alone. It ends near parity, when nothing gains, or when half of the Gini would be lost.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.bin_statistics import deciles
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.statistics import auc, mean, quantiles
from scoretrail.pipeline.evaluation.figures import MIN_COMPARED
from scoretrail.pipeline.features.column import InputColumn, Readings
from scoretrail.pipeline.features.directions import trend_of
from scoretrail.pipeline.services.alternatives.figures import Change

_MOST_STEPS, _SUSPECTS = 15, 8
_LEAST_GAIN, _NEAR_PARITY = 0.005, 0.97
_FREE_LOSS = 0.002
"""Added to each loss of AUC, so that a tiny gain that happens to cost nothing does not win."""
_PRIOR_ROWS, _FOLDS = 20, 5
Changes = Mapping[str, Change]
"""By column."""


class Sample(NamedTuple):
    """The applicants that the search sees. The loans come first, and only they have outcomes."""

    columns: Mapping[str, InputColumn]
    readings: Readings
    bad: Ints
    weights: Floats
    groups: Ints
    """Each applicant's group in one protected column, or -1."""
    target: int


class Step(NamedTuple):
    changes: Changes
    auc: float
    ratio: float


def search(sample: Sample, rate: float, settings: Settings, known: frozenset[str]) -> list[Step]:
    """The path, from no change on. `known` has the names of the settings that the recipe takes."""
    regression = _Regression(sample, rate, _Forms(sample, settings, known).all())
    path = [regression.step({})]
    least_auc, size = (path[0].auc + 0.5) / 2, np.sum(sample.groups == sample.target)
    least_gain = max(_LEAST_GAIN, math.sqrt((1 - rate) / rate / size) / 2)  # Half a ratio's error.
    while len(path) <= _MOST_STEPS and (last := path[-1]).ratio < _NEAR_PARITY:
        steps = (regression.step({**last.changes, **move}) for move in regression.moves(last))
        gains = [s for s in steps if s.ratio - last.ratio >= least_gain and s.auc >= least_auc]
        if not gains:
            break
        path.append(max(gains, key=lambda step: _worth(path[-1], step)))
    return path


def _worth(last: Step, step: Step) -> float:
    """Each further column pays the free loss again, so none rides along for nothing."""
    changed = sum(last.changes.get(name) != change for name, change in step.changes.items())
    return (step.ratio - last.ratio) / (max(0, last.auc - step.auc) + changed * _FREE_LOSS)


def spread(path: list[Step], count: int) -> list[Step]:
    """At most `count` of the steps after the first, about evenly apart in their ratios."""
    chosen = path[1:]
    while len(chosen) > count:
        ratios = [path[0].ratio, *(step.ratio for step in chosen)]
        del chosen[min(range(len(chosen) - 1), key=lambda n: ratios[n + 2] - ratios[n])]
    return chosen


class _Forms:
    """Each column's weight of evidence: as the recipe would take it, and under each constraint."""

    def __init__(self, sample: Sample, settings: Settings, known: frozenset[str]) -> None:
        self._sample, self._settings, self._known = sample, settings, known
        self._bad, self._weights = sample.bad, sample.weights[: len(sample.bad)]

    def all(self) -> dict[str | Change, Floats]:
        found: dict[str | Change, Floats] = {}
        for name, column in self._sample.columns.items():
            if column.kind == "category":
                found[name] = self._of_categories(self._sample.readings[name].astype(np.int64))
            elif not np.isnan(column.quantities(self._sample.readings)[: len(self._bad)]).all():
                found |= dict(self._of_quantity(column))
        return found

    def _of_categories(self, codes: Ints) -> Floats:
        """A loan's own outcome is left out, or a column of many values would seem to rank well."""
        found, folds = self._evidence(codes)[codes], np.arange(len(self._bad)) % _FOLDS
        for fold in range(_FOLDS):
            rows = np.flatnonzero(folds == fold)
            found[rows] = self._evidence(codes, folds != fold)[codes[rows]]
        return found

    def _of_quantity(self, column: InputColumn) -> Iterator[tuple[str | Change, Floats]]:
        name, values = column.name, column.quantities(self._sample.readings)
        of_loans = values[: len(self._bad)]
        known = of_loans[~np.isnan(of_loans)]
        trend = trend_of(of_loans, self._bad, turns=True, weights=self._weights)
        way = self._settings.directions.get(name)
        sign = {"rising": 1, "falling": -1}.get(way or "") or trend.direction or 1
        is_monotone = (
            self._settings.monotone and trend.turn is None if way is None else way != "free"
        )
        edges = deciles(known, "midpoint")
        yield name, self._binned(values, edges, sign if is_monotone else 0)
        if not is_monotone and "directions" in self._known:
            change = Change(column=name, kind="rising" if sign > 0 else "falling")
            yield change, self._binned(values, edges, sign)
        if "bins" in self._known and column.kind == "number":
            quartiles = {float(f"{edge:.3g}") for edge in quantiles(known, [0.25, 0.5, 0.75])}
            for edge in sorted(each for each in quartiles if 0.05 < mean(known < each) < 0.95):
                change = Change(column=name, kind="split", edge=edge)
                yield change, self._binned(values, np.array([edge]), sign)

    def _binned(self, values: Floats, edges: Floats, sign: int) -> Floats:
        """Blanks and special codes share the last bin, which is in no order."""
        last = len(edges) + 1
        codes = np.where(np.isnan(values), last, np.searchsorted(edges, values, side="right"))
        evidence = self._evidence(codes, size=last + 1)
        if sign:
            sizes = np.bincount(codes[: len(self._bad)], self._weights, last + 1)[:last] + 1e-9
            evidence[:last] = isotonic_regression(
                evidence[:last], weights=sizes, increasing=sign > 0
            ).x
        return np.asarray(evidence[codes])

    def _evidence(self, codes: Ints, rows: Flags | bool = True, size: int = 0) -> Floats:
        """Each code's log-odds among these loans, drawn toward those of them all."""
        own, weights = codes[: len(self._bad)], self._weights / self._weights.mean() * rows
        size, base = max(size, codes.max() + 1), mean(self._bad, weights)
        loans, bads = (np.bincount(own, each, size) for each in (weights, weights * self._bad))
        return np.asarray(logit((bads + _PRIOR_ROWS * base) / (loans + _PRIOR_ROWS)) - logit(base))


class _Regression:
    def __init__(self, sample: Sample, rate: float, forms: Mapping[str | Change, Floats]) -> None:
        self._sample, self._rate, loans = sample, rate, len(sample.bad)
        self._places = {form: place for place, form in enumerate(forms, 1)}
        self._names = [form for form in forms if isinstance(form, str)]
        self._values = np.array([np.ones(len(sample.weights)), *forms.values()])
        self._is_compared = np.bincount(sample.groups + 1)[1:] >= MIN_COMPARED
        design, weights = self._values[:, :loans], sample.weights[:loans]
        weights = weights / weights.mean()
        plain = design[[self._places[name] for name in self._names]].T
        full = LogisticRegression(solver="newton-cholesky").fit(plain, sample.bad, weights)
        margins = full.decision_function(plain)
        pds = expit(margins)
        curvature = weights * pds * (1 - pds)
        self._gram = (design * curvature) @ design.T + np.eye(len(design))
        self._moments = design @ (curvature * margins + weights * (sample.bad - pds))

    def _fit(self, changes: Changes) -> tuple[list[str], Floats, Floats]:
        """The columns that remain, and after the intercept's their values and coefficients."""
        kept = [n for n in self._names if n not in changes or changes[n].kind != "exclude"]
        used = [0, *(self._places[changes.get(name, name)] for name in kept)]
        slopes = np.linalg.solve(self._gram[np.ix_(used, used)], self._moments[used])
        return kept, self._values[used], slopes

    def _approval_rates(self, margins: Floats) -> Floats:
        sample = self._sample
        [cutoff] = quantiles(margins, [self._rate], sample.weights)
        under, tied = margins < cutoff, margins == cutoff
        # Those at the cut-off share what is left, so that every candidate approves as many.
        left = (self._rate - mean(under, sample.weights)) / mean(tied, sample.weights)
        approved, everyone = (
            np.bincount(sample.groups + 1, each)[1:]
            for each in (sample.weights * (under + left * tied), sample.weights)
        )
        return np.where(self._is_compared, approved / np.maximum(everyone, 1e-12), 0)

    def step(self, changes: Changes) -> Step:
        sample, (_, values, slopes) = self._sample, self._fit(changes)
        margins, loans = slopes @ values, len(sample.bad)
        rates = self._approval_rates(margins)
        ranking = auc(sample.bad, margins[:loans], sample.weights[:loans])
        return Step(changes, ranking, rates[sample.target] / (rates.max() or 1))

    def moves(self, last: Step) -> Iterator[Changes]:
        """On the columns that add most to the gap between the target and the most approved."""
        sample, (kept, values, slopes) = self._sample, self._fit(last.changes)
        reference = self._approval_rates(slopes @ values).argmax()
        own, others = (
            np.average(values, axis=1, weights=sample.weights * (sample.groups == group))
            for group in (sample.target, reference)
        )
        adds = dict(zip(kept, (slopes * (own - others))[1:], strict=True))
        suspects = sorted((n for n in kept if adds[n] > 0), key=lambda n: -adds[n])[:_SUSPECTS]
        sets = [*combinations(suspects, 1), *combinations(suspects, 2)]
        sets += [tuple(suspects[:size]) for size in range(3, len(suspects) + 1)]
        for names in (each for each in sets if len(each) < len(kept)):
            yield {name: Change(column=name, kind="exclude") for name in names}
        for form in self._places:
            if isinstance(form, Change) and form.column in suspects:
                yield {form.column: form}
