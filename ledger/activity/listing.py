"""Who did what and when: the three sources as one list, or as CSV.

Each source is read from the newest row backwards, and only as far as the answer reaches.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from typing import TextIO

from scoretrail.ledger.activity import committed, decided, logged
from scoretrail.ledger.activity.items import Filter, Item
from scoretrail.ledger.activity.selection import END, selection_of
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import decisions
from scoretrail.ledger.tapes.writer import write_csv


def listing(
    home: Home,
    wanted: Filter,
    limit: int | None = None,
    offset: int = 0,
    among: Collection[str] | None = None,
) -> list[Item]:
    """Newest first. With `among`, only what belongs to the portfolios that have those IDs."""
    with _matching(home, wanted, among) as items:
        return list(islice(items, offset, limit and offset + limit))


def write(
    home: Home,
    wanted: Filter,
    out: TextIO,
    limit: int | None = None,
    among: Collection[str] | None = None,
) -> Counter[bool]:
    """The same as CSV. Returns how many items are genuine, and how many are not."""
    counts = Counter[bool]()

    def lines(items: Iterator[Item]) -> Iterator[list[object]]:
        for item in items:
            counts[item.genuine] += 1
            yield list(item.model_dump(mode="json").values())

    with _matching(home, wanted, among) as items:
        write_csv(out, list(Item.model_fields), lines(islice(items, limit)))
    return counts


@contextmanager
def _matching(
    home: Home, wanted: Filter, among: Collection[str] | None
) -> Iterator[Iterator[Item]]:
    with home.database.reading() as db, ExitStack() as stack:
        selection = selection_of(home, db, wanted, among)
        names: dict[str | None, str] = {each.id: each.name for each in portfolios.everything(db)}
        sources = [logged.items(db, selection), committed.items(db, selection)]
        if {"decide", "override"} & {*selection.actions}:
            sources += [
                decided.items(db, selection, id, issued)
                for id, issued in decisions.issued(db).items()
                if selection.portfolio_ids is None or id in selection.portfolio_ids
            ]
        opened = [stack.enter_context(closing(source)) for source in sources]
        items = heapq.merge(*opened, key=lambda item: item.time or END, reverse=True)
        yield (
            item.model_copy(update={"portfolio": names.get(item.portfolio_id)})
            for item in items
            if selection.admits(item)
        )
