"""Checks a portfolio's stored records against its batches on the chain, in both directions.

It proves that every record that the chain lists is stored as it was committed, or is erased both
there and here, and that the store holds no other record. It takes the chain's events from
`history`. It takes each UID on trust, since only the lender's secret ties one to a loan.
"""

import datetime
from collections import defaultdict
from collections.abc import Set
from functools import partial
from itertools import count, pairwise, repeat
from typing import NamedTuple

import orjson

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import SALT_BYTES, commitment, leaf
from scoretrail.ledger.formats.manifests import Amendment, Batch, Erasure, SchemaVersion
from scoretrail.ledger.formats.row_batches import ROW_BATCH_KINDS
from scoretrail.ledger.formats.stored import Entry, StoredRecord
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection

FIRST_VERSION = 1
PLACEHOLDER = "erased at once, as for an applicant with no loan"
"""What a result calls one of the `placeholders`."""
_AT_ONCE = datetime.timedelta(minutes=1)
_NO_ROW = StoredRecord(0, "", 0, b"", None, None, None)
_BATCH_KINDS = (Batch.kind, Amendment.kind)


class Version(NamedTuple):
    """One version of a record, proved to be in its batch."""

    uid: bytes
    number: int
    leaf_hash: bytes
    content: bytes | None
    """The very bytes that were hashed, or None once the record is erased."""
    salt: bytes | None

    def values(self) -> dict[str, str]:
        """By column. An erased record has none."""
        values: dict[str, str] = orjson.loads(self.content or b"{}")
        return values


_as_version = partial(tuple.__new__, Version)
"""Three times as fast as the constructor, which a full audit would call for every record."""


class RecordVerifier:
    """Checks the batches of one portfolio."""

    def __init__(self, inspection: Inspection, portfolio_id: str) -> None:
        self._inspection = inspection
        self.batches = inspection.history.of(*_BATCH_KINDS, portfolio_id=portfolio_id)
        self.erasures = inspection.history.of(Erasure.kind, portfolio_id=portfolio_id)
        self.erased = {uid: erasure for erasure in self.erasures for uid in erasure.uids}
        """For each erased UID, its erasure."""
        self.replaced = {
            (uid, number - 1): amendment.order
            for amendment in self.batches
            if amendment.versions
            for uid, number in zip(amendment.uids, amendment.versions, strict=True)
        }
        """For each UID and version that was amended, the amendment's place on the chain."""

    def placeholders(self) -> set[bytes]:
        """The UIDs of the batches that the portfolio's very next change of records erased whole.

        Erasing an applicant who has no loan registers such an empty record, to bar later tapes.
        """
        changes = sorted([*self.batches, *self.erasures], key=lambda each: each.order)
        return {
            uid
            for batch, following in pairwise(changes)
            if batch.kind == Batch.kind and following.kind == Erasure.kind
            if batch.anchor.time + _AT_ONCE >= following.anchor.time
            if set(batch.uids) <= set(following.uids)
            for uid in batch.uids
        }

    def verify(self, batch: Event, only: bytes | None = None) -> list[Version] | None:
        """The batch's records in order, or None if there was a finding.

        `only` is the UID of one record to check. The others then serve just to rebuild the root.
        """
        inspection = self._inspection
        only_uid = only.hex() if only else None
        with inspection.within(batch.id, only_uid):
            inspection.covered.add(only_uid or batch.id)
            entry = inspection.entry(batch.id, Batch)
            if entry is None:
                return None
            inspection.entry(entry.manifest.schema_id, SchemaVersion)
            findings_before = inspection.codes.total()
            rows = inspection.evidence.source.records(entry.number)
            versions = self._check_rows(batch, rows, only)
            if len(versions) == len(batch.uids):
                self._check_root(entry, versions)
            return versions if inspection.codes.total() == findings_before else None

    def contents(self, uids: Set[bytes]) -> dict[bytes, list[bytes]]:
        """The content of every version of these records. Only their own batches are read."""
        contents = defaultdict(list)
        for batch in self.batches:
            if uids.isdisjoint(batch.uids):
                continue
            for version in self.verify(batch) or ():
                if version.uid in uids and version.content is not None:
                    contents[version.uid].append(version.content)
        self._inspection.require_sound()
        return dict(contents)

    def _check_rows(
        self, batch: Event, rows: list[StoredRecord], only: bytes | None
    ) -> list[Version]:
        """Each UID that the chain lists has its row in the same position, and no row is left.

        The row's salt and content give its commitment, unless the chain has its erasure.
        """
        inspection, erased = self._inspection, self.erased
        unmatched = {row[0]: row for row in rows}
        listed = zip(count(), batch.uids, batch.versions or repeat(FIRST_VERSION))
        versions = []
        for position, uid, number in listed:
            row = unmatched.pop(position, _NO_ROW)
            _, stored_uid, stored_number, committed, salt, content, erasure = row
            if stored_uid != uid.hex() or stored_number != number:
                message = f"The chain holds version {number} of this record; the database does not."
                inspection.note("record-missing", uid.hex(), message)
                if row is not _NO_ROW:
                    unmatched[position] = row
                continue
            leaf_hash = merkle.leaf_hash(leaf(uid, number, committed))
            versions.append(_as_version((uid, number, leaf_hash, content, salt)))
            if only is not None and only != uid:
                continue
            if uid in erased:
                self._check_emptied(row, erased[uid])
            elif salt is None or content is None or erasure is not None:
                inspection.note_emptied("record", stored_uid, Erasure.kind, erasure)
            # A longer salt could take in the content's first bytes, and still give the same hash.
            elif commitment(salt, content) != committed or len(salt) != SALT_BYTES or not content:
                message = f"Version {number} of the record is not what was committed."
                observed = commitment(salt, content)
                inspection.note("record-altered", stored_uid, message, committed, observed)
        checked = versions if only is None else [each for each in versions if each.uid == only]
        inspection.checked["record"] += len(checked)
        for row in unmatched.values():
            if only is None or row.uid == only.hex():
                _note_unregistered(inspection, row)
        return versions

    def _check_emptied(self, row: StoredRecord, erasure: Event) -> None:
        """A record that is erased on chain has no salt or content left, and names its erasure."""
        inspection = self._inspection
        entry = inspection.entry(erasure.id, Erasure)
        inspection.holders.add(erasure.id)
        is_empty = row.salt is None and row.content is None
        if entry and not (is_empty and row.erasure == entry.number):
            message = "The record is erased on chain, yet stored."
            inspection.note("erasure-unfulfilled", row.uid, message)
        if row.version == FIRST_VERSION:
            inspection.checked["erased"] += 1

    def _check_root(self, batch: Entry[Batch], versions: list[Version]) -> None:
        """The rows' commitments hash to the root that the chain holds."""
        root = merkle.root([version.leaf_hash for version in versions]).hex()
        if root != batch.manifest.root:
            message = "The batch's records do not hash to its root: a commitment differs."
            self._inspection.note("batch-altered", batch.id, message, batch.manifest.root, root)


