"""Bad rate over time, from the store's current records. Only counts are kept, in memory."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Literal

import orjson
from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import Batch, Erasure, SchemaVersion
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.portfolios import Portfolio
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


class Vintages:
    def __init__(self, home: Home) -> None:
        self._home, self._counting = home, threading.Lock()
        self._known: dict[str, tuple[object, Series]] = {}

    def of(self, name: str) -> Series:
        """Reads every record once for each state of the portfolio."""
        with self._counting, self._home.database.reading() as db:
            portfolio = portfolios.get(db, name)
            kinds = (SchemaVersion, Batch, Erasure)
            state = [entries.newest_number(db, cls, portfolio.id) for cls in kinds]
            known = self._known.get(portfolio.id)
            if known is None or known[0] != state:
                known = self._known[portfolio.id] = state, _series(db, portfolio)
            return known[1]


def _series(db: Connection, portfolio: Portfolio) -> Series:
    batches = entries.find(db, Batch, portfolio_id=portfolio.id)
    schema, date = portfolio.schema, portfolio.schema.name("date")
    width = math.ceil(len(batches) / MAX_PERIODS)
    tallies: Tallies = defaultdict(Counter)
    for place, values in _current(db, [batch.number for batch in batches]):
        if date:
            label = values.get(date, "")[:7] or UNDATED
        else:
            first = place - place % width + 1
            last = min(first + width - 1, len(batches))
            label = f"{first}-{last}" if last > first else str(first)
        tallies[label][schema.is_bad(values)] += 1
    unit: Unit = "batch"
    if date:
        unit, tallies = _coarsened(tallies)
    labels = sorted(tallies) if date else reversed(tallies)
    return Series(
        unit=unit,
        vintages=tuple(_vintage(label, tallies[label]) for label in labels),
        total=_vintage("All", sum(tallies.values(), Counter())),
    )


def _current(db: Connection, batches: list[int]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each record's last content, with the place of its first batch. The newest batch is first."""
    amended: dict[str, bytes | None] = {}
    for place, number in reversed(list(enumerate(batches))):
        for row in versions.in_batch(db, number):
            if row.version != 1:
                amended.setdefault(row.uid, row.content)
            elif content := amended.pop(row.uid, row.content):
                try:
                    yield place, dict(orjson.loads(content))
                except (ValueError, TypeError):
                    message = "The record cannot be read."
                    raise IntegrityFailure.of("record-altered", row.uid, message) from None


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
