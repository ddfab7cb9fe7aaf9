"""Snapshots: taking one from verified records, and replaying a committed one's rule."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import InitVar, dataclass
from hashlib import sha256
from typing import NamedTuple

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.exact_json import values_in
from scoretrail.ledger.formats.manifests import Batch, Rule, SchemaVersion, Snapshot
from scoretrail.ledger.formats.maturity import Maturity
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.records import RecordVerifier, Version, check_strays
from scoretrail.ledger.verify.remarks import counted
from scoretrail.ledger.verify.selection import ERASED, Selection

_VERIFIER = object()


_AMENDED_SAMPLE = 5000
"""The most amended records whose versions are kept for the leak screen."""
Walked = Sequence[tuple[Event, Sequence[Version] | None]]


class AmendedValues(NamedTuple):
    """One amendment of one record."""

    import_number: int
    before: bytes
    after: bytes


class Context(NamedTuple):
    """What was verified beside a snapshot's records. Screens read it, and no learner does."""

    immature: Sequence[Version] = ()
    """The records in its date range that are open or too young."""
    amendments: Sequence[AmendedValues] = ()
    """Of a sample of the records that were amended."""
    erasures: frozenset[str] = frozenset()
    """The IDs of the portfolio's erasures that were on chain by then."""
    erased_since: int = 0
    """Of the records up to its cut-off, those that were erased after it was committed."""
    named: Mapping[tuple[str, str], int] = {}
    """When it is taken: how many of the portfolio's records have each value of its conditions."""
    undone: int = 0
    """When it is taken: the loans that were bad in an earlier version, and are not now."""


@dataclass(frozen=True, eq=False)
class VerifiedSnapshot:
    """Records that hashed up to the chain's head. Only this module can build one."""

    manifest: Snapshot
    members: Members
    schema: Schema
    records: Sequence[Version]
    """Without those that were erased after the snapshot was committed."""
    context: Context
    builder: InitVar[object]

    def __post_init__(self, builder: object) -> None:
        if builder is not _VERIFIER:
            raise TypeError("Only the verifier builds a VerifiedSnapshot.")

    @property
    def id(self) -> str:
        return manifest_id(self.manifest.kind, self.manifest.body())


