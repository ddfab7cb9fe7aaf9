"""What an audit covers: the whole ledger, a portfolio, a manifest with its ancestry, or a record.

A subject is looked for on the chain as well as in the store, so that a deleted one is found.
"""

from collections import defaultdict
from collections.abc import Iterable

from scoretrail.ledger.audit.book import Book, check_strays, note_unregistered
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.audit.snapshots import Replay
from scoretrail.ledger.formats import artefacts, ids
from scoretrail.ledger.formats.encoding import folded
from scoretrail.ledger.formats.manifests import Batch, Erasure, Manifest, SchemaVersion, Snapshot
from scoretrail.ledger.formats.stored import Entry


def check_ledger(inspection: Inspection) -> None:
    _check_manifests(inspection, {**inspection.history.events, **inspection.evidence.manifests})
    check_strays(inspection)


def check_subject(inspection: Inspection, typed: str) -> tuple[str, str]:
    """Check the portfolio with this name, or whatever has this ID. Returns its kind and ID."""
    events, stored = inspection.history.events, inspection.evidence.manifests
    portfolios = {event.arguments["portfolio_id"] for event in inspection.history.of("schema")}
    id = _portfolio_named(inspection, typed)
    if id is None:
        digits = ids.prefix(typed)
        known = {*portfolios, *events, *stored, *inspection.evidence.batches_holding(digits)}
        matches = {id for id in known if str(id).startswith(digits)}
        id = ids.only(matches | _uids_starting(inspection, digits), typed, "record or entry")
    if id in events or id in stored:
        kind = (events.get(id) or stored[id]).kind
        ends = inspection.history.of("model", "failure", run_id=id)
        _check_manifests(inspection, [id, *(end.id for end in ends)])
        if inspection.checked["snapshot"]:
            check_strays(inspection)
        return kind, id
    own = [row.id for row in stored.values() if row.portfolio_id == id]
    if own or id in portfolios:
        _check_manifests(inspection, _chain_family(inspection, id) + own)
        check_strays(inspection)
        return "portfolio", id
    _check_record(inspection, id)
    return "record", id


def _portfolio_named(inspection: Inspection, name: str) -> str | None:
    scratch = Inspection(inspection.evidence)
    for row in inspection.evidence.manifests.values():
        if row.kind == SchemaVersion.kind:
            with scratch.noting():
                schema = row.parse().manifest
                if isinstance(schema, SchemaVersion) and folded(schema.name) == folded(name):
                    return schema.portfolio_id
    return None


def _uids_starting(inspection: Inspection, digits: str) -> set[str]:
    start = bytes.fromhex(digits[: len(digits) // 2 * 2])
    batches = inspection.history.of("batch")
    near = (uid.hex() for batch in batches for uid in batch.uids if uid.startswith(start))
    return {uid for uid in near if uid.startswith(digits)}


def _chain_family(inspection: Inspection, portfolio_id: str) -> list[str]:
    """The events that name a portfolio, or an earlier event that does."""
    family = {portfolio_id: None}
    for id, event in inspection.history.events.items():
        if any(value in family for value in event.arguments.values()):
            family[id] = None
    return list(family)[1:]


def _check_manifests(inspection: Inspection, wanted: Iterable[str]) -> None:
    """Check manifests, all that they follow from, and the records under any of them."""
    by_portfolio: dict[str, dict[str, Entry[Manifest]]] = defaultdict(dict)
    for id in wanted:
        entry = inspection.entry(id, Manifest)
        while entry and entry.id not in by_portfolio[entry.manifest.portfolio_id]:
            by_portfolio[entry.manifest.portfolio_id][entry.id] = entry
            entry = _parent(inspection, entry)
    for portfolio_id, found in by_portfolio.items():
        book = Book(inspection, portfolio_id)
        replays, cutoff_block, erased = [], -1, set[bytes]()
        for entry in found.values():
            if isinstance(entry.manifest, Snapshot):
                snapshot = Entry(entry.number, entry.id, entry.manifest, entry.anchor)
                replays.append(Replay(inspection, book, snapshot))
                cutoff_block = max(cutoff_block, entry.manifest.cutoff_block)
                continue
            if isinstance(entry.manifest, Erasure):
                erased.update(inspection.history.events[entry.id].uids)
            for field in artefacts.fields_of(entry.manifest):
                inspection.artefact(entry, field)
        for batch in book.batches:
            covered = batch.id in found or batch.anchor.block <= cutoff_block
            if covered or not erased.isdisjoint(batch.uids):
                versions = book.verify(batch)
                for replay in replays:
                    replay.take(batch, versions)
        for replay in replays:
            replay.finish()


def _parent(inspection: Inspection, child: Entry[Manifest]) -> Entry[Manifest] | None:
    parent_id = child.manifest.parent_id
    parent = inspection.entry(parent_id, Manifest) if parent_id else None
    if parent and parent.manifest.portfolio_id != child.manifest.portfolio_id:
        message = f"This {child.manifest.kind} follows from another portfolio's {parent_id}."
        inspection.note("link-broken", child.id, message)
    return parent


def _check_record(inspection: Inspection, uid: str) -> None:
    evidence, key = inspection.evidence, bytes.fromhex(uid)
    batches = [batch for batch in inspection.history.of("batch", "amendment") if key in batch.uids]
    if batches:
        book = Book(inspection, batches[0].arguments["portfolio_id"])
        for batch in batches:
            book.verify(batch, only=key)
    numbers = {row.number: row.id for row in evidence.manifests.values()}
    for number in evidence.batches_holding(uid).get(uid, ()):
        batch_id = numbers.get(number)
        if any(batch.id == batch_id for batch in batches):
            continue
        if batch_id in evidence.pending and batch_id not in inspection.history.events:
            inspection.entry(batch_id, Batch)
        else:
            for row in evidence.records(number):
                if row.uid == uid:
                    note_unregistered(inspection, row)