def check_strays(inspection: Inspection) -> None:
    """Every stored row belongs to a batch that is on the chain, or is waiting to be sent."""
    evidence = inspection.evidence
    known_numbers = {
        row.number
        for id, row in evidence.manifests.items()
        if row.kind in (*_BATCH_KINDS, *ROW_BATCH_KINDS)
        if id in inspection.history.events or id in evidence.pending
    }
    for number in evidence.source.strays().batches - known_numbers:
        for row in evidence.source.records(number):
            _note_unregistered(inspection, row)


def check_record(inspection: Inspection, uid: str) -> None:
    """Check every version that the chain or the store has of one record."""
    raw_uid = bytes.fromhex(uid)
    # Searching the packed bytes is fast, but could match across two UIDs.
    batches = [
        batch
        for batch in inspection.history.of(*_BATCH_KINDS)
        if raw_uid in batch.packed_uids and raw_uid in batch.uids
    ]
    if batches:
        verifier = RecordVerifier(inspection, batches[0].arguments["portfolio_id"])
        for batch in batches:
            verifier.verify(batch, only=raw_uid)
    _check_not_stored_elsewhere(inspection, uid, {batch.id for batch in batches})
    if not batches and not inspection.findings:
        inspection.note("record-unregistered", uid, "No batch on chain holds this record.")


def _check_not_stored_elsewhere(inspection: Inspection, uid: str, batch_ids: Set[str]) -> None:
    """The store has the record only in these batches, in which the chain lists it."""
    evidence = inspection.evidence
    id_by_number = {row.number: row.id for row in evidence.manifests.values()}
    for number in evidence.source.matches(uid).records.get(uid, ()):
        batch_id = id_by_number.get(number)
        if batch_id in batch_ids:
            continue
        if batch_id in evidence.pending and batch_id not in inspection.history.events:
            inspection.entry(batch_id, Batch)  # This notes that the batch is pending.
            continue
        for row in evidence.source.records(number):
            if row.uid == uid:
                _note_unregistered(inspection, row)


def _note_unregistered(inspection: Inspection, row: StoredRecord) -> None:
    message = f"The database holds version {row.version} of this record in no batch on chain."
    inspection.note("record-unregistered", row.uid, message)
