"""What an audit covers: the ledger, a portfolio, a record, a decision, or a manifest's line.

A subject is looked for on the chain as well as in the store, so that a deleted one is found.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

from scoretrail.ledger.errors import IntegrityFailure, NotFound
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.decisions import StoredDecision
from scoretrail.ledger.formats.encoding import folded
from scoretrail.ledger.formats.manifests import NOTHING, Erasure, Manifest, SchemaVersion, Snapshot
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.approvals import check_approvals, check_keys_and_policies
from scoretrail.ledger.verify.decisions import DecisionVerifier, Rescore
from scoretrail.ledger.verify.inspection import PENDING, Inspection
from scoretrail.ledger.verify.log_check import ALTERED
from scoretrail.ledger.verify.provenance import check_claims
from scoretrail.ledger.verify.records import RecordVerifier, check_record, check_strays
from scoretrail.ledger.verify.snapshot_check import SnapshotCheck

_MISMATCH = "derivation-mismatch"
Entries = dict[str, Entry[Manifest]]
Derive = Callable[[Inspection, Entry[Manifest]], None]
"""Derives an entry again, and notes what differs. It needs models, so it is passed in."""


class AuditScope:
    def __init__(
        self, inspection: Inspection, rescore: Rescore | None, derive: Derive | None, *, deep: bool
    ) -> None:
        """A decision that is the subject is scored again; with `deep`, every decision is."""
        self._inspection, self._evidence = inspection, inspection.evidence
        self._rescore, self._deep = rescore, deep
        self._derive, self._derived = derive, set[str]()
        self._settled: set[str] = set()
        schemas = inspection.history.of(SchemaVersion.kind)
        self._portfolios = dict.fromkeys(event.arguments["portfolio_id"] for event in schemas)

    def check_ledger(self, after: int | None = None) -> None:
        """With `after`, the entries up to that block count as checked."""
        inspection, events = self._inspection, self._inspection.history.events
        if after is not None:
            self._settled = {id for id, event in events.items() if event.anchor.block <= after}
        stored = self._evidence.manifests.values()
        # The store's older rows are not all in the excerpt, and were checked with their entries.
        others = (row.id for row in stored if after is None or not row.block or row.block > after)
        self._check_manifests(
            id for id in dict.fromkeys([*events, *others]) if id not in self._settled
        )
        if after is None:
            check_strays(inspection)
            self._check_decision_numbers(self._portfolios)
            return
        for id in self._portfolios:
            verifier = DecisionVerifier(inspection, id, None)
            old = [each for each in verifier.batches if each.id in self._settled]
            verifier.check_numbers(old[-1].arguments["first"] if old else 1)
            if old and old[-1] is not verifier.batches[-1]:
                verifier.check_last(old[-1])

    def check_subject(self, typed: str) -> tuple[str, str]:
        """Check the portfolio with this name, or whatever has this ID. Returns its kind and ID."""
        inspection, stored = self._inspection, self._evidence.manifests
        events = inspection.history.events
        id = self._portfolio_named(typed) or self._resolve(typed)
        if id is None:
            return "ledger", typed
        if id in events or id in stored:
            ends = inspection.history.of("model", "failure", run_id=id)
            self._check_manifests([id, *(end.id for end in ends)])
            if inspection.checked["snapshot"] and self._evidence.leaves is None:
                check_strays(inspection)
            return (events.get(id) or stored[id]).kind, id
        own = [row.id for row in stored.values() if row.portfolio_id == id]
        if own or id in self._portfolios:
            self._require_whole_chain()
            # Without every schema, another portfolio of the same name could be hidden.
            for event in inspection.history.of(SchemaVersion.kind):
                if event.id not in self._schemas:
                    inspection.entry(event.id, SchemaVersion)
            self._check_manifests(self._chain_family(id) + own)
            check_strays(inspection)
            self._check_decision_numbers([id])
            return "portfolio", id
        if row := self._evidence.source.matches(id).decision(id):
            self._check_decision(row)
            return "decision", id
        check_record(inspection, id)
        return "record", id

    def _resolve(self, typed: str) -> str | None:
        evidence, digits = self._evidence, ids.prefix(typed)
        start = bytes.fromhex(digits[: len(digits) // 2 * 2])
        batches = [batch for batch in evidence.history.of("batch") if start in batch.packed_uids]
        known = {
            *(*self._portfolios, *evidence.history.events, *evidence.manifests),
            *(id for found in evidence.source.matches(digits)[:2] for id in found),
            *(uid.hex() for batch in batches for uid in batch.uids if uid.startswith(start)),
        }
        try:
            matches = {id for id in known if str(id).startswith(digits)}
            return ids.only(matches, typed, "record, decision or entry")
        except NotFound:
            self._require_whole_chain()
            # The chain holds only the roots over decisions, so a deleted one shows as a hole.
            self._check_manifests(event.id for event in evidence.history.of("decision-batch"))
            self._check_decision_numbers(self._portfolios)
            if self._inspection.failed:
                return None
            raise

    def _require_whole_chain(self) -> None:
        if self._evidence.leaves is not None:
            raise IntegrityFailure.of(ALTERED, "log", "An excerpt cannot settle this subject.")

    def _require_earlier_batches(self, snapshot_id: str, verifier: RecordVerifier) -> None:
        """An excerpt could leave out the very batch that a snapshot did."""
        if (leaves := self._evidence.leaves) is not None:
            order = self._inspection.history.events[snapshot_id].order
            shown = sum(event.order < order for event in (*verifier.batches, *verifier.erasures))
            if shown != (due := leaves[snapshot_id].records):
                message = "A batch or an erasure from before the snapshot is withheld."
                self._inspection.note(ALTERED, snapshot_id, message, due, shown)

    @cached_property
    def _schemas(self) -> dict[str, SchemaVersion]:
        """Those that can be read. The others have their findings where they are checked."""
        schemas = {}
        for row in self._evidence.manifests.values():
            with suppress(IntegrityFailure):
                schema = row.parse().manifest if row.kind == SchemaVersion.kind else None
                if isinstance(schema, SchemaVersion):
                    schemas[row.id] = schema
        return schemas

    @cached_property
    def _names(self) -> set[tuple[str, str]]:
        """Each portfolio's ID, with every name that one of its schemas gives it."""
        return {(schema.portfolio_id, folded(schema.name)) for schema in self._schemas.values()}

    def _portfolio_named(self, name: str) -> str | None:
        return min((id for id, own in self._names if own == folded(name)), default=None)

    def _check_portfolio(self, portfolio_id: str, found: Entries) -> None:
        own = {name for id, name in self._names if id == portfolio_id}
        if sum(name in own for _, name in self._names) > 1:
            message = "The portfolio has several names, or shares its name with another."
            self._inspection.note("link-broken", portfolio_id, message)
        if portfolio_id not in (NOTHING, *self._portfolios) and not self._inspection.failed:
            for id in found:
                self._inspection.note(
                    "link-broken", id, "It names a portfolio that was never opened."
                )

    def _chain_family(self, portfolio_id: str) -> list[str]:
        """The events that name a portfolio, or an earlier event that does."""
        family = {portfolio_id: None}
        for id, event in self._inspection.history.events.items():
            if any(value in family for value in event.arguments.values()):
                family[id] = None
        return list(family)[1:]

    def _check_manifests(self, wanted: Iterable[str]) -> None:
        """Check manifests, all that they follow from, and the rows under any of them."""
        by_portfolio: dict[str, Entries] = defaultdict(dict)
        for id in wanted:
            if entry := self._inspection.entry(id, Manifest):
                self._climb(entry, by_portfolio)
        for portfolio_id, found in by_portfolio.items():
            self._inspection.covered.update(found)
            self._check_portfolio(portfolio_id, found)
            self._check_records(portfolio_id, found)
            if any(entry.manifest.contract == "DecisionRegistry" for entry in found.values()):
                changes = check_approvals(self._inspection, portfolio_id)
                check_keys_and_policies(self._inspection, changes, found)
                verifier = DecisionVerifier(
                    self._inspection, portfolio_id, self._rescore if self._deep else None
                )
                for batch in verifier.batches:
                    if batch.id in found:
                        verifier.verify(batch)
                verifier.check_originals()
                verifier.check_erasures(found)
            self._derive_again(found)

    def _derive_again(self, found: Entries) -> None:
        """Nothing that failed its check is opened."""
        inspection = self._inspection
        if self._derive is None or inspection.failures > inspection.codes[_MISMATCH]:
            return
        for entry in sorted(found.values(), key=lambda entry: entry.number):
            if entry.id not in self._derived:
                self._derived.add(entry.id)
                self._derive(inspection, entry)

    def _climb(self, entry: Entry[Manifest], by_portfolio: dict[str, Entries]) -> None:
        portfolio_id = entry.manifest.portfolio_id
        if by_portfolio[portfolio_id].setdefault(entry.id, entry) is not entry:
            return
        for id in entry.manifest.links:
            if (parent := self._inspection.entry(id, Manifest)) is None:
                continue
            if parent.manifest.portfolio_id not in (portfolio_id, NOTHING):
                message = f"This {entry.manifest.kind} follows from another portfolio's {id}."
                self._inspection.note("link-broken", entry.id, message)
            if id not in by_portfolio[parent.manifest.portfolio_id] and id not in self._settled:
                self._climb(parent, by_portfolio)

    def _check_records(self, portfolio_id: str, found: Entries) -> None:
        inspection, verifier = self._inspection, RecordVerifier(self._inspection, portfolio_id)
        replays, cutoff, erased = [], -1, set[bytes]()
        for entry in found.values():
            if isinstance(entry.manifest, Snapshot):
                self._require_earlier_batches(entry.id, verifier)
                replays.append(SnapshotCheck(inspection, verifier, entry.of(entry.manifest)))
                cutoff = max(cutoff, replays[-1].cutoff)
            elif isinstance(entry.manifest, Erasure):
                erased.update(inspection.history.events[entry.id].uids)
            else:
                inspection.check_artefacts(entry)
                check_claims(inspection, entry)
            if entry.manifest.audit_limit:
                inspection.remarks.add(entry.manifest.audit_limit)
        for batch in verifier.batches:
            covered = batch.id in found or batch.order <= cutoff
            if covered or (erased and not erased.isdisjoint(batch.uids)):
                versions = verifier.verify(batch)
                for replay in replays:
                    replay.take(batch, versions)
        for replay in replays:
            replay.finish()
        if erased and self._evidence.leaves is not None:
            for uid in sorted(erased.difference(*(batch.uids for batch in verifier.batches))):
                message = "The batch that holds this erased record is withheld."
                inspection.note(ALTERED, uid.hex(), message)

    def _check_decision_numbers(self, portfolios: Iterable[str]) -> None:
        for id in portfolios:
            DecisionVerifier(self._inspection, id, None).check_numbers()
        for id in self._evidence.source.strays().decisions:
            self._note_unregistered(id)

    def _check_decision(self, row: StoredDecision) -> None:
        """A decision stands with its overrides, and an override with its original."""
        inspection, id = self._inspection, row.overrides or row.id
        matches = self._evidence.source.matches(id)
        verifier = DecisionVerifier(inspection, row.portfolio_id, self._rescore)
        family = {each.id: each for each in (*matches.decisions.values(), *matches.overrides, row)}
        for each in family.values():
            with inspection.noting():
                decision, _ = each.parse()
                if not decision.overrides:
                    self._check_manifests([decision.review_id])
                issued = self._evidence.issued.get(row.portfolio_id, 0)
                if batch := verifier.batch_of(decision.number):
                    verifier.verify(batch, only=each.id)
                elif 0 < decision.number <= issued:
                    inspection.note(
                        PENDING, each.id, "The decision is stored but not yet on chain."
                    )
                else:
                    self._note_unregistered(each.id)
        if id not in family and not inspection.failed:
            message = "The decision that it overrides is withheld."
            inspection.note("decision-unapproved", row.id, message)
        numbers = [each.number for each in family.values() if each.overrides]
        if id in family and (first := verifier.batch_of(family[id].number)):
            for later in verifier.batches_overriding(id, first):
                if later not in map(verifier.batch_of, numbers):  # Its override is hidden.
                    DecisionVerifier(inspection, row.portfolio_id, None).verify(later)

    def _note_unregistered(self, id: str) -> None:
        message = "The database holds this decision under a number that was never given out."
        self._inspection.note("decision-unregistered", id, message)
