"""Applies the rule of each snapshot in a model's line to every record again."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version as release_of
from typing import NamedTuple

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.evidence import load_evidence, verified_provenance
from scoretrail.ledger.formats.artefacts import checked
from scoretrail.ledger.formats.held_out import HeldOutPds, row_key
from scoretrail.ledger.formats.manifests import Batch, Rule, Run, SchemaVersion, Snapshot
from scoretrail.ledger.formats.maturity import NOT_BOOKED
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import Provenance, trained_on
from scoretrail.ledger.verify.records import PLACEHOLDER, RecordVerifier, Version
from scoretrail.ledger.verify.selection import ERASED, Selection
from scoretrail.ledger.verify.snapshot_check import SnapshotCheck
from scoretrail.ledger.verify.tables import TableVerifier
from scoretrail.pipeline.services.model_records.figures import (
    USED,
    Count,
    ModelRecords,
    Reason,
    RecordUse,
    Step,
    Use,
)

HELD = "loans that the snapshot holds"
EITHER = "used as a loan or as an application, and erased since"
LATER = "registered after the snapshot"
ERASED_SINCE = "left out, and erased since"
_LIMITS = (
    "A record that was never registered is not seen.",
    "A record has the first reason that the snapshot's rule gives, although more may apply.",
    "A test row was kept from the fit that scored it. The model that decides was then fitted to "
    "all the rows that were used.",
    "The records were checked against this ledger's own chain. Only an audit with a checkpoint "
    "shows that the chain was not rewritten, and only reproducing the model shows that its file "
    "was made from these records.",
)
_ABOUT_ERASED = (
    "The rule cannot be applied to an erased record. The snapshot still says whether it held one, "
    "but not why it left one out, nor whether it was a test row."
)
_ABOUT_APPLICATIONS = (
    "An application that was never booked is weighted by the share of its month's loans that were "
    "used. If none of those was, it counts for nothing."
)
_NO_TEST_ROWS = "The release that made a model of this line kept no test rows."
_Batches = Sequence[tuple[Event, Sequence[Version]]]


class _Fate(NamedTuple):
    """Of one record in one snapshot."""

    version: Version
    reason: str
    is_held: bool
    """An application that was never booked may be held too."""


class Listed(NamedTuple):
    result: ModelRecords
    batches: list[int]
    """The numbers of those whose records it shows."""


def model_records(home: Home, typed: str) -> Listed:
    """Raises IntegrityFailure unless the records give what each snapshot committed."""
    provenance = verified_provenance(home, typed)
    portfolio_id = provenance.run.portfolio_id
    with load_evidence(home, Extent(records={portfolio_id: END}), wait=True) as evidence:
        inspection = Inspection(evidence)
        verifier = RecordVerifier(inspection, portfolio_id)
        batches = [(batch, verifier.verify(batch) or []) for batch in verifier.batches]
        numbers = [inspection.require(batch.id, Batch).number for batch, _ in batches]
        records, steps = _Records(provenance, batches), []
        placeholders = verifier.placeholders()
        for each in reversed(provenance.line):
            fates = _fates(inspection, verifier, each, batches)
            tested = _test_rows(inspection, each, fates)
            records.take(inspection, each, fates, tested)
            steps.append(_step(inspection, each, fates, tested))
        name = inspection.require(provenance.snapshot.schema_id, SchemaVersion).manifest.name
    listed = tuple(
        each.model_copy(update={"reason": PLACEHOLDER}) if uid in placeholders else each
        for uid, each in records.by_uid.items()
    )
    counts = Counter((each.used, each.reason) for each in listed)
    ordered = sorted(counts, key=lambda each: (each[0] == "no", -counts[each], each[1]))
    limits = list(_LIMITS)
    if verifier.erased:
        limits.append(_ABOUT_ERASED)
    if provenance.snapshot.applications:
        limits.append(_ABOUT_APPLICATIONS)
    if any(step.test_rows is None for step in steps):
        limits.append(_NO_TEST_ROWS)
    result = ModelRecords(
        date=now(),
        release=release_of("scoretrail"),
        model_id=provenance.model.id,
        portfolio=name,
        last_batch_id=batches[-1][0].id,
        total=len(listed),
        used=sum(each.used not in ("no", "baseline") for each in listed),
        reasons=tuple(
            Reason(used=use, reason=why, records=counts[use, why]) for use, why in ordered
        ),
        steps=tuple(steps),
        limits=tuple(limits),
        records=listed,
    )
    return Listed(result, numbers)


def _fates(
    inspection: Inspection, verifier: RecordVerifier, model: Provenance, batches: _Batches
) -> dict[bytes, _Fate]:
    """Of the records up to the snapshot's cut-off. Its own check holds them to its counts."""
    snapshot = inspection.require(model.run.snapshot_id, Snapshot)
    related = TableVerifier(inspection, model.run.portfolio_id)
    states = model.snapshot.tables if model.snapshot.rule.observed else ()
    tables = {each.table.name: each for each in map(related.table_at, states)}
    check = SnapshotCheck(inspection, verifier, snapshot, tables=tables)
    for batch, versions in batches:
        check.take(batch, versions)
    check.finish()
    inspection.require_sound()
    rule = Selection(verifier, model.schema, model.snapshot.rule, check.cutoff, check.outcomes)
    taken, fates = inspection.history.events[snapshot.id].order, {}
    for batch, versions in (each for each in batches if each[0].order <= check.cutoff):
        for position, version in enumerate(versions):  # A later version takes an earlier's place.
            is_held = check.members.holds(batch.id, position)
            if version.content is not None:
                reason = rule.reason_to_leave_out(version.values()) or HELD
            elif is_held:
                reason = EITHER if model.snapshot.applications else HELD
            else:
                reason = ERASED if verifier.erased[version.uid].order < taken else ERASED_SINCE
            fates[version.uid] = _Fate(version, reason, is_held)
    return fates


