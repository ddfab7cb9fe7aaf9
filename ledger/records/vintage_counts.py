"""How many of a portfolio's records are bad, good or without an outcome, by vintage.

The counts are stored as they stood after some batch. Imports and erasures carry them forward, and a
reader adds the few batches since. Nothing depends on that but speed: counts that lack their voucher
or no longer fit the portfolio, as after a change of its target, start again from nothing.
"""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

import orjson
from pydantic import BaseModel
from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.encoding import commitment
from scoretrail.ledger.formats.kinds import kinds_of
from scoretrail.ledger.formats.manifests import Batch, Erasure
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import entries, tallies, vintages
from scoretrail.ledger.store.vintages import Current

MAX_PERIODS = 36
UNDATED = "No date"
MAX_LAG = 200
"""So many versions may be left to each reader, which spares a small import a second transaction."""
_PLACES = {True: 0, False: 1, None: 2}


class Counts(BaseModel):
    scope: str
    """A digest of all in the schema that they depend on."""
    erasure: int | None
    """The number of the portfolio's last."""
    last: tuple[int, str] | None = None
    """The number and ID of the last batch that is counted."""
    versions: int = 0
    """How many the batches up to that one hold."""
    batches: int = 0
    """How many of those are no amendments."""
    width: int = 1
    starts: list[int] = []
    """With no date, a vintage is `width` batches. This has the number of each first."""
    by_vintage: dict[str, list[int]] = {}
    """By month, or else by a place in `starts`: the bad, the good, and those with no outcome."""


def current(home: Home, db: Connection, portfolio: Portfolio) -> Counts:
    """What had to be counted is stored for the next reader, if that was much."""
    counter = _Counter.resumed(db, portfolio)
    is_due = counter.is_due()
    counter.catch_up()
    if is_due:
        with suppress(Unavailable), home.database.writing("import") as writing:
            counter.keep(writing)
    return counter.counts


def update(home: Home, portfolio: Portfolio) -> None:
    """After an import, which a damaged record must not fail. An audit reports that."""
    with suppress(IntegrityFailure), home.database.reading() as db:
        if _Counter.resumed(db, portfolio).is_due():
            current(home, db, portfolio)


@contextmanager
def erasing(db: Connection, portfolio: Portfolio, uids: Collection[str]) -> Iterator[None]:
    """Around the storing of these records' erasure."""
    counter = _Counter.resumed(db, portfolio)
    try:
        counter.add(vintages.current_at(db, uids, counter.reached), -1)
    except IntegrityFailure:
        counter = _Counter(db, portfolio)
    yield
    counter.counts.erasure = entries.newest_number(db, Erasure, portfolio.id)
    counter.keep(db)


def is_whole(db: Connection, portfolio_id: str | None, *, deep: bool) -> bool:
    """Every audit checks the vouchers. A deep one counts again, which reads each record again."""
    stored = vintages.stored(db, portfolio_id)
    if None in stored.values():
        return False
    for portfolio in portfolios.everything(db, list(stored)) if deep and stored else ():
        kept, again = _Counter.resumed(db, portfolio), _Counter(db, portfolio)
        again.catch_up(kept.reached)
        if again.counts != kept.counts:
            return False
    return True


class _Counter:
    def __init__(self, db: Connection, portfolio: Portfolio) -> None:
        self._db, self._portfolio = db, portfolio
        self._date = portfolio.schema.name("date")
        scope = sha256(orjson.dumps([self._date, portfolio.schema.outcome_terms])).hexdigest()
        self.counts = Counts(scope=scope, erasure=self._last_erasure(db))

    @classmethod
    def resumed(cls, db: Connection, portfolio: Portfolio) -> "_Counter":
        counter = cls(db, portfolio)
        if body := vintages.stored(db, portfolio.id).get(portfolio.id):
            stored = Counts.model_validate_json(body)
            if stored.scope == counter.counts.scope and counter._stands(db, stored):
                counter.counts = stored
        return counter

    @property
    def reached(self) -> int:
        return self.counts.last[0] if self.counts.last else 0

    def is_due(self) -> bool:
        own = tallies.of_portfolio(self._db, self._portfolio.id)
        return sum(own[kind].size for kind in kinds_of(Batch)) - self.counts.versions > MAX_LAG

    def catch_up(self, up_to: float = math.inf) -> None:
        db, counts = self._db, self.counts
        for number, id, kind in entries.listed(db, Batch, self._portfolio.id, self.reached):
            if number > up_to:
                break
            if kind == Batch.kind:
                self._place_batch(number)
                self.add(vintages.registered_in(db, number), 1)
            else:
                self.add(vintages.amended_in(db, number, before=False), 1)
                self.add(vintages.amended_in(db, number, before=True), -1)
            counts.last = number, id
            counts.versions += entries.linked(db, Batch, number).manifest.size

    def add(self, records: Iterable[Current], sign: int) -> None:
        counts, schema = self.counts, self._portfolio.schema
        for record in records:
            values = _values_of(record)
            if self._date:
                vintage = values.get(self._date, "")[:7] or UNDATED
            else:
                vintage = str(bisect_right(counts.starts, record.first_batch) - 1)
            own = counts.by_vintage.setdefault(vintage, [0, 0, 0])
            own[_PLACES[schema.is_bad(values)]] += sign
        # No trace stays of the month of a loan that was erased or amended.
        counts.by_vintage = {name: own for name, own in counts.by_vintage.items() if any(own)}

    def keep(self, db: Connection) -> None:
        """Not if an erasure has come between, since that has stored counts of its own."""
        if self._stands(db, self.counts):
            vintages.keep(db, self._portfolio.id, self.counts.model_dump_json())

    def _place_batch(self, number: int) -> None:
        """When there would be too many vintages, each two become one."""
        counts = self.counts
        if not self._date and counts.batches == MAX_PERIODS * counts.width:
            joined: dict[str, list[int]] = {}
            for place, own in counts.by_vintage.items():
                other = joined.get(name := str(int(place) // 2), [0, 0, 0])
                joined[name] = [a + b for a, b in zip(own, other, strict=True)]
            counts.by_vintage, counts.starts = joined, counts.starts[::2]
            counts.width *= 2
        if not self._date and counts.batches % counts.width == 0:
            counts.starts.append(number)
        counts.batches += 1

    def _stands(self, db: Connection, counts: Counts) -> bool:
        """A batch that a contract refuses is taken back."""
        is_stored = counts.last is None or entries.exists(db, counts.last[1])
        return is_stored and counts.erasure == self._last_erasure(db)

    def _last_erasure(self, db: Connection) -> int | None:
        return entries.newest_number(db, Erasure, self._portfolio.id)


def _values_of(record: Current) -> dict[str, str]:
    with suppress(ValueError, TypeError):
        if commitment(record.salt, record.content) == record.commitment:
            return dict(orjson.loads(record.content))
    raise IntegrityFailure.of("record-altered", record.uid, "The record cannot be read.")
