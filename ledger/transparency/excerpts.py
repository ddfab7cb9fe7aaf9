"""An excerpt of the ledger: every general entry, and only the batches that one check needs."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from sqlalchemy import Connection, func, select

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.kinds import StoredManifest
from scoretrail.ledger.formats.manifests import Manifest, Snapshot
from scoretrail.ledger.formats.transparency import RECORD_KINDS, ROW_KINDS, Leaf
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries, leaves, outbox
from scoretrail.ledger.store.tables import manifests
from scoretrail.ledger.verify.history import History
from scoretrail.ledger.verify.transparency import LogState, logged, portfolio_of

END = 2**53
_CACHED_BLOCKS = 2000


@dataclass(frozen=True)
class Extent:
    """What an excerpt holds besides the general entries and the newest blocks."""

    manifests: Collection[str] = ()
    rows: Collection[str] = ()
    """Records and decisions, for the entries that list or override them."""
    decisions: Collection[tuple[str, int, int]] = ()
    """A portfolio, and the first and last number, for their batches."""
    records: Mapping[str | None, int] = field(default_factory=dict)
    """For a portfolio, or None for all: the block up to which every batch is needed."""
    erasures: Collection[str] = ()
    """Portfolios, for every erasure that could have emptied a row of the excerpt's batches.

    Those of `decisions` and `records` have theirs without this."""


def snapshots_behind(db: Connection, ids: Iterable[str]) -> dict[str | None, int]:
    """For each portfolio, the block of the last snapshot among these and all that they follow."""
    blocks, queue = dict[str | None, int](), list(dict.fromkeys(ids))
    for id in queue:
        with suppress(IntegrityFailure):  # The check of that entry has the finding.
            entry = entries.linked(db, Manifest, id)
            queue += [link for link in entry.manifest.links if link not in queue]
            if isinstance(entry.manifest, Snapshot):
                own, block = (
                    entry.manifest.portfolio_id,
                    entry.anchor.block if entry.anchor else END,
                )
                blocks[own] = max(block, blocks.get(own, 0))
    return blocks


def chosen(db: Connection, extent: Extent, size: int) -> list[Leaf]:
    """Among the first `size` leaves, in their order."""
    found = [*leaves.of_manifests(db, extent.manifests), *leaves.naming(db, extent.rows)]
    for span in extent.decisions:
        found += leaves.deciding(db, *span)
    for portfolio_id, block in extent.records.items():
        found += leaves.of_kinds(db, RECORD_KINDS, portfolio_id, (0, block))
    since = min((leaf.block for leaf in found), default=END)
    for portfolio_id in {*extent.records, *extent.erasures, *(id for id, _, _ in extent.decisions)}:
        found += leaves.of_kinds(db, ("erasure", "decision-erasure"), portfolio_id, (since, END))
    found += leaves.general(db)
    by_position = {leaf.position: leaf for leaf in found if leaf.position < size}
    return [by_position[position] for position in sorted(by_position)]


def manifests_of(
    db: Connection, extent: Extent, picked: Iterable[str], size: int
) -> list[StoredManifest]:
    """Those with these IDs, all that are general, and all that are newer than `size` leaves."""
    kinds = [*leaves.GENERAL_KINDS, *RECORD_KINDS * (None in extent.records)]
    last = [leaf.manifest_id for leaf, _, _ in islice(leaves.newest_first(db, size), 20)]
    own = manifests.c.id.in_(last), manifests.c.kind != "schema"  # Another's may be stored late.
    number = db.scalar(select(func.max(manifests.c.number + 0)).where(*own)) or 0
    rows = entries.stored(db, manifests.c.kind.in_(kinds))
    rows += entries.stored(db, manifests.c.number > number)
    ids = {*picked, *(id for id, _ in leaves.following(db, size))}
    ids |= {*extent.manifests, *outbox.pending_ids(db)}
    for page in leaves.in_pages(ids - {row.id for row in rows}):
        rows += entries.stored(db, manifests.c.id.in_(page))
    return list({row.id: row for row in rows}.values())


def history(home: Home, db: Connection, extent: Extent, head: tuple[int, bytes]) -> History:
    """The excerpt's events as the home's own chain gives them."""
    state = home.log_state(db)
    picked = chosen(db, extent, state.size)
    wanted, found = {leaf.manifest_id for leaf in picked}, state.history(home.registry)
    blocks = {leaf.block: bytes.fromhex(leaf.block_hash) for leaf in picked}
    # Whether a moment is in doubt shows only at the blocks where the clock went back.
    for block in (n for each in state.times.setbacks for n in (each.block - 1, each.block)):
        blocks.setdefault(block, home.chain.block_hash(block))
    hashes: dict[int, bytes] = {}
    for read in _read(home, state, blocks):
        found.events |= {
            id: event for id, event in read.events.items() if id in wanted or home.registry.embedded
        }
        found.foreign |= {id: event for id, event in read.foreign.items() if id in wanted}
        hashes |= read.hashes
    found.hashes = dict(sorted((hashes | found.hashes).items()))
    kinds = Counter(
        portfolio_of(event) if event.kind in RECORD_KINDS else event.kind in ROW_KINDS
        for event in logged(found)
    )
    whole = None in extent.records and any(kinds[id] != n for id, n in state.records.items())
    if whole or kinds[False] != state.general:
        raise leaves.altered("lacks entries that the chain has")
    return found if found.head >= head[0] else home.history(found, head)


def _read(home: Home, state: LogState, blocks: Mapping[int, bytes]) -> Iterator[History]:
    """One for each block, in order."""
    cache, addresses = home.read_blocks, home.registry.addresses.values()
    known = {number: cache.get(hash) for number, hash in sorted(blocks.items())}
    fresh = home.chain.numbered([number for number in known if not known[number]], addresses)
    for number, read in known.items():
        if read is None:
            start = History(home.registry, deployed=state.deployed, keys=state.keys)
            read = start.with_blocks(fresh, [number])
            if len(cache) > _CACHED_BLOCKS:
                cache.clear()
            cache[read.hashes[number]] = read
        yield read
