"""The index that a home gives an audit: of the whole ledger, or of the excerpt that it needs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, select

from scoretrail.ledger.audit.proofs import fitting
from scoretrail.ledger.errors import BadInput, IntegrityFailure, Unavailable
from scoretrail.ledger.evidence import HomeSource, open_view
from scoretrail.ledger.formats.manifests import Manifest
from scoretrail.ledger.formats.notes import Note
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import cosignatures, entries, leaves
from scoretrail.ledger.store.subjects import EntrySubject, resolve, subject_of
from scoretrail.ledger.store.tables import users
from scoretrail.ledger.transparency import excerpts
from scoretrail.ledger.transparency.excerpts import Extent
from scoretrail.ledger.transparency.following import follow
from scoretrail.ledger.transparency.periods import StoredPeriod
from scoretrail.ledger.transparency.plans import Plan
from scoretrail.ledger.verify.evidence import Index, LogEvidence, Wanted


@contextmanager
def load_index(home: Home, wanted: Wanted = Wanted()) -> Iterator[tuple[Index, HomeSource]]:
    # Their proofs need the leaves up to the head.
    if wanted.resume is not None or wanted.notes or wanted.period:
        with suppress(Unavailable, IntegrityFailure):
            follow(home)
    with open_view(home, wait=True) as (index, db):
        state = leaves.state(db)
        log = LogEvidence(state, leaves.undone(db), origin=home.signer.public.name)
        if wanted.period:
            extent = _extent_of_period(home, db, wanted, state.size)
        else:
            extent = _extent_of(home, db, wanted.subject) if wanted.subject else None
        if wanted.notes:
            log = log._replace(notes=_notes(home, db, extent), refusals=cosignatures.refusing(db))
        index = index._replace(users=list(db.scalars(select(users.c.name))), log=log)
        if wanted.resume is not None:
            size, plan = min(wanted.resume, state.size), Plan(db)
            plan.add_newer(home, size, index.issued)
            index = _with_excerpt(db, index, plan.extent, size, wanted.sizes)
        elif extent and wanted.excerpt and state.head and state == home.log_state(db):
            index = _with_excerpt(db, index, extent, state.size, wanted.sizes)
        else:
            index = index._replace(manifests=entries.stored(db))
        yield index, HomeSource(home, db)


def _extent_of(home: Home, db: Connection, typed: str) -> Extent | None:
    """None for a portfolio, and for what cannot be looked up. Those take the whole chain."""
    with suppress(BadInput, IntegrityFailure):
        if not portfolios.find(db, typed):
            subject, plan = subject_of(db, resolve(db, typed)), Plan(db)
            plan.add_subject(subject)
            if isinstance(subject, EntrySubject):
                plan.add_contents(home, [entries.linked(db, Manifest, subject.id)])
            return plan.extent
    return None


def _extent_of_period(home: Home, db: Connection, wanted: Wanted, size: int) -> Extent | None:
    """None if the store does not hold together. The whole chain then shows what is wrong."""
    with suppress(BadInput, IntegrityFailure), fitting("period"):
        if wanted.period and wanted.excerpt:
            portfolio, plan = portfolios.get(db, wanted.subject or ""), Plan(db)
            plan.add_period(
                home, StoredPeriod(db, portfolio.id, wanted.period, size), wanted.sample
            )
            return plan.extent
    return None


def _with_excerpt(
    db: Connection, index: Index, extent: Extent, size: int, kept_sizes: Iterable[int]
) -> Index:
    """With the extent's entries, each proved to be among the log's first `size` leaves."""
    picked = excerpts.chosen(db, extent, size)
    sizes = {*kept_sizes, *(Note.parse(note).head.size for note in index.log.notes)}
    log = index.log._replace(
        leaves=leaves.proved(db, picked, size),
        earlier=[leaves.consistency(db, old, size) for old in sizes if old < size],
    )
    stored = excerpts.manifests_of(db, extent, (leaf.manifest_id for leaf in picked), size)
    return index._replace(manifests=stored, log=log)


def _notes(home: Home, db: Connection, extent: Extent | None) -> list[str]:
    """The log's own, each witness's last, and their first over each of the subject's entries."""
    own = []
    if extent:
        own += leaves.of_manifests(db, list(extent.manifests)[:1])
        own += leaves.naming(db, list(extent.rows)[:100])
        for portfolio_id, _, number in list(extent.decisions)[:100]:
            own += leaves.deciding(db, portfolio_id, number, number)
    first = [note for leaf in own for note in cosignatures.first_covering(db, leaf.position + 1)]
    signed = home.signer.checkpoint(leaves.state(db).tree_head)
    return list(map(str, dict.fromkeys([signed, *cosignatures.latest(db), *first])))
