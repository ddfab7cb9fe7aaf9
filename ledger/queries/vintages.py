"""Bad rate over time, from the store's current records. Only counts are kept, in memory."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import orjson

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.manifests import Batch, Erasure
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries, versions

MAX_PERIODS = 36
UNDATED = "No date"

Unit = Literal["month", "quarter", "year", "batch"]
Tallies = dict[str, Counter[bool | None]]

_SPANS: dict[Unit, Callable[[str], str]] = {
    "month": lambda month: month,
    "quarter": lambda month: f"{month[:4]} Q{(int(month[5:]) + 2) // 3}",
    "year": lambda month: month[:4],
}


class Vintage(Frozen):
    label: str
    bad: int
    good: int
    no_outcome: int

    @property
    def rate(self) -> float | None:
        return self.bad / (self.bad + self.good) if self.bad + self.good else None


class Series(Frozen):
    unit: Unit
    """Of the origination date; without one, the batch in which a record was first registered."""
    vintages: tuple[Vintage, ...]
    total: Vintage


@dataclass
class _Count:
    """A portfolio's counts so far. They hold for one schema and one set of erasures."""

    state: object
    last: tuple[int, str] | None = None
    """The number and ID of the last batch that has been read."""
    series: Series | None = None
    months: dict[int, Tallies] = field(default_factory=dict)
    """Each month's counts, by the number of the batch that first registered the records."""


class Vintages:
    def __init__(self, home: Home) -> None:
        self._home, self._counting = home, threading.Lock()
        self._known: dict[str, _Count] = {}

    def of(self, name: str) -> Series:
        """Reads every record once. Later it reads only the batches that are new or amended."""
        with self._counting, self._home.database.reading() as db:
            portfolio = portfolios.get(db, name)
            state = portfolio.schema_id, entries.newest_number(db, Erasure, portfolio.id)
            count = self._known.get(portfolio.id)
            if not (
                count and count.state == state and count.last and entries.exists(db, count.last[1])
            ):
                count = self._known[portfolio.id] = _Count(state)
            new = entries.listed(db, Batch, portfolio.id, count.last[0] if count.last else 0)
            amendments = (number for number, _, kind in new if kind != Batch.kind)
            amended = {first for each in amendments for first in versions.first_batches(db, each)}
            for number in sorted(amended.union(n for n, _, kind in new if kind == Batch.kind)):
                contents = versions.current_of_batch(db, number, amended=number in amended)
                count.months[number] = _tallies(contents, portfolio.schema)
            if new or count.series is None:
                count.last = (new[-1][0], new[-1][1]) if new else None
                dated = bool(portfolio.schema.name("date"))
                count.series = _series(list(count.months.values()), dated)
            return count.series


def _tallies(contents: dict[str, bytes], schema: Schema) -> Tallies:
    date = schema.name("date") or ""
    tallies: Tallies = defaultdict(Counter)
    for uid, content in contents.items():
        try:
            values = dict(orjson.loads(content))
            tallies[values.get(date, "")[:7] or UNDATED][schema.is_bad(values)] += 1
        except (ValueError, TypeError):
            raise IntegrityFailure.of("record-altered", uid, "The record cannot be read.") from None
    return tallies


def _series(batches: list[Tallies], dated: bool) -> Series:
    width = math.ceil(len(batches) / MAX_PERIODS)
    tallies: Tallies = defaultdict(Counter)
    for place, months in enumerate(batches):
        first = place - place % width + 1
        last = min(first + width - 1, len(batches))
        span = f"{first}-{last}" if last > first else str(first)
        for month, tally in months.items():
            tallies[month if dated else span].update(tally)
    unit: Unit = "batch"
    if dated:
        unit, tallies = _coarsened(tallies)
    labels = sorted(tallies) if dated else tallies
    return Series(
        unit=unit,
        vintages=tuple(_vintage(label, tallies[label]) for label in labels),
        total=_vintage("All", sum(tallies.values(), Counter())),
    )


def _coarsened(months: Tallies) -> tuple[Unit, Tallies]:
    for unit, span in _SPANS.items():
        tallies: Tallies = defaultdict(Counter)
        for month, tally in months.items():
            tallies[month if month == UNDATED else span(month)].update(tally)
        if len(tallies) <= MAX_PERIODS:
            return unit, tallies
    return "year", tallies


def _vintage(label: str, tally: Counter[bool | None]) -> Vintage:
    return Vintage(label=label, bad=tally[True], good=tally[False], no_outcome=tally[None])