def _test_rows(
    inspection: Inspection, model: Provenance, fates: Mapping[bytes, _Fate]
) -> set[bytes] | None:
    """The UIDs of those that are not erased."""
    entry = model.model
    if entry.manifest.test_rows is None:
        return None
    try:
        stored = checked(entry, "test_rows", inspection.evidence.source.artefact)
        keys = set(HeldOutPds.model_validate_json(stored).keys)
    except ValueError:
        message = "The model's test rows cannot be read."
        raise IntegrityFailure.of("artefact-malformed", entry.id, message) from None
    held = [fate.version for fate in fates.values() if fate.is_held]
    found = {each.uid for each in held if each.salt and row_key(each.salt) in keys}
    if len(keys) - len(found) > sum(each.content is None for each in held):
        message = "The model's test rows are not all records of its snapshot."
        raise IntegrityFailure.of("manifest-contradicted", entry.id, message)
    return found


def _inferred_labels(run: Run) -> Sequence[object]:
    """Those of the applications that were never booked, and that the model learned from."""
    labels = run.settings.get("declined") if run.settings.get("infer_rejects") else None
    return labels if isinstance(labels, list) else ()


class _Records:
    """A record belongs to the first model that used it, or else has the last snapshot's reason."""

    def __init__(self, model: Provenance, batches: _Batches) -> None:
        self._names = model.schema.names("key")
        versions = [version for _, own in batches for version in own]
        self._newest = {version.uid: version.number for version in versions}
        self.by_uid: dict[bytes, RecordUse] = {}
        for version in versions:
            if version.uid not in self.by_uid:
                self._note(version, "no", LATER)

    def take(
        self,
        inspection: Inspection,
        model: Provenance,
        fates: Mapping[bytes, _Fate],
        tested: set[bytes] | None,
    ) -> None:
        if "rate" in model.run.settings and model.parent:
            return  # It has its parent's snapshot, and uses no other record.
        seen = trained_on(inspection, model.parent.model.id, fates.keys()) if model.parent else ()
        inferred, id = _inferred_labels(model.run), model.model.id
        for uid, (version, reason, is_held) in fates.items():
            earlier = self.by_uid[uid].used
            if earlier != "no" and (uid in seen or reason != HELD):
                continue
            if not is_held:
                self._note(version, "no", reason)
            elif reason == NOT_BOOKED:
                is_inferred = model.schema.label_of(version.values()) in inferred
                use: Use = "inferred" if is_inferred else "baseline"
                self._note(version, use, USED[use], id, is_tested=False)
            else:
                use = "recalibration" if model.parent else "training"
                is_tested = None if tested is None or version.content is None else uid in tested
                said = EITHER if reason == EITHER else USED[use]
                self._note(version, use, said, id, is_tested=is_tested)

    def _note(
        self,
        version: Version,
        use: Use,
        reason: str,
        model_id: str | None = None,
        *,
        is_tested: bool | None = None,
    ) -> None:
        values = version.values()
        self.by_uid[version.uid] = RecordUse(
            uid=version.uid.hex(),
            key={name: values[name] for name in self._names if name in values},
            version=version.number,
            used=use,
            reason=reason,
            test_row=is_tested,
            model_id=model_id,
            amended_since=self._newest[version.uid] > version.number,
            erased=version.content is None,
        )


def _step(
    inspection: Inspection,
    model: Provenance,
    fates: Mapping[bytes, _Fate],
    tested: set[bytes] | None,
) -> Step:
    listed = Counter(fate.reason for fate in fates.values())
    committed = {HELD: model.snapshot.rows} | model.snapshot.left_out
    if model.parent is None:
        made = f"Trained by the recipe {model.run.recipe}"
    elif "rate" in model.run.settings:
        made = "Recalibrated to a stated rate, on the records of the model before"
    else:
        made = "Recalibrated to the outcomes of those records that no model before had used"
    return Step(
        model_id=model.model.id,
        snapshot_id=model.run.snapshot_id,
        committed=inspection.history.events[model.run.snapshot_id].anchor.time,
        made=made,
        rule=tuple(_spelled(model.snapshot.rule)),
        counts=tuple(
            Count(reason=reason, listed=listed[reason], committed=committed.get(reason))
            for reason in dict.fromkeys((*committed, *listed))
        ),
        test_rows=None if tested is None else len(tested),
    )


def _spelled(rule: Rule) -> Iterator[str]:
    if rule.since:
        yield f"dated from {rule.since}"
    if rule.until:
        yield f"dated until {rule.until}"
    yield from rule.population
    if rule.maturity:
        yield f"old enough, with {rule.maturity.origination} until {rule.maturity.until}"
    yield f"an outcome within {rule.horizon.months} months" if rule.horizon else "a known outcome"
