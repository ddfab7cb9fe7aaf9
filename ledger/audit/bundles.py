"""Packs what proves one record, model or decision, and nothing about anyone else."""

from collections import defaultdict

from eth_hash.auto import keccak
from sqlalchemy import Connection

from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.errors import BadInput, IntegrityFailure, TooLarge, Unavailable
from scoretrail.ledger.formats import artefacts, decisions, ethereum, merkle
from scoretrail.ledger.formats.bundle import (
    MAX_BYTES,
    Bundle,
    ProvedDecision,
    ProvedManifest,
    ProvedRecord,
    Sample,
)
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.manifests import NOTHING, Batch, Manifest, Model, Run, Snapshot
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.stored import Entry, M, StoredRecord
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.batching import leaf_hash
from scoretrail.ledger.store import decisions as stored_decisions
from scoretrail.ledger.store import entries, versions
from scoretrail.ledger.store.subjects import resolve
from scoretrail.ledger.store.tables import manifests
from scoretrail.ledger.verify.bundle import verify


class _Packer:
    def __init__(self, home: Home, db: Connection) -> None:
        self._home, self._db = home, db
        self.entries: dict[str, Entry[Manifest]] = {}

    def take(self, cls: type[M], link: str | int) -> Entry[M]:
        """A manifest, with all that it follows from."""
        entry = entries.linked(self._db, cls, link)
        if self.entries.setdefault(entry.id, entry) is entry:
            for id in entry.manifest.links:
                self.take(Manifest, id)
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

    def sample(self, snapshot: Entry[Snapshot], sample: Sample) -> list[ProvedRecord]:
        members = Members.decode(self._home.artefacts.get(snapshot, "members"))
        places, leaves = [], []
        for batch_id in members.counts():
            for row in versions.in_batch(
                self._db, entries.linked(self._db, Batch, batch_id).number
            ):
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
        decision, _ = row.parse()
        if row.batch is None:
            raise Unavailable("The decision is not yet on chain. Try again.")
        batch = self.take(decisions.DecisionBatch, row.batch)
        self.take(Manifest, decision.review_id)
        if row.erasure is not None:
            self.take(Manifest, row.erasure)
        first, size = batch.manifest.first, batch.manifest.size
        ids = stored_decisions.ids_numbered(self._db, row.portfolio_id, first, size)
        leaves = [decisions.leaf_hash(ids.get(n, NOTHING)) for n in range(first, first + size)]
        return ProvedDecision(
            body=row.body.decode(),
            salt=row.salt.hex() if row.salt else None,
            sealed=row.sealed.decode() if row.sealed else None,
            batch_id=batch.id,
            path=_hexes(merkle.inclusion_path(leaves, row.number - first)),
        )

    def proofs(self, head: int) -> tuple[tuple[str, ...], tuple[ProvedManifest, ...]]:
        """The headers from the oldest manifest's block to `head`, and each manifest's receipt."""
        by_block = defaultdict(list)
        for entry in sorted(self.entries.values(), key=lambda entry: entry.id):
            if entry.anchor is None or entry.anchor.block > head:
                raise Unavailable(f"A {entry.manifest.kind} is not yet on chain. Try again.")
            by_block[entry.anchor.block].append((entry, entry.anchor.transaction))
        headers, proved, first = [], [], min(by_block)
        for number, block in enumerate(self._home.blocks(first, head), first):
            headers.append(block.header.hex())
            if (head + 1 - first) * len(headers[0]) > MAX_BYTES:
                raise TooLarge(
                    f"The headers of the {head + 1 - first:,} blocks since block {first} would put "
                    f"the bundle past the limit of {MAX_BYTES:,} bytes. Use `audit ID --url`."
                )
            for entry, transaction in by_block.get(number, ()):
                index = [keccak(each).hex() for each in block.transactions or ()].index(transaction)
                [row] = entries.stored(self._db, manifests.c.id == entry.id)
                proof = _hexes(ethereum.receipt_proof(block.receipts or (), index))
                proved.append(
                    ProvedManifest(
                        kind=row.kind,
                        body=row.body.decode(),
                        block=number,
                        index=index,
                        receipt_proof=proof,
                    )
                )
        return tuple(headers), tuple(proved)

    def _record(
        self, batch_id: str, row: StoredRecord, path: list[bytes], in_snapshot: list[bytes] | None
    ) -> ProvedRecord:
        if row.erasure is not None:
            self.take(Manifest, row.erasure)
        return ProvedRecord(
            batch_id=batch_id,
            index=row.position,
            path=_hexes(path),
            commitment=row.commitment.hex(),
            salt=row.salt.hex() if row.salt else None,
            content=row.content.decode() if row.content else None,
            snapshot_path=None if in_snapshot is None else _hexes(in_snapshot),
        )


def pack(home: Home, typed: str, sample: Sample | None = None) -> Bundle:
    """Evidence that would fail its check is an integrity failure, and is not packed."""
    signed = checkpoint(home)
    with home.database.reading() as db:
        id = resolve(db, typed)
        try:
            bundle = _pack(home, db, id, signed, sample)
        except BadInput:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            message = "The stored rows do not fit together. `scoretrail audit` says how."
            raise IntegrityFailure.of("batch-altered", id, message) from error
    if (result := verify(bundle, signed)).verdict == "failed":
        raise IntegrityFailure(result.findings)
    return bundle


def _pack(home: Home, db: Connection, id: str, signed: Checkpoint, sample: Sample | None) -> Bundle:
    packer, records, decided, files = _Packer(home, db), [], [], {}
    if history := versions.of_uids(db, [id]).get(id):
        subject = "record"
        for placed in history:
            records += packer.records(placed.batch, {placed.record.position: None})
    elif rows := stored_decisions.with_ids(db, [id]):
        subject, original = "decision", [rows[0].overrides or id]
        rows = stored_decisions.with_ids(db, original) + stored_decisions.overriding(db, original)
        decided = list(map(packer.decision, rows))
    elif isinstance(entries.linked(db, Manifest, id).manifest, Model):
        subject, model = "model", packer.take(Model, id)
        files = {f: home.artefacts.get(model, f).hex() for f in artefacts.fields_of(model.manifest)}
        if sample:
            run = packer.take(Run, model.manifest.run_id)
            records = packer.sample(packer.take(Snapshot, run.manifest.snapshot_id), sample)
    else:
        raise BadInput(
            "A bundle proves a record, a model or a decision, and this ID is none of them."
        )
    if sample and subject != "model":
        raise BadInput("Only a model's bundle takes a sample.")
    headers, proved = packer.proofs(signed.head.block)
    return Bundle(
        format="scoretrail/bundle/1",
        subject=subject,
        subject_id=id,
        checkpoint=signed,
        headers=headers,
        manifests=proved,
        records=tuple(records),
        decisions=tuple(decided),
        artefacts=files,
        sample=sample,
        digest=NOTHING,
    ).with_digest()


def _hexes(parts: list[bytes]) -> tuple[str, ...]:
    return tuple(part.hex() for part in parts)
