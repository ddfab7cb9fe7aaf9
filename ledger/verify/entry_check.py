"""Checks entries, with all that they follow from and the rows that any of those hold.

What is particular to one kind of entry is in its class in `formats`. Only records, related
tables, approvals and decisions have checks of their own, which are started here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from contextlib import suppress

from scoretrail.ledger.errors import IntegrityFailure, NotFound, Unavailable
from scoretrail.ledger.formats import artefacts
from scoretrail.ledger.formats.encoding import folded
from scoretrail.ledger.formats.manifests import (
    NOTHING,
    Erasure,
    Manifest,
    Model,
    SchemaVersion,
    Snapshot,
)
from scoretrail.ledger.formats.row_batches import (
    RowBatch,
    RowErasure,
    TableVersion,
)
from scoretrail.ledger.formats.stored import Entry, M
from scoretrail.ledger.verify.approvals import check_approvals, check_keys_and_policies
from scoretrail.ledger.verify.decisions import DecisionVerifier, Rescore, Watch
from scoretrail.ledger.verify.inspection import Inspection, fault_in_link
from scoretrail.ledger.verify.provenance import declared_model, held_by, sound_provenance
from scoretrail.ledger.verify.records import RecordVerifier
from scoretrail.ledger.verify.snapshot_check import SnapshotCheck
from scoretrail.ledger.verify.tables import TableVerifier

Entries = dict[str, Entry[Manifest]]
Derive = Callable[[Inspection, Entry[Manifest]], None]
"""Derives an entry again, and notes what differs. It needs models, so it is passed in."""
_KEYS_UNCHECKED = (
    "The rows of related tables were not compared with one another, so one could be registered "
    "twice, or with another link's. A whole audit of the portfolio compares them."
)


class Portfolios:
    """The portfolios that the chain has opened, and the names that the stored schemas give them."""

    def __init__(self, inspection: Inspection) -> None:
        self._inspection = inspection
        self._events = inspection.history.of(SchemaVersion.kind)
        self.ids = list(dict.fromkeys(event.arguments["portfolio_id"] for event in self._events))
        self._schemas: dict[str, SchemaVersion] = {}
        for row in inspection.evidence.manifests.values():
            if row.kind == SchemaVersion.kind:
                with suppress(IntegrityFailure):  # It has its finding where it is checked.
                    if isinstance(schema := row.parse().manifest, SchemaVersion):
                        self._schemas[row.id] = schema
        self._names = {(each.portfolio_id, folded(each.name)) for each in self._schemas.values()}

    def named(self, name: str) -> str | None:
        return min((id for id, own in self._names if own == folded(name)), default=None)

    def get(self, typed: str) -> str:
        """The ID of the portfolio that has this name or this whole ID."""
        self.note_unreadable_schemas()
        self._inspection.require_sound()
        if (id := self.named(typed) or typed) not in self.ids:
            raise NotFound(f"There is no portfolio {typed[:200]!r}. Only a portfolio has periods.")
        return id

    def note_unreadable_schemas(self) -> None:
        """Any of them could hide another portfolio of the same name."""
        for event in self._events:
            if event.id not in self._schemas:
                self._inspection.entry(event.id, SchemaVersion)

    def check(self, portfolio_id: str, entry_ids: Iterable[str]) -> None:
        """The portfolio of these entries must have been opened, and have one name of its own."""
        own = {name for id, name in self._names if id == portfolio_id}
        if len([name for _, name in self._names if name in own]) > 1:
            message = "The portfolio has several names, or shares its name with another."
            self._inspection.note("link-broken", portfolio_id, message)
        if portfolio_id not in (NOTHING, *self.ids) and not self._inspection.failed:
            message = "It names a portfolio that was never opened."
            for id in entry_ids:
                self._inspection.note("link-broken", id, message)


class EntryCheck:
    def __init__(
        self,
        inspection: Inspection,
        rescore: Rescore | None,
        derive: Derive | None,
        watch: Watch | None = None,
    ) -> None:
        self._watch = watch
        self._inspection, self._rescore, self._derive = inspection, rescore, derive
        self._derived: set[str] = set()
        self.portfolios = Portfolios(inspection)
        self.settled: Set[str] = set()
        """The entries that an earlier audit has checked. Links are not followed past them."""

    def check(self, ids: Iterable[str]) -> None:
        by_portfolio: dict[str, Entries] = defaultdict(dict)
        for id in ids:
            if entry := self._inspection.entry(id, Manifest):
                self._gather(entry, by_portfolio)
        for portfolio_id, found in by_portfolio.items():
            self._inspection.covered.update(found)
            self.portfolios.check(portfolio_id, found)
            for entry in found.values():
                self._check_claims(entry)
            self._check_tables(portfolio_id, found)
            self._check_records(portfolio_id, found)
            if any(entry.manifest.contract == "DecisionRegistry" for entry in found.values()):
                self._check_decisions(portfolio_id, found)
            self._derive_again(found)

    def _gather(self, entry: Entry[Manifest], by_portfolio: dict[str, Entries]) -> None:
        """Add an entry, and all that it follows from."""
        portfolio_id = entry.manifest.portfolio_id
        if entry.id in by_portfolio[portfolio_id]:
            return
        by_portfolio[portfolio_id][entry.id] = entry
        for id in entry.manifest.links:
            if linked := self._inspection.entry(id, Manifest):
                if fault := fault_in_link(entry, linked):
                    self._inspection.note("link-broken", entry.id, fault)
                if id not in self.settled:
                    self._gather(linked, by_portfolio)

    def _check_claims(self, entry: Entry[Manifest]) -> None:
        """What an entry says of its artefacts and of its links, which no contract can check."""
        inspection, manifest = self._inspection, entry.manifest
        if not isinstance(manifest, Snapshot):  # Its artefact is checked with its records.
            inspection.check_artefacts(entry)
        with suppress(_UnsoundLink):
            if fault := manifest.fault(self._linked):
                inspection.note("link-broken", entry.id, fault)
            if artefacts.withdrawn(manifest, inspection.evidence.source.artefact):
                self._check_withdrawal(entry, manifest.figures_snapshot(self._linked) or "")
        if isinstance(manifest, Model) and (provenance := sound_provenance(inspection, entry.id)):
            file = inspection.apart().artefact(entry, "file")
            if file is not None:
                with inspection.noting():
                    declared_model(provenance, file)
        if manifest.audit_limit:
            inspection.remarks.add(manifest.audit_limit)

    def _check_withdrawal(self, entry: Entry[Manifest], snapshot_id: str) -> None:
        """Only the erasure of a record that they count excuses the loss of figures by group."""
        inspection, evidence = self._inspection, self._inspection.evidence
        erased = RecordVerifier(inspection, entry.manifest.portfolio_id).erased
        try:
            is_due = bool(held_by(inspection.apart(), snapshot_id, erased.keys()))
        except (IntegrityFailure, Unavailable, ValueError):
            return  # The snapshot's own check has the finding.
        waiting = (evidence.manifests.get(id) for id in evidence.pending)
        if is_due:
            inspection.remarks.add(
                f"{entry.manifest.label.capitalize()} {entry.id[:12]} has lost its figures by "
                "protected group, since a record that they counted was erased."
            )
        elif any(row and row.kind == Erasure.kind for row in waiting):
            inspection.note("pending", entry.id, "An erasure is not yet on chain.")
        else:
            message = "Its figures by protected group are gone, but none of its records is erased."
            inspection.note("artefact-altered", entry.id, message)

    def _linked(self, id: str, cls: type[M]) -> M:
        if entry := self._inspection.entry(id, cls):
            return entry.manifest
        raise _UnsoundLink

    def _check_tables(self, portfolio_id: str, found: Entries) -> None:
        """Read each batch of rows once: if it is among the entries, or a snapshot saw it."""
        inspection, manifests = self._inspection, [entry.manifest for entry in found.values()]
        if not any(isinstance(each, TableVersion | RowBatch | RowErasure) for each in manifests):
            return
        verifier, events = TableVerifier(inspection, portfolio_id), inspection.history.events
        verifier.check_versions()
        ids = {id for id, entry in found.items() if isinstance(entry.manifest, RowBatch)}
        for state in (s for each in manifests if isinstance(each, Snapshot) for s in each.tables):
            ids.update(batch.id for batch in verifier.until(state.last_batch_id))
        for table_id in {each.table_id for each in manifests if isinstance(each, RowErasure)}:
            ids.update(event.id for event in verifier.series.get(table_id, ()))
        by_table = defaultdict(list)
        for id in sorted(ids & events.keys(), key=lambda id: events[id].order):
            if batch := inspection.entry(id, RowBatch):
                by_table[batch.manifest.table_id].append(batch)
        for batches in by_table.values():
            # Comparing every key takes as long as all the rest, so only a wide audit does.
            is_wide = not inspection.evidence.is_excerpt and all(b.id in found for b in batches)
            verifier.check_batches(batches, with_keys=is_wide)
            if not is_wide:
                inspection.remarks.add(_KEYS_UNCHECKED)

    def _check_records(self, portfolio_id: str, found: Entries) -> None:
        """Read each batch once: if it is among the entries, before a snapshot, or erased from."""
        inspection, verifier = self._inspection, RecordVerifier(self._inspection, portfolio_id)
        snapshots, erased = [], set[bytes]()
        for entry in found.values():
            if isinstance(entry.manifest, Snapshot):
                self._require_earlier_batches(entry.id, verifier)
                snapshots.append(SnapshotCheck(inspection, verifier, entry.of(entry.manifest)))
            elif isinstance(entry.manifest, Erasure):
                erased.update(inspection.history.events[entry.id].uids)
        cutoff = max((snapshot.cutoff for snapshot in snapshots), default=-1)
        for batch in verifier.batches:
            is_covered = batch.id in found or batch.order <= cutoff
            if is_covered or (erased and not erased.isdisjoint(batch.uids)):
                versions = verifier.verify(batch)
                for snapshot in snapshots:
                    snapshot.take(batch, versions)
        for snapshot in snapshots:
            snapshot.finish()
        if erased and inspection.evidence.is_excerpt:
            for uid in sorted(erased.difference(*(batch.uids for batch in verifier.batches))):
                message = "The batch that holds this erased record is withheld."
                inspection.note("log-altered", uid.hex(), message)

    def _require_earlier_batches(self, snapshot_id: str, verifier: RecordVerifier) -> None:
        """An excerpt could leave out the very batch that a snapshot did. Its leaf counts them."""
        leaves = self._inspection.evidence.leaves
        if leaves is None:
            return
        order = self._inspection.history.events[snapshot_id].order
        shown = [event for event in (*verifier.batches, *verifier.erasures) if event.order < order]
        if len(shown) != (due := leaves[snapshot_id].records):
            message = "A batch or an erasure from before the snapshot is withheld."
            self._inspection.note("log-altered", snapshot_id, message, due, len(shown))

    def _check_decisions(self, portfolio_id: str, found: Entries) -> None:
        changes = check_approvals(self._inspection, portfolio_id)
        check_keys_and_policies(self._inspection, changes, found)
        verifier = DecisionVerifier(self._inspection, portfolio_id, self._rescore, self._watch)
        for batch in verifier.batches:
            if batch.id in found:
                verifier.verify(batch)
        verifier.check_originals()
        verifier.check_erasures(found)

    def _derive_again(self, found: Entries) -> None:
        """Deriving opens models and records, so it stops once any other check has failed."""
        inspection = self._inspection
        if self._derive is None or inspection.failures > inspection.codes["derivation-mismatch"]:
            return
        for entry in sorted(found.values(), key=lambda entry: entry.number):
            if entry.id not in self._derived:
                self._derived.add(entry.id)
                self._derive(inspection, entry)


class _UnsoundLink(Exception):
    """A linked manifest cannot be used. The inspection already has the finding that says why."""
