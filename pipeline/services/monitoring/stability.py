"""How one model's PDs and inputs have moved from its baseline: lately, and over time."""

import datetime
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import PSI_SIGNIFICANCE, SHIFTED_PSI, stability_level
from scoretrail.pipeline.evaluation.baseline import Bins, relative
from scoretrail.pipeline.services.monitoring.assessment import FEWEST_ROWS, SCORE, Drift
from scoretrail.pipeline.services.monitoring.figures import Month, Shift, Stability, Stretch
from scoretrail.pipeline.services.monitoring.rates import summary
from scoretrail.pipeline.services.prediction import Predictor

LATEST_DAYS, LATEST_COUNT = 30, 240
"""Stability is judged on the decisions of so many last days, and on so many of the newest."""
_STRETCHES, _STEP = 24, LATEST_COUNT // 2
_LEVELS = ("too-few", "stable", "moderate", "shifted")


class Applicants:
    """The decided applicants whom one model got."""

    def __init__(self, predictor: Predictor, made: pd.DataFrame, readings: pd.DataFrame) -> None:
        """`readings` has the inputs of those that are judged and not erased, indexed as `made`."""
        self._predictor, self._made = predictor, made
        self._readings = {str(n): cells.to_numpy() for n, cells in readings.items()}
        self._places = readings.index.get_indexer(made.index)
        self._pds = made["pd"].where(made["judged"]).to_numpy(float)

    def stability(
        self, rows: Ints | slice = slice(None)
    ) -> tuple[Stability, tuple[Stability, ...]]:
        """That of the score and of each input, among the decisions at these places."""
        drift, places, pds = Drift(self._predictor), self._places[rows], self._pds[rows]
        if len(places := places[places >= 0]):
            drift.add({name: values[places] for name, values in self._readings.items()})
        return drift.score(pds[~np.isnan(pds)]), drift.features()

    def latest(self) -> tuple[int, Stability | None, tuple[Stability, ...]]:
        """The worse of two views. The last days show a slight shift, the newest a sudden one."""
        judged = np.flatnonzero(self._made["judged"])
        if not len(judged):
            return 0, None, ()
        times = self._made["time"].iloc[judged]
        recent = (times > times.max() - datetime.timedelta(days=LATEST_DAYS)).sum()
        counts = {min(count, len(judged)) for count in (max(recent, FEWEST_ROWS), LATEST_COUNT)}
        return max(
            ((count, *self.stability(judged[-count:])) for count in sorted(counts, reverse=True)),
            key=lambda view: sorted(
                (_LEVELS.index(s.level) for s in (view[1], *view[2])), reverse=True
            ),
        )

    def trend(self) -> Iterator[Stretch]:
        """Stretches of equal length that end with the newest decision."""
        size = LATEST_COUNT * max(1, math.ceil(len(self._made) / LATEST_COUNT / _STRETCHES))
        for end in range(len(self._made), 0, -size)[::-1]:
            own = slice(max(0, end - size), end)
            rows, (score, features) = self._made.iloc[own], self.stability(own)
            yield Stretch(
                first=rows["time"].min(),
                last=rows["time"].max(),
                **summary(rows),
                psi=score.psi,
                level=score.level,
                features={each.name: each.psi for each in features},
                shifted=[each.name for each in features if each.level == "shifted"],
            )

    def months(self) -> Iterator[Month]:
        months = self._made["time"].map(lambda time: f"{time:%Y-%m}")
        for month in sorted(set(months)):
            own = np.flatnonzero(months == month)
            score, features = self.stability(own)
            yield Month(
                month=month,
                **summary(self._made.iloc[own]),
                psi=score.psi,
                features={each.name: each.psi for each in features},
                shifted=[each.name for each in features if each.level == "shifted"],
            )

    def shifts(self) -> list[Shift]:
        """Every time that the score or an input was shifted, however many decisions followed.

        Runs of `LATEST_COUNT` decisions are tested, each overlapping half of the last.
        """
        predictor, baseline = self._predictor, self._predictor.baseline
        tests = [(SCORE, baseline.score, self._pds, ~np.isnan(self._pds), predictor.metrics.rows)]
        if (is_read := self._places >= 0).any():
            for name, values in relative(predictor.model, baseline.origin, self._readings).items():
                own = values[self._places]
                tests.append((name, baseline.columns[name], own, is_read, predictor.training_rows))
        ends = range(len(self._made), min(_STEP, len(self._made) - 1), -_STEP)[::-1]
        runs = [slice(max(0, end - LATEST_COUNT), end) for end in ends]
        level = PSI_SIGNIFICANCE / max(1, len(runs))
        found = list[Shift]()
        for name, bins, values, known, trained in tests:
            psis = [_shifted_psi(bins, values[run][known[run]], trained, level) for run in runs]
            found += self._episodes(
                name, [pair for pair in zip(runs, psis, strict=True) if pair[1]]
            )
        return sorted(found, key=lambda each: (each.first, -each.psi))

    def _episodes(self, name: str, shifted: list[tuple[slice, float]]) -> Iterator[Shift]:
        """Runs that touch are one shift."""
        joined: list[tuple[int, int, float]] = []
        for run, psi in shifted:
            if joined and run.start <= joined[-1][1]:
                start, _, highest = joined.pop()
                joined.append((start, run.stop, max(highest, psi)))
            else:
                joined.append((run.start, run.stop, psi))
        for start, stop, psi in joined:
            times = self._made["time"].iloc[start:stop]
            yield Shift(
                name=name, first=times.min(), last=times.max(), decisions=stop - start, psi=psi
            )


def _shifted_psi(bins: Bins, values: Floats, trained: int, level: float) -> float:
    """Zero unless it is a shift that chance gives with at most this probability."""
    if not len(values) or (psi := bins.psi(counts := bins.counts(values))) < SHIFTED_PSI:
        return 0
    used = int(np.count_nonzero(counts + np.array(bins.shares)))
    noise = 1 / len(values) + 1 / trained
    return psi if stability_level(psi, used, noise, level) == "shifted" else 0


def earlier_shifts(shifts: list[Shift], now: list[Stability]) -> Iterator[str]:
    """An alert for each input that was shifted in the period, but is not among the latest."""
    still = {each.name for each in now if each.level == "shifted"}
    for name in dict.fromkeys(each.name for each in shifts if each.name not in still):
        own = [each for each in shifts if each.name == name]
        worst = max(own, key=lambda each: each.psi)
        more = f", and {len(own) - 1} more time{'s' if own[2:] else ''}" if own[1:] else ""
        yield f"{name} had shifted among {worst.span} (PSI {worst.psi:.2f}){more}."
