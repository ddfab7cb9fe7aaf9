"""Checks a committed snapshot by applying its rule again.

It proves that the snapshot holds exactly the records that its rule selects. The rule cannot be
applied to an erased record, so it takes the snapshot's word on whether it held one. It still checks
that word against the time of the erasure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.legacy.writing import erasure_could_overtake
from scoretrail.ledger.formats.manifests import Batch, SchemaVersion, Snapshot
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.row_batches import RowBatch, TableVersion
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.formats.targets import TableOutcomes
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.records import RecordVerifier, Version
from scoretrail.ledger.verify.remarks import counted
from scoretrail.ledger.verify.selection import ERASED, Selection
from scoretrail.ledger.verify.tables import TableVerifier, VerifiedTable, outcomes_by

_BEFORE_EVERY_BATCH = -1


@dataclass
class _ErasedCounts:
    """The erased records up to the cut-off, by what the snapshot did and by which came first."""

    erased_then_held: int = 0
    erased_then_left_out: int = 0
    held_then_erased: int = 0
    left_out_then_erased: int = 0

    def add(self, *, is_held: bool, was_erased_first: bool) -> None:
        if was_erased_first and is_held:
            self.erased_then_held += 1
        elif was_erased_first:
            self.erased_then_left_out += 1
        elif is_held:
            self.held_then_erased += 1
        else:
            self.left_out_then_erased += 1


class SnapshotCheck:
    """Give it each of the portfolio's batches with `take`, and then call `finish`.

    It works like that so that an audit reads a batch once, however many snapshots hold it.
    """

    def __init__(
        self,
        inspection: Inspection,
        verifier: RecordVerifier,
        snapshot: Entry[Snapshot],
        *,
        tables: Mapping[str, VerifiedTable] | None = None,
        keep_immature: bool = False,
    ) -> None:
        """`tables` are the snapshot's related tables, if they have been read already."""
        self._inspection = inspection
        self._verifier = verifier
        self._id = snapshot.id
        self._manifest = snapshot.manifest
        self._order = inspection.history.events[snapshot.id].order
        self._erased = _ErasedCounts()
        self._batches: list[Batch] = []
        schema = inspection.entry(self._manifest.schema_id, SchemaVersion)
        self.cutoff = self._find_cutoff()
        """The place on the chain of the snapshot's last batch."""
        self.members = Members()
        """The records that the snapshot claims to hold."""
        self._selection: Selection | None = None
        """It is None once another finding has made it impossible to apply the rule."""
        self.outcomes: TableOutcomes | None = None
        listed = inspection.artefact(snapshot, "members")
        if not (schema and listed):
            return
        try:
            self.members = Members.decode(listed)
        except ValueError:
            self._note_mismatch("The snapshot's list of members cannot be read.")
            return
        try:
            self.outcomes = self._outcomes(tables)
        except (IntegrityFailure, Unavailable):
            return  # The table's own check has the finding.
        except (LookupError, ValueError):
            self._note_mismatch("The snapshot's tables do not fit its rule or one another.")
            return
        self._check_one_moment()
        self._selection = Selection(
            verifier,
            schema.manifest.definition,
            self._manifest.rule,
            self.cutoff,
            self.outcomes,
            self.members,
            keep_immature=keep_immature,
        )

    @property
    def immature(self) -> list[Version]:
        """With `keep_immature`, the records that the rule left out as open or too young."""
        return self._selection.immature if self._selection else []

    @property
    def applications(self) -> set[bytes]:
        """The UIDs of the selected records that were never booked."""
        return self._selection.applications if self._selection else set()

    @property
    def erased_since(self) -> int:
        """How many records up to the cut-off were erased after the snapshot was committed."""
        return self._erased.held_then_erased + self._erased.left_out_then_erased

    def take(self, batch: Event, versions: Sequence[Version] | None) -> list[Version]:
        """The records that the rule selects from a batch. `versions` is None if it has failed."""
        selection, inspection = self._selection, self._inspection
        if selection is None or batch.order > self.cutoff:
            return []
        selected = None
        with inspection.within(batch.id), inspection.noting():
            selected = selection.take(batch, versions or ())
        if versions is None or selected is None:
            self._selection = None  # The batch's own finding says what is wrong.
            return []
        if entry := inspection.entry(batch.id, Batch):
            self._batches.append(entry.manifest)
        for position in selection.erased_in(versions):
            erasure = self._verifier.erased[versions[position].uid]
            self._erased.add(
                is_held=self.members.holds(batch.id, position),
                was_erased_first=erasure.order < self._order,
            )
        self._check_members(batch, selection)
        return selected

    def finish(self) -> None:
        selection = self._selection
        if selection and self._check_totals(selection) and self._check_batches(selection):
            self._check_reasons_for_leaving_out(selection)
            self._remark_on_later_erasures()
            self._remark_on_replaced_schema()
            self._remark_on_replaced_tables()

    def _outcomes(self, tables: Mapping[str, VerifiedTable] | None) -> TableOutcomes | None:
        """Raises ValueError unless the snapshot names each table once, by an earlier batch."""
        apart, rule = self._inspection.apart(), self._manifest.rule
        states = {}
        for state in self._manifest.tables:
            version = apart.require(state.version_id, TableVersion).manifest
            last = apart.require(state.last_batch_id, RowBatch).manifest
            is_earlier = apart.history.events[state.last_batch_id].order < self._order
            if last.table_id == (version.table_id or state.version_id) and is_earlier:
                states[version.name] = state
        if len(states) < len(self._manifest.tables) or (rule.observed and rule.maturity):
            raise ValueError("a table is named twice or by another's batch")
        if rule.observed and tables is None:
            name, verifier = (
                rule.observed.target.table,
                TableVerifier(apart, self._manifest.portfolio_id),
            )
            tables = {name: verifier.table_at(states[name])}
        return outcomes_by(rule, tables or {})

    def _check_one_moment(self) -> None:
        """A snapshot may be of a past moment, but of the same one for its loans and every table."""
        history, manifest = self._inspection.history, self._manifest
        if not manifest.tables or self.cutoff == _BEFORE_EVERY_BATCH:
            return
        named = {manifest.last_batch_id, *(state.last_batch_id for state in manifest.tables)}
        moment = max(history.events[id].order for id in named)
        tables = TableVerifier(self._inspection.apart(), manifest.portfolio_id).series.values()
        for batches in (self._verifier.batches, *tables):
            by_then = [batch for batch in batches if batch.order <= moment]
            if by_then and by_then[-1].id not in named:
                message = f"The snapshot leaves out batch {by_then[-1].id}, and takes a later one."
                self._note_mismatch(message)

    def _find_cutoff(self) -> int:
        for batch in self._verifier.batches:
            if batch.id == self._manifest.last_batch_id:
                return batch.order
        self._note_mismatch("The snapshot ends at a batch that this installation did not register.")
        return _BEFORE_EVERY_BATCH

    def _check_members(self, batch: Event, selection: Selection) -> None:
        """The snapshot holds the same records of this batch as the rule selects."""
        for position in self.members.differences(selection.members, batch.id):
            uids = batch.uids
            uid = uids[position].hex() if position < len(uids) else "that does not exist"
            if self.members.holds(batch.id, position):
                message = f"The snapshot holds record {uid}, which its rule does not select."
            else:
                message = f"The snapshot leaves out record {uid}, which its rule selects."
            self._note_mismatch(message)

    def _check_totals(self, selection: Selection) -> bool:
        """Whether the rule gives the snapshot's root, and its numbers of rows held and left out."""
        manifest, seen = self._manifest, len(selection.applications)
        # An erased member may have been a loan or an application, so the snapshot's word holds.
        unknown = self._erased.held_then_erased if manifest.rule.with_applications else 0
        erased = min(max(manifest.applications - seen, 0), unknown)
        claimed = (manifest.root, manifest.held, manifest.rows, sum(manifest.left_out.values()))
        rebuilt = (
            selection.tree.root().hex(),
            selection.tree.size,
            selection.tree.size - seen - erased,
            selection.left_out.total() + erased,
        )
        if claimed != rebuilt:
            message = "The rule gives another root, number of rows or number left out."
            self._note_mismatch(message, claimed, rebuilt)
        return claimed == rebuilt

    def _check_batches(self, selection: Selection) -> bool:
        """Whether the list of members names just the batches from which the rule selected."""
        are_same = self.members.counts().keys() == selection.members.counts().keys()
        if not are_same:
            self._note_mismatch("The snapshot's list of members names other batches than its rule.")
        return are_same

    def _check_reasons_for_leaving_out(self, selection: Selection) -> None:
        """It holds no record that was already erased, and counts no reason too seldom.

        It may count a reason more often than the rule now gives it. A record that was erased
        afterwards had a reason then that can no longer be seen.
        """
        claimed = self._manifest.left_out
        at_least = {**selection.left_out, ERASED: self._erased.erased_then_left_out}
        is_undercounted = any(claimed.get(reason, 0) < count for reason, count in at_least.items())
        has_negative_count = any(count < 0 for count in claimed.values())
        if not (self._erased.erased_then_held or is_undercounted or has_negative_count):
            return
        fault = "holds records that were already erased, or miscounts why it left records out."
        if any(astuple(self._erased)) and erasure_could_overtake(self._batches):
            self._remark(fault)
        else:
            expected = {reason: count for reason, count in at_least.items() if count}
            self._note_mismatch(f"The snapshot {fault}", expected, claimed)

    def _remark_on_later_erasures(self) -> None:
        if self._erased.left_out_then_erased:
            self._remark(
                f"left out {counted(self._erased.left_out_then_erased, 'record')} that the lender "
                "erased afterwards. Nothing now shows that its rule left them out, and not their "
                "outcomes."
            )

    def _remark_on_replaced_schema(self) -> None:
        manifest = self._manifest
        schemas = self._inspection.history.of(
            SchemaVersion.kind, portfolio_id=manifest.portfolio_id
        )
        earlier = [schema.id for schema in schemas if schema.order < self._order]
        if not earlier or earlier[-1] != manifest.schema_id:
            self._remark(
                "was taken under a schema that had already been replaced, so it may use a column "
                "that the portfolio had ruled out."
            )

    def _remark_on_replaced_tables(self) -> None:
        apart, manifest = self._inspection.apart(), self._manifest
        newest = {}
        for event in apart.history.of(TableVersion.kind, portfolio_id=manifest.portfolio_id):
            if event.order < self._order and (version := apart.entry(event.id, TableVersion)):
                newest[version.manifest.name] = event.id
        if any(state.version_id not in newest.values() for state in manifest.tables):
            self._remark(
                "was taken under a version of a table that had already been replaced, so it may "
                "use a column that the table had ruled out."
            )

    def _remark(self, about_snapshot: str) -> None:
        self._inspection.remarks.add(f"Snapshot {self._id[:12]} {about_snapshot}")

    def _note_mismatch(self, message: str, expected: object = None, seen: object = None) -> None:
        self._inspection.note("snapshot-mismatch", self._id, message, expected, seen)
