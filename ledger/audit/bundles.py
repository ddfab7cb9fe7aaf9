"""Packs what proves one record, model, decision or general entry, and nothing about anyone else."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection

from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.proofs import anchoring_of, fitting, in_batch
from scoretrail.ledger.errors import BadInput, IntegrityFailure
from scoretrail.ledger.formats import artefacts, decisions, merkle
from scoretrail.ledger.formats.approvals import ApprovalEvent, Review, retires
from scoretrail.ledger.formats.bundle import (
    Bundle,
    ProvedDecision,
    ProvedEvent,
    ProvedManifest,
    ProvedRecord,
    ProvedSlice,
    Sample,
    artefact_key,
)
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.decisions import Decision, Sealed
from scoretrail.ledger.formats.manifests import (
    NOTHING,
    Batch,
    GeneralManifest,
    Manifest,
    Model,
    Run,
    Snapshot,
)
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.stored import Entry, M, StoredRecord
from scoretrail.ledger.formats.transparency import hexes
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.batching import leaf_hash
from scoretrail.ledger.store import entries, versions
from scoretrail.ledger.store.subjects import DecisionSubject, RecordSubject, resolve, subject_of
from scoretrail.ledger.transparency.plans import Plan
from scoretrail.ledger.verify.bundle import verify
from scoretrail.ledger.verify.policy_provenance import policy_provenance
from scoretrail.ledger.verify.replay import models_to_replay
from scoretrail.ledger.verify.trust import Trust


class Packer:
    """Proves rows, and adds the entries that hold or erase them to the plan."""

    def __init__(self, home: Home, db: Connection, plan: Plan) -> None:
        self._home, self._db, self._plan = home, db, plan

    def take(self, cls: type[M], link: str | int) -> Entry[M]:
        entry = entries.linked(self._db, cls, link)
        self._plan.add_entries([entry.id])
        return entry

    def records(
        self, batch: int | str, wanted: dict[int, list[bytes] | None]
    ) -> list[ProvedRecord]:
        """`wanted` has the path in a snapshot, if any, for each position."""
        entry = self.take(Batch, batch)
        rows = versions.in_batch(self._db, entry.number)
        paths = merkle.inclusion_paths([leaf_hash(row) for row in rows], list(wanted))
        by_position = {row.position: row for row in rows}
        return [
            self._record(entry.id, by_position[position], path, in_snapshot)
            for (position, in_snapshot), path in zip(wanted.items(), paths, strict=True)
        ]

    def sample(self, model: Model, sample: Sample) -> list[ProvedRecord]:
        snapshot = self.take(Snapshot, self.take(Run, model.run_id).manifest.snapshot_id)
        members = Members.decode(self._home.artefacts.get(snapshot, "members"))
        places, leaves = [], []
        for batch_id in members.counts():
            batch = entries.linked(self._db, Batch, batch_id)
            for row in versions.in_batch(self._db, batch.number):
                if members.holds(batch_id, row.position):
                    places.append((batch_id, row.position))
                    leaves.append(leaf_hash(row))
        chosen = sample.places(snapshot.manifest.root, len(leaves))
        wanted: dict[str, dict[int, list[bytes] | None]] = defaultdict(dict)
        for place, path in zip(chosen, merkle.inclusion_paths(leaves, chosen), strict=True):
            wanted[places[place][0]][places[place][1]] = path
        return [
            record for id, positions in wanted.items() for record in self.records(id, positions)
        ]

    def decision(self, row: decisions.StoredDecision) -> ProvedDecision:
        row.parse()  # An altered decision fails here, with a finding that says how.
        batch, path = in_batch(self._db, row)
        self.take(Manifest, batch.id)
        if row.erasure is not None:
            self.take(Manifest, row.erasure)
        return ProvedDecision(
            body=row.body.decode(),
            salt=row.salt.hex() if row.salt else None,
            sealed=row.sealed.decode() if row.sealed else None,
            batch_id=batch.id,
            path=path,
        )

    def slices(self, seen: decisions.SeenRows) -> tuple[ProvedSlice, ...]:
        found = []
        for number, row in versions.of_uids(self._db, [seen.uid or ""])[seen.uid or ""][
            : seen.slices
        ]:
            if row.erasure is not None:
                self.take(Manifest, row.erasure)
            leaves = [leaf_hash(each) for each in versions.in_batch(self._db, number)]
            proved = ProvedSlice(
                batch_id=self.take(Manifest, number).id,
                index=row.position,
                path=hexes(merkle.inclusion_path(leaves, row.position)),
                commitment=row.commitment.hex(),
                salt=row.salt.hex() if row.salt else None,
                content=row.content.decode() if row.content else None,
            )
            found.append(proved)
        return tuple(found)

    def files(self, owner: Entry[Manifest], fields: Iterable[str]) -> dict[str, str]:
        store = self._home.artefacts
        withdrawn = dict.fromkeys(store.withdrawn(owner), artefacts.WITHDRAWN)
        return {field: (withdrawn.get(field) or store.get(owner, field)).hex() for field in fields}

    def replaying(self, decision: Decision, sealed: Sealed) -> list[str]:
        """The IDs of the models that a replay of the decision opens."""
        review = self.take(Review, decision.review_id).manifest
        if review.policy is None:
            return [decision.model_id]
        named = policy_provenance(entries.Linked(self._db), review.model_id, review.policy)
        return models_to_replay(named, decision, sealed)

    def models(self, ids: Iterable[str], deciding_id: str | None = None) -> dict[str, str]:
        return {
            artefact_key(field, id, deciding_id): data
            for id in ids
            for field, data in self.files(self.take(Model, id), artefacts.REPLAYING).items()
        }

    def stated(self, decision: Decision, sealed: Sealed) -> dict[str, tuple[ProvedSlice, ...]]:
        """Takes the retirements that a decision states, and returns the rows that it saw."""
        if sealed.ruling and sealed.ruling.retired:
            self.retirements(decision, sealed.ruling.retired)
        tables = sealed.related.tables if sealed.related else {}
        return {name: self.slices(seen) for name, seen in tables.items() if seen.slices}

    def retirements(self, decision: Decision, model_ids: Iterable[str]) -> None:
        """For each of these models, the first entry since the approval that retired it."""
        review = self.take(Review, decision.review_id)
        changes = entries.find(self._db, ApprovalEvent, portfolio_id=decision.portfolio_id)
        for id in model_ids:
            own = [e.id for e in changes if e.number > review.number and retires(e.manifest, id)]
            self._plan.add_entries(own[:1])

    def _record(
        self, batch_id: str, row: StoredRecord, path: list[bytes], in_snapshot: list[bytes] | None
    ) -> ProvedRecord:
        if row.erasure is not None:
            self.take(Manifest, row.erasure)
        return ProvedRecord(
            batch_id=batch_id,
            index=row.position,
            path=hexes(path),
            commitment=row.commitment.hex(),
            salt=row.salt.hex() if row.salt else None,
            content=row.content.decode() if row.content else None,
            snapshot_path=None if in_snapshot is None else hexes(in_snapshot),
        )


def pack(
    home: Home, typed: str, sample: Sample | None = None, *, with_model: bool = True
) -> Bundle:
    """Evidence that would fail its check is an integrity failure, and is not packed.

    A decision's bundle is `with_model` unless the auditor is not to have that.
    """
    signed = checkpoint(home)
    with home.database.reading() as db:
        id = resolve(db, typed)
        with fitting(id):
            bundle = _pack(home, db, id, signed, sample, with_model)
    require_sound(bundle)
    return bundle


def require_sound(bundle: Bundle) -> None:
    """Replaying is left to the auditor. It needs no help to find a false PD, and takes a second."""
    if bundle.decisions or bundle.period:
        bundle = bundle.model_copy(update={"artefacts": {}}).with_digest()
    if (result := verify(bundle, Trust([bundle.checkpoint]))).verdict == "failed":
        raise IntegrityFailure(result.findings)


def proved_manifests(
    db: Connection, events: Mapping[str, ProvedEvent]
) -> tuple[ProvedManifest, ...]:
    rows = sorted(entries.with_ids(db, events), key=lambda row: (events[row.id].block, row.id))
    return tuple(
        ProvedManifest(kind=row.kind, body=row.body.decode(), **dict(events[row.id]))
        for row in rows
    )


def _pack(
    home: Home,
    db: Connection,
    id: str,
    signed: Checkpoint,
    sample: Sample | None,
    with_model: bool = True,
) -> Bundle:
    subject, plan = subject_of(db, id), Plan(db)
    plan.add_subject(subject)
    packer, records, decided, files = Packer(home, db, plan), [], [], {}
    slices = {}
    if isinstance(subject, RecordSubject):
        kind = "record"
        for placed in subject.history:
            records += packer.records(placed.batch, {placed.record.position: None})
    elif isinstance(subject, DecisionSubject):
        kind, original = "decision", subject.family[0]
        decided = [packer.decision(row) for row in subject.family]
        decision, sealed = original.parse()
        if sealed:
            slices = packer.stated(decision, sealed)
        if with_model and sealed:
            files = packer.models(packer.replaying(decision, sealed), decision.model_id)
    else:
        entry = packer.take(Manifest, id)
        if not isinstance(entry.manifest, Model | GeneralManifest):
            raise BadInput(
                "A bundle proves a record, a model or a decision, or a general entry such as a "
                "model's export. This ID is none of them."
            )
        kind = "model" if isinstance(entry.manifest, Model) else "entry"
        files = packer.files(entry, artefacts.fields_of(entry.manifest))
        if sample and isinstance(entry.manifest, Model):
            records = packer.sample(entry.manifest, sample)
    if sample and kind != "model":
        raise BadInput("Only a model's bundle takes a sample, or that of a portfolio's period.")
    if not with_model and kind != "decision":
        raise BadInput("Only a decision's bundle can leave out its model.")
    plan.require_readable()
    anchoring, events = anchoring_of(home, db, signed, plan.entries.values())
    return Bundle(
        format="scoretrail/bundle/2",
        subject=kind,
        subject_id=id,
        **dict(anchoring),
        manifests=proved_manifests(db, events),
        records=tuple(records),
        decisions=tuple(decided),
        artefacts=files,
        sample=sample,
        slices=slices,
        digest=NOTHING,
    ).with_digest()
