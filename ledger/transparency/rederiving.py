"""Compares the stored log's tables with what the chain gives, row by row.

The log's root covers its leaves, but not the columns and mentions by which excerpts are chosen.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from sqlalchemy import Connection

from scoretrail.ledger.home import Home
from scoretrail.ledger.store import leaves
from scoretrail.ledger.transparency.following import named, step_from
from scoretrail.ledger.verify.transparency import Appended, LogBuilder, LogState


def altered_tables(home: Home, db: Connection) -> set[str]:
    state = home.log_state(db)
    if state.head is None:  # Nothing is looked up in such a log, and it is built again by itself.
        return set()
    altered = {"leaves"} if leaves.has_strays(db, state.size) else set()
    with closing(leaves.every_mention(db)) as mentioned:
        for new in _derived(home, db, state.head.block):
            if not leaves.holds(db, new):
                altered.add("leaves")
            due = leaves.mentions_of(named(db, new))
            if list(islice(mentioned, len(due))) != sorted(due, key=lambda pair: pair[::-1]):
                altered.add("mentions")
        if next(mentioned, None):
            altered.add("mentions")
    # After a reorganisation meanwhile, the blocks that were read are not those of the log.
    return altered if home.log_state(db) == state else set()


def _derived(home: Home, db: Connection, end: int) -> Iterator[list[Appended]]:
    state, undone = LogState(), [] if home.registry.embedded else leaves.undone(db)
    while state.head is None or state.head.block < end:
        history = home.history(state.history(home.registry), step_from(home, state, end))
        builder = LogBuilder(home.registry, state)
        yield list(builder.follow(history, undone))
        state = builder.state
