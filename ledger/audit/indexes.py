"""The index that a home gives an audit: of the whole ledger, or of the excerpt that it needs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from sqlalchemy import Connection, select

from scoretrail.ledger.audit.proofs import family
from scoretrail.ledger.errors import BadInput, IntegrityFailure, Unavailable
from scoretrail.ledger.evidence import HomeSource, open_view
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.kinds import kinds_of
from scoretrail.ledger.formats.manifests import Batch, Manifest, Model, Snapshot, Validation
from scoretrail.ledger.formats.notes import Note
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import cosignatures, decisions, entries, leaves, versions
from scoretrail.ledger.store.subjects import resolve
from scoretrail.ledger.store.tables import users
from scoretrail.ledger.transparency import excerpts
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.transparency.following import follow
from scoretrail.ledger.verify.evidence import Index, LogEvidence, Wanted

_ERASURES = ("erasure", "decision-erasure")
_DERIVED = (Snapshot, Model, Review, Validation)
"""An audit derives these again from a snapshot's records."""


@contextmanager
def load_index(home: Home, wanted: Wanted = Wanted()) -> Iterator[tuple[Index, HomeSource]]:
    if wanted.resume is not None or wanted.notes:  # Their proofs need the leaves up to the head.
        with suppress(Unavailable, IntegrityFailure):
            follow(home)
    with open_view(home, wait=True) as (index, db):
        index = index._replace(users=list(db.scalars(select(users.c.name))))
        state, extent = leaves.state(db), None
        log = LogEvidence(state, leaves.undone(db), origin=home.signer.public.name)
        # What cannot be looked up is left to the whole chain.
        with suppress(BadInput, IntegrityFailure):
            if wanted.subject and not portfolios.find(db, wanted.subject):
                extent = _of_subject(home, db, resolve(db, wanted.subject), index)
        if wanted.notes:
            notes = _notes(home, db, extent)
            log = log._replace(notes=notes, refusals=cosignatures.refusing(db))
        size = state.size
        if wanted.resume is not None:
            size = min(wanted.resume, size)
            extent = _after(home, db, size, index)
        elif not (wanted.excerpt and state.head and state == home.log_state(db)):
            extent = None
        if extent is None:
            yield index._replace(manifests=entries.stored(db), log=log), HomeSource(home, db)
            return
        picked = excerpts.chosen(db, extent, size)
        sizes = {*wanted.sizes, *(Note.parse(note).head.size for note in log.notes)}
        log = log._replace(
            leaves=leaves.proved(db, picked, size),
            earlier=[leaves.consistency(db, old, size) for old in sizes if old < size],
        )
        stored = excerpts.manifests_of(db, extent, (leaf.manifest_id for leaf in picked), size)
        yield index._replace(manifests=stored, log=log), HomeSource(home, db)


def _of_subject(home: Home, db: Connection, id: str, index: Index) -> Extent:
    if history := versions.of_uids(db, [id]).get(id):
        return Extent([entries.linked(db, Batch, each.batch).id for each in history], [id])
    if rows := family(db, id):
        return Extent(
            rows=[row.id for row in rows],
            decisions=[(row.portfolio_id, row.number - 1, row.number) for row in rows],
            records=excerpts.snapshots_behind(db, [row.parse()[0].review_id for row in rows]),
        )
    extent = _of_entries(home, db, [entries.linked(db, Manifest, id)], index)
    return replace(extent, records=excerpts.snapshots_behind(db, [id]))


def _after(home: Home, db: Connection, size: int, index: Index) -> Extent:
    """What the entries after `size` leaves need of the earlier ones."""
    needy, state = (*kinds_of(_DERIVED), DecisionBatch.kind, *_ERASURES), leaves.state(db)
    ids = {id for id, kind in leaves.following(db, size) if kind in needy}
    end = state.head.block if state.head else 0
    recent = excerpts.manifests_of(db, Extent(), (), state.size)
    ids |= {row.id for row in recent if row.kind in needy and (row.block or END) > end}
    new = []
    for id in ids:
        with suppress(IntegrityFailure):  # The audit has its finding.
            entry = entries.linked(db, Manifest, id)
            if not isinstance(entry.manifest, DecisionBatch) or entry.manifest.overridden:
                new.append(entry)
    extent = _of_entries(home, db, new, index)
    latest = [leaves.last_deciding(db, id, size) for id in index.issued]
    return replace(extent, manifests=[*extent.manifests, *filter(None, latest)])


def _of_entries(home: Home, db: Connection, found: list[Entry[Manifest]], index: Index) -> Extent:
    ids = [entry.id for entry in found]
    batches = [each for entry in found if isinstance(each := entry.manifest, DecisionBatch)]
    spans = [(each.portfolio_id, each.first - 1, each.first) for each in batches]
    erased: list[str] = []
    if erasures := [entry.id for entry in found if entry.manifest.kind in _ERASURES]:
        events = excerpts.history(home, db, Extent(erasures), index.head).events
        erased = [uid.hex() for id in erasures if id in events for uid in events[id].uids]
    for page in leaves.in_pages([*erased, *(id for each in batches for id in each.overridden)]):
        spans += [
            (row.portfolio_id, row.number - 1, row.number) for row in decisions.with_ids(db, page)
        ]
    owners = {entry.manifest.portfolio_id for entry in found}
    taken = [entry.id for entry in found if isinstance(entry.manifest, _DERIVED)]
    return Extent(ids, erased, spans, excerpts.snapshots_behind(db, taken), owners)


def _notes(home: Home, db: Connection, extent: Extent | None) -> list[str]:
    """The log's own, each witness's last, and their first over each of the subject's entries."""
    own = [] if extent is None else leaves.of_manifests(db, list(extent.manifests)[:1])
    if extent is not None:
        own += leaves.naming(db, list(extent.rows)[:100])
        own += [
            x for id, _, n in list(extent.decisions)[:100] for x in leaves.deciding(db, id, n, n)
        ]
    first = [note for leaf in own for note in cosignatures.first_covering(db, leaf.position + 1)]
    signed = home.signer.checkpoint(leaves.state(db).tree_head)
    return list(map(str, dict.fromkeys([signed, *cosignatures.latest(db), *first])))
