"""Builds a `VerifiedSnapshot`, which is the only form in which records reach training.

`select` takes a new snapshot, and `rebuild` reads a committed one again. Both prove every record
against the chain first, hand over the very bytes that they hashed, and raise at any finding. They
take the chain's events from `history`.
"""

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import InitVar, dataclass
from hashlib import sha256
from typing import NamedTuple

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.exact_json import values_in
from scoretrail.ledger.formats.legacy.writing import is_in_tape_order
from scoretrail.ledger.formats.manifests import Batch, Rule, SchemaVersion, Snapshot
from scoretrail.ledger.formats.maturity import Maturity
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.row_batches import RowErasure
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.targets import Observation, TableOutcomes
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.records import FIRST_VERSION, RecordVerifier, Version, check_strays
from scoretrail.ledger.verify.selection import Selection
from scoretrail.ledger.verify.snapshot_check import SnapshotCheck
from scoretrail.ledger.verify.tables import TableVerifier, VerifiedTable, outcomes_by

_VERIFIER = object()
"""Only this module holds it, and a `VerifiedSnapshot` cannot be built without it."""
_AMENDED_SAMPLE = 5000
"""The most amended records whose versions are kept for the leak screen."""

Tables = Mapping[str, VerifiedTable]
FindMaturity = Callable[[Schema, Iterator[dict[str, str]], Tables], Maturity | Observation | None]
"""Finds which loans are old enough, from those in a rule's date range and the related tables."""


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
    """The amendments of a sample of the records."""
    erasures: frozenset[str] = frozenset()
    """For a new snapshot, the IDs of the portfolio's erasures that were on chain by then."""
    erased_since: int = 0
    """For a committed snapshot, how many records up to its cut-off were erased after it."""
    named: Mapping[tuple[str, str], int] = {}
    """For a new snapshot, how many records have each column and value in its conditions."""
    undone: int = 0
    """For a new snapshot, how many loans were bad in an earlier version and are not now."""


@dataclass(frozen=True, eq=False)
class VerifiedSnapshot:
    """Records that hashed up to the chain's head. Only this module can build one."""

    manifest: Snapshot
    members: Members
    schema: Schema
    records: Sequence[Version]
    """Without those that were erased after the snapshot was committed."""
    applications: Sequence[Version]
    """Likewise, those that were never booked. They have no outcome, and are not among `records`."""
    context: Context
    tables: Tables
    """The related tables by name, without the rows that have been erased."""
    outcomes: TableOutcomes | None
    """If one of those gives the outcomes."""
    builder: InitVar[object]

    def __post_init__(self, builder: object) -> None:
        if builder is not _VERIFIER:
            raise TypeError("Only the verifier builds a VerifiedSnapshot.")

    @property
    def id(self) -> str:
        return manifest_id(self.manifest.kind, self.manifest.body())

    def is_bad(self, values: Mapping[str, str]) -> bool:
        """The outcome of one of its records."""
        rule = self.manifest.rule
        if rule.observed and self.outcomes:
            return self.outcomes.outcome(rule.observed, self.schema, values).is_bad
        return rule.is_bad(self.schema, values)


_CheckedBatch = tuple[Event, list[Version] | None]
"""A batch with its records, or with None if it has a finding."""


class _ProvedBatch(NamedTuple):
    event: Event
    manifest: Batch
    versions: Sequence[Version]
    import_number: int
    """The batches of one import share it."""


def select(
    inspection: Inspection,
    schema_id: str,
    rule: Rule,
    as_of: datetime.datetime | int | None,
    mature: FindMaturity | None = None,
    *,
    with_tables: bool = False,
) -> VerifiedSnapshot:
    """The records that `rule` selects now, or did at a past moment or block.

    With `mature`, the rule also leaves out the loans that are too young.
    """
    schema_version = inspection.require(schema_id, SchemaVersion).manifest
    schema = schema_version.definition
    verifier = RecordVerifier(inspection, schema_version.portfolio_id)
    end = inspection.history.head if as_of is None else inspection.history.block_at(as_of)
    events = [batch for batch in verifier.batches if batch.anchor.block <= end]
    _require_whole_portfolio(inspection, schema_version.portfolio_id)
    if not events:
        when = "has no records" if as_of is None else "had no records at that time"
        raise BadInput(f"The portfolio {schema_version.name!r} {when}.")
    last = events[-1]
    batches = _require_proved(inspection, _check_batches(verifier, last.order))
    related = TableVerifier(inspection, schema_version.portfolio_id)
    states = related.states(end) if with_tables else []
    tables = {each.table.name: each for each in map(related.table_at, states)}
    if mature:
        any_outcome = rule.model_copy(update={"needs_outcome": False})
        in_range = Selection(verifier, schema, any_outcome, last.order, None)
        loans = (loan for batch in batches for loan in in_range.preview(batch.versions))
        found = mature(schema, loans, tables)
        field = "observed" if isinstance(found, Observation) else "maturity"
        rule = rule.model_copy(update={field: found})
    outcomes = outcomes_by(rule, tables)
    selection = Selection(verifier, schema, rule, last.order, outcomes, keep_immature=True)
    selected = [selection.take(batch.event, batch.versions) for batch in batches]
    records, applications = _apart(_in_import_order(batches, selected), selection.applications)
    manifest = Snapshot(
        portfolio_id=schema_version.portfolio_id,
        schema_id=schema_id,
        rule=rule,
        last_batch_id=last.id,
        root=selection.tree.root().hex(),
        rows=len(records),
        members=sha256(selection.members.encode()).hexdigest(),
        left_out=selection.left_out,
        tables=states,
        applications=len(applications),
    )
    row_erasures = inspection.history.of(RowErasure.kind, portfolio_id=manifest.portfolio_id)
    context = Context(
        immature=selection.immature,
        amendments=_sample_of_amendments(batches),
        erasures=frozenset(each.id for each in (*verifier.erasures, *row_erasures)),
        named=selection.named,
        undone=_count_undone_defaults(schema, batches, [*records, *selection.immature]),
    )
    return VerifiedSnapshot(
        manifest,
        selection.members,
        schema,
        records,
        applications,
        context,
        tables,
        outcomes,
        _VERIFIER,
    )


