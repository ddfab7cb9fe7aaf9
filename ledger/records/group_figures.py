"""Withdraws the figures by protected group that count an erased record. See `formats.artefacts`."""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection

from scoretrail.ledger.formats.artefacts import file_name, withdrawable
from scoretrail.ledger.formats.manifests import (
    Batch,
    Erasure,
    Manifest,
    Model,
    Snapshot,
    Validation,
)
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries, versions
from scoretrail.ledger.store.database import note_withdrawal
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot


def withdraw(home: Home, db: Connection, portfolio_id: str, uids: Collection[str]) -> None:
    """The files are replaced when the database is next scrubbed."""
    for entry in counting(home, db, portfolio_id, uids):
        for field in withdrawable(entry.manifest):
            note_withdrawal(db, file_name(entry.manifest, field))


def counting(
    home: Home, db: Connection, portfolio_id: str, uids: Collection[str]
) -> Iterator[Entry[Manifest]]:
    """The models and validations whose figures by group still count one of these records."""
    standing = [
        entry
        for entry in entries.find(db, (Model, Validation), portfolio_id=portfolio_id)
        if withdrawable(entry.manifest) != home.artefacts.withdrawn(entry)
    ]
    if not standing:
        return
    found = (versions.of_uids(db, page).values() for page in entries.in_pages(uids))
    places = [each.place for page in found for history in page for each in history]
    batch_ids = {n: entries.linked(db, Batch, n).id for n in {place.batch for place in places}}
    for entry in standing:
        snapshot_id = entry.manifest.figures_snapshot(entries.Linked(db).lookup) or ""
        snapshot = entries.linked(db, Snapshot, snapshot_id)
        members = Members.decode(home.artefacts.get(snapshot, "members"))
        if any(members.holds(batch_ids[place.batch], place.position) for place in places):
            yield entry


def withdraw_if_overtaken(home: Home, db: Connection, snapshot: VerifiedSnapshot) -> None:
    """For a model that has just been added: a record may have been erased while it trained."""
    portfolio_id = snapshot.manifest.portfolio_id
    if {id for _, id, _ in entries.listed(db, Erasure, portfolio_id)} - snapshot.context.erasures:
        used = {record.uid.hex() for record in (*snapshot.records, *snapshot.applications)}
        withdraw(home, db, portfolio_id, used & versions.erased_uids(db, portfolio_id))
