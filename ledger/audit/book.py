"""A portfolio's records as the chain lists them, compared with the stored rows both ways."""

from collections.abc import Iterator
from typing import NamedTuple

from scoretrail.ledger.audit.history import Event
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import commitment, leaf
from scoretrail.ledger.formats.manifests import Batch, Erasure, SchemaVersion
from scoretrail.ledger.formats.stored import StoredRecord


class Version(NamedTuple):
    """One version of a record, proved to be in its batch."""

    uid: bytes
    number: int
    leaf_hash: bytes
    content: bytes | None
    """The very bytes that were hashed; None once erased."""


class Book:
    def __init__(self, inspection: Inspection, portfolio_id: str) -> None:
        self._inspection = inspection
        history = inspection.history
        self.batches = history.of("batch", "amendment", portfolio_id=portfolio_id)
        self.erasures = history.of("erasure", portfolio_id=portfolio_id)
        self._erased = {uid: event for event in self.erasures for uid in event.uids}
        self.replaced = {
            (uid, version - 1): event.anchor.block
            for event in self.batches
            if event.versions
            for uid, version in zip(event.uids, event.versions, strict=True)
        }
        """The block in which each version that is no longer current was amended."""

    def walk(self, cutoff_block: int | None = None) -> Iterator[tuple[Event, list[Version] | None]]:
        for batch in self.batches:
            if cutoff_block is None or batch.anchor.block <= cutoff_block:
                yield batch, self.verify(batch)

    def verify(self, batch: Event, only: bytes | None = None) -> list[Version] | None:
        """The batch's records in order, or None after a finding.

        With `only`, the other records count just as far as the proof of that one needs them.
        """
        inspection = self._inspection
        entry = inspection.entry(batch.id, Batch)
        if entry is None:
            return None
        inspection.entry(entry.manifest.schema_id, SchemaVersion)
        before = inspection.codes.total()
        rows = {row.position: row for row in inspection.evidence.source.records(entry.number)}
        versions = []
        for position, uid in enumerate(batch.uids):
            number = batch.versions[position] if batch.versions else 1
            row = rows.get(position)
            if row is None or row.uid != uid.hex() or row.version != number:
                message = f"The chain holds version {number} of this record; the database does not."
                inspection.note("record-missing", uid.hex(), message)
                continue
            del rows[position]
            if only in (None, uid):
                self._check_content(uid, row)
                inspection.checked["record"] += 1
            leaf_hash = merkle.leaf_hash(leaf(uid, number, row.commitment))
            versions.append(Version(uid, number, leaf_hash, row.content))
        for row in rows.values():
            if only is None or row.uid == only.hex():
                note_unregistered(inspection, row)
        if len(versions) == len(batch.uids):
            root = merkle.Tree(version.leaf_hash for version in versions).root().hex()
            if root != entry.manifest.root:
                message = "The batch's records do not hash to its root: a commitment differs."
                inspection.note("batch-altered", batch.id, message, entry.manifest.root, root)
        return versions if inspection.codes.total() == before else None

    def _check_content(self, uid: bytes, row: StoredRecord) -> None:
        note = self._inspection.note
        if uid in self._erased:
            erasure = self._inspection.entry(self._erased[uid].id, Erasure)
            if erasure and (row.salt, row.content, row.erasure) != (None, None, erasure.number):
                note("erasure-unfulfilled", row.uid, "The record is erased on chain, yet stored.")
            self._inspection.checked["erased"] += row.version == 1
        elif row.salt is None or row.content is None or row.erasure is not None:
            self._inspection.note_emptied("record", row.uid, Erasure.kind, row.erasure)
        # A salt of another length could take in the first bytes of the content.
        elif len(row.salt) != 32 or commitment(row.salt, row.content) != row.commitment:
            message = f"Version {row.version} of the record is not what was committed."
            seen = commitment(row.salt, row.content)
            note("record-altered", row.uid, message, row.commitment, seen)


def note_unregistered(inspection: Inspection, row: StoredRecord) -> None:
    message = f"The database holds version {row.version} of this record in no batch on chain."
    inspection.note("record-unregistered", row.uid, message)


def check_strays(inspection: Inspection) -> None:
    """Find rows that claim no batch that the chain holds or is about to."""
    evidence = inspection.evidence
    expected = {
        row.number
        for id, row in evidence.manifests.items()
        if row.kind in ("batch", "amendment")
        and (id in inspection.history.events or id in evidence.pending)
    }
    for number in evidence.source.strays().batches - expected:
        for row in evidence.source.records(number):
            note_unregistered(inspection, row)


def check_record(inspection: Inspection, uid: str) -> None:
    """Check every version that the chain or the store has of one record."""
    evidence, key = inspection.evidence, bytes.fromhex(uid)
    batches = [
        batch
        for batch in inspection.history.of("batch", "amendment")
        if key in batch.packed_uids and key in batch.uids
    ]
    if batches:
        book = Book(inspection, batches[0].arguments["portfolio_id"])
        for batch in batches:
            book.verify(batch, only=key)
    numbers = {row.number: row.id for row in evidence.manifests.values()}
    for number in evidence.source.matches(uid).records.get(uid, ()):
        batch_id = numbers.get(number)
        if any(batch.id == batch_id for batch in batches):
            continue
        if batch_id in evidence.pending and batch_id not in inspection.history.events:
            inspection.entry(batch_id, Batch)
        else:
            for row in evidence.source.records(number):
                if row.uid == uid:
                    note_unregistered(inspection, row)
