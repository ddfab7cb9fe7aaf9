"""Finds what an audit is about, and starts the checks that this subject needs.

The subject is the ledger, a portfolio, an entry, a decision or a record. It is looked for on the
chain as well as in the store, so that one which was deleted from the store is still found.
"""

from collections.abc import Iterable

from scoretrail.ledger.errors import IntegrityFailure, NotFound
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.decisions import DecisionBatch, StoredDecision
from scoretrail.ledger.formats.manifests import Batch, Failure, Model
from scoretrail.ledger.verify.decision_batches import DecisionBatches
from scoretrail.ledger.verify.decisions import DecisionVerifier, Rescore
from scoretrail.ledger.verify.entry_check import Derive, EntryCheck
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.records import check_record, check_strays


class AuditScope:
    def __init__(
        self, inspection: Inspection, rescore: Rescore | None, derive: Derive | None, *, deep: bool
    ) -> None:
        """A decision that is the subject is scored again. With `deep`, every decision is."""
        self._inspection, self._evidence = inspection, inspection.evidence
        self._rescore = rescore
        self._entries = EntryCheck(inspection, rescore if deep else None, derive)
        self._portfolios = self._entries.portfolios

    def check_ledger(self, after: int | None = None) -> None:
        """With `after`, an earlier audit has checked the entries up to that block."""
        if after is not None:
            self._check_newer(after)
            return
        self._entries.check([*self._inspection.history.events, *self._evidence.manifests])
        check_strays(self._inspection)
        self._check_decision_numbers(self._portfolios.ids)

    def check_subject(self, typed: str) -> tuple[str, str]:
        """Check the portfolio with this name, or whatever has this ID. Returns its kind and ID."""
        id = self._portfolios.named(typed) or self._resolve(typed)
        if id is None:
            return "ledger", typed
        stored = self._evidence.manifests
        if entry := self._inspection.history.events.get(id) or stored.get(id):
            self._check_entry(id)
            return entry.kind, id
        if id in self._portfolios.ids or any(row.portfolio_id == id for row in stored.values()):
            self._check_portfolio(id)
            return "portfolio", id
        if row := self._evidence.source.matches(id).decision(id):
            self._check_decision(row)
            return "decision", id
        check_record(self._inspection, id)
        return "record", id

    def _resolve(self, typed: str) -> str | None:
        """The whole ID that starts as typed. None if there is none, and the ledger has failed."""
        history, digits = self._inspection.history, ids.prefix(typed)
        matches = self._evidence.source.matches(digits)
        known = {*self._portfolios.ids, *history.events, *self._evidence.manifests}
        known.update(matches.records, matches.decisions)
        whole_bytes = bytes.fromhex(digits[: len(digits) // 2 * 2])
        for batch in history.of(Batch.kind):
            if whole_bytes in batch.packed_uids:
                known.update(uid.hex() for uid in batch.uids if uid.startswith(whole_bytes))
        try:
            starting = {id for id in known if str(id).startswith(digits)}
            return ids.only(starting, typed, "record, decision or entry")
        except NotFound:
            # It may be a deleted decision. The chain holds only the roots over decisions, so all
            # batches have to be checked for a hole.
            self._require_whole_chain()
            self._entries.check(event.id for event in history.of(DecisionBatch.kind))
            self._check_decision_numbers(self._portfolios.ids)
            if self._inspection.failed:
                return None
            raise

    def _require_whole_chain(self) -> None:
        if self._evidence.is_excerpt:
            raise IntegrityFailure.of(
                "log-altered", "log", "An excerpt cannot settle this subject."
            )

    def _check_newer(self, block: int) -> None:
        events, rows = self._inspection.history.events, self._evidence.manifests.values()
        settled = {id for id, event in events.items() if event.anchor.block <= block}
        self._entries.settled = settled
        stored = [row.id for row in rows if not row.block or row.block > block]
        self._entries.check(id for id in (*events, *stored) if id not in settled)
        for portfolio_id in self._portfolios.ids:
            verifier = DecisionBatches(self._inspection, portfolio_id)
            old = [batch for batch in verifier.batches if batch.id in settled]
            verifier.check_numbers(old[-1].arguments["first"] if old else 1)
            if old and len(old) < len(verifier.batches):
                verifier.check_last(old[-1])  # The first new decision is dated against it.

    def _check_entry(self, id: str) -> None:
        """A run is checked with its end."""
        inspection = self._inspection
        ends = inspection.history.of(Model.kind, Failure.kind, run_id=id)
        self._entries.check([id, *(end.id for end in ends)])
        if inspection.checked["snapshot"] and not self._evidence.is_excerpt:
            check_strays(inspection)

    def _check_portfolio(self, id: str) -> None:
        """All that the chain or the store has for it."""
        self._require_whole_chain()
        self._portfolios.note_unreadable_schemas()
        # Some events do not name their portfolio, but only an earlier event that does.
        on_chain: dict[str, None] = {}
        for event in self._inspection.history.events.values():
            if any(value == id or value in on_chain for value in event.arguments.values()):
                on_chain[event.id] = None
        stored = [row.id for row in self._evidence.manifests.values() if row.portfolio_id == id]
        self._entries.check([*on_chain, *stored])
        check_strays(self._inspection)
        self._check_decision_numbers([id])

    def _check_decision_numbers(self, portfolio_ids: Iterable[str]) -> None:
        for id in portfolio_ids:
            DecisionBatches(self._inspection, id).check_numbers()
        for id in self._evidence.source.strays().decisions:
            self._note_unregistered(id)

    def _check_decision(self, row: StoredDecision) -> None:
        """A decision is checked with its overrides, and an override with its original."""
        inspection, original_id = self._inspection, row.overrides or row.id
        matches = self._evidence.source.matches(original_id)
        family = {each.id: each for each in (*matches.decisions.values(), *matches.overrides, row)}
        verifier = DecisionVerifier(inspection, row.portfolio_id, self._rescore)
        for each in family.values():
            with inspection.noting():
                self._check_in_batch(verifier, each, row.portfolio_id)
        if original_id not in family:
            if not inspection.failed:
                message = "The decision that it overrides is withheld."
                inspection.note("decision-unapproved", row.id, message)
        elif first := verifier.batch_of(family[original_id].number):
            # A batch lists the decisions that it overrides. If the store shows no such override,
            # checking the whole batch finds the one that is missing.
            shown = [verifier.batch_of(each.number) for each in family.values() if each.overrides]
            for batch in verifier.batches_overriding(original_id, first):
                if batch not in shown:
                    DecisionVerifier(inspection, row.portfolio_id, None).verify(batch)

    def _check_in_batch(
        self, verifier: DecisionVerifier, row: StoredDecision, portfolio_id: str
    ) -> None:
        decision, _ = row.parse()
        if not decision.overrides:
            self._entries.check([decision.review_id])
        if batch := verifier.batch_of(decision.number):
            verifier.verify(batch, only=row.id)
        elif 0 < decision.number <= self._evidence.issued.get(portfolio_id, 0):
            self._inspection.note("pending", row.id, "The decision is stored but not yet on chain.")
        else:
            self._note_unregistered(row.id)

    def _note_unregistered(self, id: str) -> None:
        message = "The database holds this decision under a number that was never given out."
        self._inspection.note("decision-unregistered", id, message)
