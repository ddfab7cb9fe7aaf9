"""Finds the records of a portfolio with no key that are alike but for what is written later.

Imports keep the index up to date. Nothing depends on that but speed: a search reads every batch
that the index has not reached, as after an upgrade or a change of the columns' roles.
"""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b

import orjson
from sqlalchemy import Connection

from scoretrail.ledger.formats.encoding import canonical
from scoretrail.ledger.formats.manifests import Batch
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import applications, entries, outbox, versions

Values = Mapping[str, str]
_ROWS_PER_WRITE = 2000


class ApplicationIndex:
    def __init__(self, home: Home, portfolio: Portfolio) -> None:
        self._home, self._portfolio = home, portfolio
        later = portfolio.schema.names("target", "after-outcome")
        self._names = [name for name in portfolio.first_schema.names() if name not in later]
        self._scope = blake2b(canonical([portfolio.id, self._names]), digest_size=32).hexdigest()
        self._key = bytes.fromhex(home.mac(f"applications {self._scope}"))

    def update(self) -> None:
        """Index the new batches in short transactions, so that other writers go on."""
        if self._portfolio.schema.names("key"):
            return
        database, rows = self._home.database, set[tuple[int, int]]()
        with database.reading() as db:
            batches = applications.unindexed(db, self._portfolio.id, self._scope)
        last = max(batches, default=0)
        for number, kind in batches.items():
            with database.reading() as db:
                rows |= {(self._digest(values), number) for _, values in _read(db, number, kind)}
            if len(rows) >= _ROWS_PER_WRITE or number == last:
                with database.writing("import") as db:
                    applications.add(db, self._scope, number, rows)
                rows.clear()

    def alike(
        self, db: Connection, wanted: Iterable[Values]
    ) -> Iterator[tuple[Values, str, Values]]:
        """Each wanted row, with the UID and the values of each record that is like it."""
        groups: dict[tuple[str | None, ...], list[Values]] = {}
        for values in wanted:
            groups.setdefault(self._application(values), []).append(values)
        batches = applications.holding(db, [self._digest(group[0]) for group in groups.values()])
        batches |= applications.unindexed(db, self._portfolio.id, self._scope)
        for number, kind in batches.items():
            for uid, values in _read(db, number, kind):
                for other in groups.get(self._application(values), ()):
                    yield other, uid, values

    def is_whole(self, db: Connection) -> bool:
        """Whether it has every row that it should. One too many only makes a search read more."""
        reached = applications.reached(db, self._scope)
        if not isinstance(reached, int) or reached >= outbox.next_number(db):
            return False
        return all(
            applications.has(db, self._due(db, number, kind), number)
            for number, _, kind in entries.listed(db, Batch, self._portfolio.id)
            if number <= reached
        )

    def _due(self, db: Connection, number: int, kind: str) -> set[int]:
        """The digests that a batch must have. Of an amendment, only current versions need one."""
        own = versions.current_of_batch(db, number, amended=False)
        newest = own if kind == Batch.kind else versions.current_of_batch(db, number, amended=True)
        return {self._digest(values) for _, values in _readable(dict(own.items() & newest.items()))}

    def _application(self, values: Values) -> tuple[str | None, ...]:
        return tuple(map(values.get, self._names))

    def _digest(self, values: Values) -> int:
        application = orjson.dumps(self._application(values))
        return int.from_bytes(blake2b(application, digest_size=6, key=self._key).digest())


def _read(db: Connection, batch: int, kind: str) -> Iterator[tuple[str, Values]]:
    return _readable(versions.current_of_batch(db, batch, amended=kind != Batch.kind))


def _readable(contents: Mapping[str, bytes]) -> Iterator[tuple[str, Values]]:
    for uid, content in contents.items():
        try:
            values = orjson.loads(content)
        except ValueError:
            continue  # An audit reports a damaged row, and it must not stop an import.
        if isinstance(values, dict):
            yield uid, values


def is_whole(home: Home, db: Connection, portfolio_id: str | None) -> bool:
    """For an audit, of one portfolio's index or of all."""
    return all(
        ApplicationIndex(home, portfolio).is_whole(db)
        for portfolio in portfolios.everything(db)
        if portfolio_id in (None, portfolio.id) and not portfolio.schema.names("key")
    )


def rebuild(home: Home) -> None:
    with home.database.holding_records():
        with home.database.writing("import") as db:
            applications.clear(db)
            everything = portfolios.everything(db)
        for portfolio in everything:
            ApplicationIndex(home, portfolio).update()
