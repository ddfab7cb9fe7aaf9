"""Plans the evidence for a subject: which entries a check of it has to read.

Audits, bundles, lineages and reproductions all plan here. A plan goes by the store's own account,
so it proves nothing. If it leaves something out, the check that follows finds that missing.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.approvals import Review, Withdrawal
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.formats.decisions import DecisionBatch, Sealed, StoredDecision
from scoretrail.ledger.formats.kinds import CORE_KINDS, ERASURE_KINDS, KINDS
from scoretrail.ledger.formats.manifests import Batch, GeneralManifest, Manifest, Snapshot
from scoretrail.ledger.formats.row_batches import RowBatch, RowErasure, TableVersion
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import decisions, entries, leaves, versions
from scoretrail.ledger.store.subjects import DecisionSubject, RecordSubject, Subject
from scoretrail.ledger.transparency import excerpts
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.transparency.periods import StoredPeriod


class Plan:
    def __init__(self, db: Connection, entry_ids: Iterable[str] = ()) -> None:
        self._db = db
        self.entries: dict[str, Entry[Manifest]] = {}
        """Those that were added, and all that they follow from."""
        self._unreadable: list[str] = []
        self._named: list[str] = []
        """Entries that were asked for by their IDs, the subject's own first."""
        self._rows: list[str] = []
        self._spans: list[tuple[str, int, int]] = []
        self._portfolios: set[str] = set()
        """Those whose erasures are needed."""
        self.add_entries(entry_ids)

    @property
    def extent(self) -> Extent:
        """A snapshot is checked by selecting it again, so each needs every batch before it."""
        records: dict[str | None, int] = {}
        for entry in self.entries.values():
            if isinstance(entry.manifest, Snapshot):
                id, block = entry.manifest.portfolio_id, entry.anchor.block if entry.anchor else END
                records[id] = max(block, records.get(id, 0))
        linked = [id for id, each in self.entries.items() if each.manifest.kind not in CORE_KINDS]
        manifests = dict.fromkeys(
            [
                *self._named,
                *linked,
                *self._unreadable,
                *self._withdrawals(),
                *self._table_versions(),
            ]
        )
        return Extent(list(manifests), self._rows, self._spans, records, self._portfolios)

    def _withdrawals(self) -> Iterator[str]:
        """Which model a decision should have had depends on them, and nothing links to them."""
        for id in {*self._portfolios, *(portfolio_id for portfolio_id, _, _ in self._spans)}:
            yield from (row.id for row in entries.listed(self._db, Withdrawal, id))

    def _table_versions(self) -> Iterator[str]:
        """A policy must name the latest, and nothing links to one that it passed over."""
        reviews = (e.manifest for e in self.entries.values() if isinstance(e.manifest, Review))
        for id in {each.portfolio_id for each in reviews if each.policy and each.policy.table_ids}:
            yield from (row.id for row in entries.listed(self._db, TableVersion, id))

    def add_subject(self, subject: Subject) -> None:
        """A record with its batches, a decision with its overrides and approval, or an entry."""
        if isinstance(subject, RecordSubject):
            self._rows.append(subject.id)
            for placed in subject.history:
                with suppress(IntegrityFailure):  # The check has the finding.
                    self.add_entries([entries.linked(self._db, Batch, placed.batch).id])
        elif isinstance(subject, DecisionSubject):
            for row in subject.family:
                self._rows.append(row.id)
                self._add_decision(row)
                with suppress(IntegrityFailure):
                    decision, sealed = row.parse()
                    self.add_entries([decision.review_id])
                    self._add_slices(sealed)
        else:
            self.add_entries([subject.id])

    def add_entries(self, ids: Iterable[str]) -> None:
        """With all that they follow from."""
        ids = list(ids)
        self._named += ids
        while wanted := set(ids).difference(self.entries, self._unreadable):
            found = entries.readable(self._db, wanted)
            self.entries |= found
            self._unreadable += wanted - found.keys()
            ids = [id for entry in found.values() for id in entry.manifest.links]

    def add_contents(self, home: Home, audited: Collection[Entry[Manifest]]) -> None:
        """What an audit of these entries reads to check the rows that they hold or erase."""
        self._named += (entry.id for entry in audited)
        self._portfolios.update(entry.manifest.portfolio_id for entry in audited)
        listed = _erased_by(home, self._db, audited)
        self._rows += listed
        for entry in audited:
            if isinstance(batch := entry.manifest, DecisionBatch):
                self._spans.append((batch.portfolio_id, batch.first - 1, batch.first))
                listed += batch.overridden
            elif isinstance(entry.manifest, RowErasure):
                slices = versions.of_uids(self._db, entry.manifest.uids).values()
                numbers = {placed.batch for own in slices for placed in own}
                self.add_entries(entries.linked(self._db, RowBatch, n).id for n in numbers)
        for page in entries.in_pages(listed):
            for row in decisions.with_ids(self._db, page):
                self._add_decision(row)

    def add_period(self, home: Home, stored: StoredPeriod, sample: Sample | None) -> None:
        """What an audit reads: the batches around the period, and all that may hide another."""
        portfolio_id = stored.opening.manifest.portfolio_id
        self.add_entries(batch.id for batch in stored.batches)
        self.add_contents(home, [batch for batch in stored.batches if batch.manifest.overridden])
        self._portfolios.add(portfolio_id)
        self._named += [stored.before.id] if stored.before else []
        self._named += (leaf.manifest_id for leaf in (*stored.later_leaves(), stored.last_leaf()))
        if sample and entries.listed(self._db, TableVersion, portfolio_id):
            for row in stored.drawn(sample):
                self._add_slices(row.parse()[1])

    def add_newer(self, home: Home, size: int, portfolio_ids: Iterable[str]) -> None:
        """What the entries after the log's first `size` leaves need of the earlier ones."""
        db, state = self._db, leaves.state(self._db)
        newer = dict(leaves.following(db, size))
        logged_until = state.head.block if state.head else 0
        for row in excerpts.manifests_of(db, Extent(), (), state.size):
            if row.block is None or row.block > logged_until:
                newer[row.id] = row.kind
        found = entries.readable(db, (id for id, kind in newer.items() if kind in _LOOKING_BACK))
        audited = [
            entry
            for entry in found.values()
            if not isinstance(entry.manifest, DecisionBatch) or entry.manifest.overridden
        ]
        self.add_contents(home, audited)
        self.add_entries(entry.id for entry in audited if entry.manifest.needs_records)
        for entry in audited:
            if isinstance(entry.manifest, GeneralManifest):
                self._named += entry.manifest.links
        # The first new decision is dated against the last old one.
        self._named += filter(None, (leaves.last_deciding(db, id, size) for id in portfolio_ids))

    def require_readable(self) -> None:
        """Raises IntegrityFailure for an entry that the store lacks or has altered."""
        for id in self._unreadable:
            entries.linked(self._db, Manifest, id)

    def _add_slices(self, sealed: Sealed | None) -> None:
        """The batches of the rows that a decision took, or should have."""
        for seen in sealed.related.tables.values() if sealed and sealed.related else ():
            last = entries.linked(self._db, RowBatch, seen.last_batch_id)
            slices = versions.of_uids(self._db, [seen.uid or ""]).get(seen.uid or "", ())
            numbers = [placed.batch for placed in slices if placed.batch <= last.number]
            self.add_entries(
                [last.id, *(entries.linked(self._db, RowBatch, n).id for n in numbers)]
            )
            # An audit holds the decision's date against the next batch.
            self._named += filter(None, [entries.next_of_parent(self._db, RowBatch, last)])

    def _add_decision(self, row: StoredDecision) -> None:
        """With the one before it, against which its date is checked."""
        self._spans.append((row.portfolio_id, row.number - 1, row.number))


_LOOKING_BACK = {
    *(DecisionBatch.kind, *ERASURE_KINDS),
    *(kind for kind, cls in KINDS.items() if cls.needs_records or issubclass(cls, GeneralManifest)),
}
"""The kinds whose check may need an earlier entry that is not a core entry."""


def _erased_by(home: Home, db: Connection, found: Iterable[Entry[Manifest]]) -> list[str]:
    """Only an erasure's event lists the records or decisions."""
    ids = [entry.id for entry in found if entry.manifest.kind in ERASURE_KINDS]
    if not ids:
        return []
    events = excerpts.history(home, db, Extent(ids), home.chain.head()).events
    return [uid.hex() for id in ids if id in events for uid in events[id].uids]
