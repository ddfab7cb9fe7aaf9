"""Appends the chain's new events to the transparency log, and checks or rebuilds that log."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

import orjson
from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.kinds import CORE_KINDS, RECORD_KINDS
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries, leaves
from scoretrail.ledger.verify.transparency import Appended, LogBuilder, LogState

MAX_LAG = 32
"""The blocks by which the log may trail the chain. Whoever reads the log also reads those."""
_STEP = 200
"""The blocks of the embedded chain that are appended in one transaction."""


def follow(home: Home) -> LogState:
    """Bring the log up to the chain's head."""
    with home.database.reading() as db:
        state = leaves.state(db)
    end = home.chain.head()[0]
    while True:
        if not _is_on_chain(home, state):
            state = _rewind(home, state)
        elif state.head and state.head.block >= end:
            return state
        else:
            state = _append(home, state, _step_from(home, state, end))


def _step_from(home: Home, state: LogState, end: int) -> tuple[int, bytes]:
    """The number and hash of the last block to append in one go."""
    start = state.head.block if state.head else home.registry.first_block
    last = min(end, start + _STEP * (1 if home.registry.embedded else 10))
    return last, home.chain.block_hash(last)


def keep_up(home: Home) -> None:
    """Follow once the log trails. If it cannot be written now, its readers read more blocks."""
    with suppress(Unavailable, IntegrityFailure):
        with home.database.reading() as db:
            state = leaves.state(db)
        start = state.head.block if state.head else home.registry.first_block
        if home.chain.head()[0] - start > MAX_LAG or not _is_on_chain(home, state):
            follow(home)


def rebuild(home: Home) -> LogState:
    """Read the whole chain again. An honest log comes out with the same root."""
    with home.database.writing("no-manifest") as db:
        leaves.clear(db, keep_undone=not home.registry.embedded)
    return follow(home)


def _is_on_chain(home: Home, state: LogState) -> bool:
    return not state.head or home.chain.holds(state.head.block, bytes.fromhex(state.head.hash))


def _append(home: Home, state: LogState, head: tuple[int, bytes]) -> LogState:
    history = home.history(state.history(home.registry), head)
    with home.database.writing("no-manifest") as db:
        if (current := leaves.state(db)) != state:
            return current  # Another process was first.
        builder = LogBuilder(home.registry, state)
        leaves.cut(db, state.size)
        undone = [] if home.registry.embedded else leaves.undone(db, state.size)
        new = list(builder.follow(history, undone))
        leaves.append(db, new, _named(db, new))
        leaves.keep_state(db, builder.state)
    return builder.state


def _named(db: Connection, new: Sequence[Appended]) -> leaves.Named:
    """The records and decisions that these entries list or override."""
    named, batches = {}, {}
    for leaf, event, _ in new:
        if event:
            named[leaf.position] = list(event.uids)
            if event.kind == "decision-batch":
                batches[event.id] = leaf.position
    for row in entries.with_ids(db, batches):
        if manifest_id(row.kind, row.body) == row.id:
            with suppress(ValueError, LookupError, TypeError):
                for id in orjson.loads(row.body)["overridden"]:
                    named[batches[row.id]].append(bytes.fromhex(id))
    return named


def _rewind(home: Home, state: LogState) -> LogState:
    """After a reorganisation. The undone leaves stay, since witnesses may have seen them."""
    if home.registry.embedded:
        message = "The chain lacks a block that the transparency log holds. Restore a newer chain."
        raise IntegrityFailure.of(
            "chain-behind", f"block {state.head and state.head.block}", message
        )
    start, block = state.size, max(state.deployed.values())
    core, records, keys = state.general, Counter(state.records), state.keys
    with home.database.reading() as db:
        for leaf, kind, portfolio_id in leaves.newest_first(db, state.size):
            if home.chain.holds(leaf.block, bytes.fromhex(leaf.block_hash)):
                block = leaf.block
                break
            start = leaf.position
            if kind in CORE_KINDS:
                core -= 1
            if kind in RECORD_KINDS:
                records[portfolio_id] -= 1
            if kind == "rotation":
                keys = keys[:-1]
    head = Head(block=block, hash=home.chain.block_hash(block).hex())
    counts = {"general": core, "records": dict(+records), "keys": keys}
    times = replace(state.times, last=0)
    earlier = state.model_copy(update=counts | {"head": head, "times": times})
    with home.database.writing("no-manifest") as db:
        if (current := leaves.state(db)) != state:
            return current
        leaves.mark_undone(db, start)
        leaves.keep_state(db, earlier)
    return earlier


def altered_tables(home: Home, db: Connection) -> set[str]:
    """Compare the stored log with what the chain gives, row by row.

    The root covers the leaves, but not the columns and mentions by which excerpts are chosen.
    """
    state = home.log_state(db)
    if state.head is None:  # Nothing is looked up in such a log, and it is built again by itself.
        return set()
    altered = {"leaves"} if leaves.has_strays(db, state.size) else set()
    with closing(leaves.every_mention(db)) as mentioned:
        for new in _derived(home, db, state.head.block):
            if not leaves.holds(db, new):
                altered.add("leaves")
            due = leaves.mentions_of(_named(db, new))
            if list(islice(mentioned, len(due))) != due:
                altered.add("mentions")
        if next(mentioned, None):
            altered.add("mentions")
    # After a reorganisation meanwhile, the blocks that were read are not those of the log.
    return altered if home.log_state(db) == state else set()


def _derived(home: Home, db: Connection, end: int) -> Iterator[list[Appended]]:
    state, undone = LogState(), [] if home.registry.embedded else leaves.undone(db)
    while state.head is None or state.head.block < end:
        history = home.history(state.history(home.registry), _step_from(home, state, end))
        builder = LogBuilder(home.registry, state)
        yield list(builder.follow(history, undone))
        state = builder.state