class Replay:
    """Applies a committed snapshot's rule again, and compares."""

    def __init__(
        self, inspection: Inspection, verifier: RecordVerifier, snapshot: Entry[Snapshot]
    ) -> None:
        self._inspection, self._snapshot, self._verifier = inspection, snapshot, verifier
        self._order = inspection.history.events[snapshot.id].order
        self._erased: Counter[tuple[bool, bool]] = Counter()
        """Erased records, by whether the snapshot holds them and whether it came after that."""
        self._is_format_1 = True
        manifest = snapshot.manifest
        schema = inspection.entry(manifest.schema_id, SchemaVersion)
        self.members = Members()
        self._selection = None
        last = (batch.order for batch in verifier.batches if batch.id == manifest.last_batch_id)
        self.cutoff = next(last, -1)
        """The last batch's place among the events."""
        if self.cutoff < 0:
            self._mismatch("The snapshot ends at a batch that this installation did not register.")
        listed = inspection.artefact(snapshot, "members")
        if schema and listed:
            try:
                self.members = Members.decode(listed)
            except ValueError:
                self._mismatch("The snapshot's list of members cannot be read.")
                return
            definition = schema.manifest.definition
            self._selection = Selection(
                verifier, definition, manifest.rule, self.cutoff, self.members
            )

    def keep_unready(self) -> list[Version]:
        """A list that fills as the batches are taken."""
        kept: list[Version] = []
        if self._selection:
            self._selection.immature = kept
        return kept

    @property
    def erased_since(self) -> int:
        return self._erased[True, False] + self._erased[False, False]

    def take(self, batch: Event, versions: Sequence[Version] | None) -> list[Version]:
        if self._selection is None or batch.order > self.cutoff:
            return []
        chosen = None
        with self._inspection.within(batch.id), self._inspection.noting():
            chosen = self._selection.take(batch, versions or ())
        if versions is None or chosen is None:
            self._selection = None  # The batch's own finding says why this cannot be rebuilt.
            return []
        entry = self._inspection.entry(batch.id, Batch)
        self._is_format_1 &= entry is not None and entry.manifest.part is None
        for position in self._selection.erased_in(versions):
            erasure = self._verifier.erased[versions[position].uid]
            self._erased[self.members.holds(batch.id, position), erasure.order < self._order] += 1
        for position in self.members.differences(self._selection.members, batch.id):
            uid = batch.uids[position].hex() if position < len(versions) else "that does not exist"
            if self.members.holds(batch.id, position):
                self._mismatch(f"The snapshot holds record {uid}, which its rule does not select.")
            else:
                self._mismatch(f"The snapshot leaves out record {uid}, which its rule selects.")
        return chosen

    def finish(self) -> None:
        if self._selection is None:
            return
        manifest, tree = self._snapshot.manifest, self._selection.tree
        claimed = manifest.root, manifest.rows, sum(manifest.left_out.values())
        rebuilt = tree.root().hex(), tree.size, self._selection.left_out.total()
        if claimed != rebuilt:
            message = "The rule gives another root, number of rows or number left out."
            self._mismatch(message, claimed, rebuilt)
        elif self.members.counts().keys() != self._selection.members.counts().keys():
            self._mismatch("The snapshot's list of members names other batches than its rule.")
        else:
            self._check_erased(self._selection.left_out)
            self._remark_on_schema()

    def _check_erased(self, rebuilt: Counter[str]) -> None:
        """The rule cannot be applied to an erased record, but the chain shows when it went."""
        name, claimed = f"Snapshot {self._snapshot.id[:12]}", self._snapshot.manifest.left_out
        due = Counter({**rebuilt, ERASED: self._erased[False, True]})
        if self._erased[True, True] or due - Counter(claimed):
            fault = "holds records that were already erased, or miscounts why it left records out."
            if self._is_format_1 and self._erased:  # There, an erasure could overtake a snapshot.
                self._inspection.remarks.add(f"{name} {fault}")
            else:
                self._mismatch(f"The snapshot {fault}", dict(+due), claimed)
        if later := self._erased[False, False]:
            self._inspection.remarks.add(
                f"{name} left out {counted(later, 'record')} that the lender erased afterwards. "
                "Nothing now shows that its rule left them out, and not their outcomes."
            )

    def _remark_on_schema(self) -> None:
        manifest = self._snapshot.manifest
        schemas = self._inspection.history.of("schema", portfolio_id=manifest.portfolio_id)
        if [each.id for each in schemas if each.order < self._order][-1:] != [manifest.schema_id]:
            self._inspection.remarks.add(
                f"Snapshot {self._snapshot.id[:12]} was taken under a schema that had already been "
                "replaced, so it may use a column that the portfolio had ruled out."
            )

    def _mismatch(self, message: str, expected: object = None, seen: object = None) -> None:
        self._inspection.note("snapshot-mismatch", self._snapshot.id, message, expected, seen)


def select(
    inspection: Inspection,
    schema_id: str,
    rule: Rule,
    as_of: datetime.datetime | int | None,
    mature: Callable[[Schema, Iterator[dict[str, str]]], Maturity | None] | None = None,
) -> VerifiedSnapshot:
    """The records that `rule` selects now, or did at a past moment or block.

    `mature` completes the rule, from all the records in its date range.
    """
    schema = inspection.require(schema_id, SchemaVersion)
    portfolio_id, definition = schema.manifest.portfolio_id, schema.manifest.definition
    verifier = RecordVerifier(inspection, portfolio_id)
    end = inspection.history.head if as_of is None else inspection.history.block_at(as_of)
    batches = [batch for batch in verifier.batches if batch.anchor.block <= end]
    _check_whole(inspection, portfolio_id)
    if not batches:
        when = "has no records" if as_of is None else "had no records at that time"
        raise BadInput(f"The portfolio {schema.manifest.name!r} {when}.")
    last = batches[-1]
    walked = list(verifier.walk(last.order))
    inspection.require_sound()
    if mature:
        wider = Selection(
            verifier, definition, rule.model_copy(update={"needs_outcome": False}), last.order
        )
        loans = (loan for batch, versions in walked for loan in wider.values_of(versions or ()))
        rule = rule.model_copy(update={"maturity": mature(definition, loans)})
    selection = Selection(verifier, definition, rule, last.order)
    selection.immature = []
    records = _collect(inspection, walked, lambda b, v: selection.take(b, v or ()))
    manifest = Snapshot(
        portfolio_id=portfolio_id,
        schema_id=schema_id,
        rule=rule,
        last_batch_id=last.id,
        root=selection.tree.root().hex(),
        rows=len(records),
        members=sha256(selection.members.encode()).hexdigest(),
        left_out=selection.left_out,
    )
    erasures = frozenset(event.id for event in verifier.erasures)
    context = Context(
        selection.immature,
        _revisions(inspection, walked),
        erasures,
        named=selection.named,
        undone=_undone(definition, walked, [*records, *selection.immature]),
    )
    return VerifiedSnapshot(manifest, selection.members, definition, records, context, _VERIFIER)


