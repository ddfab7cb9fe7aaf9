"""A portfolio's records as the chain lists them, compared with the stored rows both ways."""

from collections import defaultdict
from collections.abc import Iterator, Set
from itertools import repeat
from typing import NamedTuple

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import SALT_BYTES, commitment, leaf
from scoretrail.ledger.formats.manifests import Batch, Erasure, SchemaVersion
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection


class Version(NamedTuple):
    """One version of a record, proved to be in its batch."""

    uid: bytes
    number: int
    leaf_hash: bytes
    content: bytes | None
    """The very bytes that were hashed; None once erased."""
    salt: bytes | None


class RecordVerifier:
    def __init__(self, inspection: Inspection, portfolio_id: str) -> None:
        self._inspection = inspection
        history = inspection.history
        self.batches = history.of("batch", "amendment", portfolio_id=portfolio_id)
        self.erasures = history.of("erasure", portfolio_id=portfolio_id)
        self.erased = {uid: event for event in self.erasures for uid in event.uids}
        """For each erased UID, its erasure."""
        self.replaced = {
            (uid, version - 1): event.order
            for event in self.batches
            if event.versions
            for uid, version in zip(event.uids, event.versions, strict=True)
        }
        """For each version that is no longer current, its amendment's place among the events."""

    def walk(self, cutoff: int) -> Iterator[tuple[Event, list[Version] | None]]:
        """The batches up to this place among the events."""
        return ((batch, self.verify(batch)) for batch in self.batches if batch.order <= cutoff)

    def contents(self, uids: Set[bytes]) -> dict[bytes, list[bytes]]:
        """Of each version of those of these records that there are. Only their batches are read."""
        found = defaultdict(list)
        for batch in (batch for batch in self.batches if not uids.isdisjoint(batch.uids)):
            for version in self.verify(batch) or ():
                if version.uid in uids and version.content is not None:
                    found[version.uid].append(version.content)
        self._inspection.require_sound()
        return dict(found)

    def verify(self, batch: Event, only: bytes | None = None) -> list[Version] | None:
        """The batch's records in order, or None after a finding.

        With `only`, the other records count just as far as the proof of that one needs them.
        """
        with self._inspection.within(batch.id, only.hex() if only else None):
            return self._verify(batch, only)

    def _verify(self, batch: Event, only: bytes | None) -> list[Version] | None:
        inspection = self._inspection
        inspection.covered.add(only.hex() if only else batch.id)
        entry = inspection.entry(batch.id, Batch)
        if entry is None:
            return None
        inspection.entry(entry.manifest.schema_id, SchemaVersion)
        before = inspection.codes.total()
        rows = {row[0]: row for row in inspection.evidence.source.records(entry.number)}
        versions, erased = [], self.erased
        for position, (uid, number) in enumerate(
            zip(batch.uids, batch.versions or repeat(1), strict=False)
        ):
            row = rows.get(position)
            if row is None or row[1:3] != (uid.hex(), number):
                message = f"The chain holds version {number} of this record; the database does not."
                inspection.note("record-missing", uid.hex(), message)
                continue
            del rows[position]
            committed, salt, content, erasure = row[3:]
            if only is None or only == uid:
                # A salt of another length could take in the first bytes of the content.
                opens = (
                    salt
                    and content
                    and len(salt) == SALT_BYTES
                    and commitment(salt, content) == committed
                )
                if not opens or erasure is not None or uid in erased:
                    self._explain(uid, row)
            versions.append(
                Version(uid, number, merkle.leaf_hash(leaf(uid, number, committed)), content, salt)
            )
        inspection.checked["record"] += (
            sum(v.uid == only for v in versions) if only else len(versions)
        )
        for row in rows.values():
            if only is None or row.uid == only.hex():
                note_unregistered(inspection, row)
        if len(versions) == len(batch.uids):
            root = merkle.root([version.leaf_hash for version in versions]).hex()
            if root != entry.manifest.root:
                message = "The batch's records do not hash to its root: a commitment differs."
                inspection.note("batch-altered", batch.id, message, entry.manifest.root, root)
        return versions if inspection.codes.total() == before else None

    def _explain(self, uid: bytes, row: StoredRecord) -> None:
        """For a row that is not simply there and intact."""
        note = self._inspection.note
        if uid in self.erased:
            erasure = self._inspection.entry(self.erased[uid].id, Erasure)
            self._inspection.holders.add(self.erased[uid].id)
            if erasure and (row.salt, row.content, row.erasure) != (None, None, erasure.number):
                note("erasure-unfulfilled", row.uid, "The record is erased on chain, yet stored.")
            self._inspection.checked["erased"] += row.version == 1
        elif row.salt is None or row.content is None or row.erasure is not None:
            self._inspection.note_emptied("record", row.uid, Erasure.kind, row.erasure)
        else:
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
        verifier = RecordVerifier(inspection, batches[0].arguments["portfolio_id"])
        for batch in batches:
            verifier.verify(batch, only=key)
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
    if not (batches or inspection.findings):
        inspection.note("record-unregistered", uid, "No batch on chain holds this record.")