def rebuild(inspection: Inspection, snapshot_id: str) -> VerifiedSnapshot:
    """A committed snapshot's records, selected again by its rule."""
    entry = inspection.require(snapshot_id, Snapshot)
    verifier = RecordVerifier(inspection, entry.manifest.portfolio_id)
    related = TableVerifier(inspection, entry.manifest.portfolio_id)
    tables = {each.table.name: each for each in map(related.table_at, entry.manifest.tables)}
    check = SnapshotCheck(inspection, verifier, entry, tables=tables, keep_immature=True)
    checked = _check_batches(verifier, check.cutoff)
    selected = [check.take(event, versions) for event, versions in checked]
    batches = _require_proved(inspection, checked)
    check.finish()
    inspection.require_sound()
    schema = inspection.require(entry.manifest.schema_id, SchemaVersion).manifest.definition
    records, applications = _apart(_in_import_order(batches, selected), check.applications)
    context = Context(
        immature=check.immature,
        amendments=_sample_of_amendments(batches),
        erased_since=check.erased_since,
    )
    return VerifiedSnapshot(
        entry.manifest,
        check.members,
        schema,
        records,
        applications,
        context,
        tables,
        check.outcomes,
        _VERIFIER,
    )


def _require_whole_portfolio(inspection: Inspection, portfolio_id: str) -> None:
    """The store has the chain's order, no row that the chain lacks, and every schema."""
    inspection.check_order()
    check_strays(inspection)
    for event in inspection.history.of(SchemaVersion.kind, portfolio_id=portfolio_id):
        inspection.entry(event.id, SchemaVersion)
    inspection.require_sound()


def _check_batches(verifier: RecordVerifier, cutoff: int) -> list[_CheckedBatch]:
    return [(batch, verifier.verify(batch)) for batch in verifier.batches if batch.order <= cutoff]


def _require_proved(inspection: Inspection, checked: Sequence[_CheckedBatch]) -> list[_ProvedBatch]:
    inspection.require_sound()
    batches = []
    for index, (event, versions) in enumerate(checked):
        manifest = inspection.require(event.id, Batch).manifest
        index_of_first_part = index - (manifest.part or 0)
        batches.append(_ProvedBatch(event, manifest, versions or (), index_of_first_part))
    return batches


def _in_import_order(
    batches: Sequence[_ProvedBatch], selected: Sequence[list[Version]]
) -> list[Version]:
    """The records that were selected from each batch and are not erased, in their tapes' order.

    An import's records go on chain sorted by UID. Each salt starts with its record's row number,
    so sorting by salt gives back the tape's order.
    """
    imports: dict[int, list[Version]] = defaultdict(list)
    for batch, versions in zip(batches, selected, strict=True):
        imports[batch.import_number] += [each for each in versions if each.content is not None]
    to_sort = {batch.import_number for batch in batches if not is_in_tape_order(batch.manifest)}
    for number in to_sort:
        imports[number].sort(key=lambda version: version.salt or b"")
    return [version for versions in imports.values() for version in versions]


def _apart(held: list[Version], applications: Set[bytes]) -> tuple[list[Version], list[Version]]:
    """The loans, and the applications that were never booked."""
    return (
        [each for each in held if each.uid not in applications],
        [each for each in held if each.uid in applications],
    )


def _count_undone_defaults(
    schema: Schema, batches: Sequence[_ProvedBatch], current: Sequence[Version]
) -> int:
    """How many of the `current` records are not bad, but were in another version."""

    def is_bad(version: Version) -> bool:
        if not version.content:
            return False
        return bool(schema.is_bad(values_in(version.content, version.uid)))

    amended = {each.uid for each in current if each.number > FIRST_VERSION and not is_bad(each)}
    versions = (version for batch in batches for version in batch.versions)
    return len({each.uid for each in versions if each.uid in amended and is_bad(each)})


def _sample_of_amendments(batches: Sequence[_ProvedBatch]) -> list[AmendedValues]:
    """Every amendment of the amended records with the lowest UIDs, which are as good as random."""
    amended = {uid for batch in batches if batch.event.versions for uid in batch.event.uids}
    if not amended:
        return []
    sample = set(sorted(amended)[:_AMENDED_SAMPLE])
    amendments = []
    latest: dict[bytes, bytes] = {}
    for batch in batches:
        for version in batch.versions:
            if version.uid not in sample or not version.content:
                continue
            if version.uid in latest:
                before = latest[version.uid]
                amendments.append(AmendedValues(batch.import_number, before, version.content))
            latest[version.uid] = version.content
    return amendments