def rebuild(inspection: Inspection, snapshot_id: str) -> VerifiedSnapshot:
    """A committed snapshot's records, selected again by its rule."""
    entry = inspection.require(snapshot_id, Snapshot)
    verifier = RecordVerifier(inspection, entry.manifest.portfolio_id)
    replay = Replay(inspection, verifier, entry)
    walked, immature = list(verifier.walk(replay.cutoff)), replay.keep_unready()
    records = _collect(inspection, walked, replay.take)
    replay.finish()
    definition = inspection.require(entry.manifest.schema_id, SchemaVersion).manifest.definition
    context = Context(immature, _revisions(inspection, walked), erased_since=replay.erased_since)
    return VerifiedSnapshot(entry.manifest, replay.members, definition, records, context, _VERIFIER)


def _check_whole(inspection: Inspection, portfolio_id: str) -> None:
    """Refuse a portfolio that has rows which the chain lacks, or lacks a schema that it has."""
    inspection.check_order()
    check_strays(inspection)
    for event in inspection.history.of("schema", portfolio_id=portfolio_id):
        inspection.entry(event.id, SchemaVersion)
    inspection.require_sound()


def _collect(
    inspection: Inspection,
    walked: Walked,
    take: Callable[[Event, Sequence[Version] | None], list[Version]],
) -> list[Version]:
    """In the order in which they were imported, which the chain's own order hides."""
    imports: dict[int, list[Version]] = defaultdict(list)
    mixed = set()
    for place, (batch, versions) in enumerate(walked):
        entry = inspection.entry(batch.id, Batch)
        if entry and entry.manifest.part is not None:
            mixed.add(place := place - entry.manifest.part)
        imports[place] += (each for each in take(batch, versions) if each.content is not None)
    inspection.require_sound()
    for place in mixed:
        imports[place].sort(key=lambda version: version.salt or b"")
    return [version for versions in imports.values() for version in versions]


def _undone(schema: Schema, walked: Walked, current: Sequence[Version]) -> int:
    def is_bad(version: Version) -> bool:
        return bool(version.content and schema.is_bad(values_in(version.content, version.uid)))

    amended = {each.uid: each for each in current if each.number > 1 and not is_bad(each)}
    earlier = (each for _, versions in walked for each in versions or () if each.uid in amended)
    return len({each.uid for each in earlier if each is not amended[each.uid] and is_bad(each)})


def _revisions(inspection: Inspection, walked: Walked) -> list[AmendedValues]:
    traced = set(
        sorted({uid for batch, _ in walked if batch.versions for uid in batch.uids})[
            :_AMENDED_SAMPLE
        ]
    )
    found, latest = [], dict[bytes, bytes]()
    for place, (batch, versions) in enumerate(walked if traced else ()):
        number = place - (inspection.require(batch.id, Batch).manifest.part or 0)
        for version in versions or ():
            if version.uid in traced and version.content:
                if version.uid in latest:
                    found.append(AmendedValues(number, latest[version.uid], version.content))
                latest[version.uid] = version.content
    return found
