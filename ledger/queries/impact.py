"""What records were used for: the snapshots that hold them, and what was made from those."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from sqlalchemy import Connection

from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.manifests import Batch, Export, Model, Run, Snapshot
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.model_exports import AnyModelExport
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries, versions
from scoretrail.ledger.store.subjects import resolve_uid
from scoretrail.ledger.store.versions import Place

MAX_LISTED = 100


class ChangedRecord(Frozen):
    uid: str
    version: int
    """The version that was used."""
    change: Literal["amended", "erased"]


class Affected(Frozen):
    portfolio: str
    snapshot_id: str
    rows: int
    amended: int
    erased: int
    records: tuple[ChangedRecord, ...]
    """The first hundred."""
    models: tuple[str, ...]
    exports: tuple[str, ...]
    """Of its records."""
    model_exports: tuple[str, ...]


class Impact(Frozen):
    snapshots: tuple[Affected, ...]
    models: tuple[str, ...]


def snapshots_holding(
    home: Home, db: Connection, portfolio_id: str, places: Sequence[Place]
) -> Iterator[tuple[Entry[Snapshot], list[Place]]]:
    """Each snapshot that holds any of these versions, with those that it holds."""
    if not places:
        return
    batch_ids = {n: entries.linked(db, Batch, n).id for n in {place.batch for place in places}}
    for snapshot in entries.find(db, Snapshot, portfolio_id=portfolio_id):
        members = Members.decode(home.artefacts.get(snapshot, "members"))
        if held := [p for p in places if members.holds(batch_ids[p.batch], p.position)]:
            yield snapshot, held


def impact(home: Home, subject: str | None = None, among: Collection[str] | None = None) -> Impact:
    """The snapshots and models that used a record which has since been amended or erased.

    `subject` limits it to a portfolio, or to the record with that UID.
    """
    with home.database.reading() as db:
        chosen, uid = portfolios.everything(db, among), None
        if subject and ids.is_prefix(subject) and not portfolios.find(db, subject):
            uid = resolve_uid(db, subject)
        elif subject:
            chosen = [portfolios.get(db, subject)]
        affected: list[Affected] = []
        for each in chosen:
            outdated = versions.outdated(db, each.id, uid)
            if holding := list(snapshots_holding(home, db, each.id, outdated)):
                runs = entries.find(db, Run, portfolio_id=each.id)
                affected += (_affected(db, each.name, runs, *found) for found in holding)
    models = tuple(dict.fromkeys(model for snapshot in affected for model in snapshot.models))
    return Impact(snapshots=tuple(affected), models=models)


def _models_from(db: Connection, runs: Sequence[Entry[Run]], snapshot_id: str) -> tuple[str, ...]:
    """With their recalibrations, which keep all that the parent learnt. A parent comes first."""
    models: list[str] = []
    for run in runs:
        if run.manifest.snapshot_id == snapshot_id or run.manifest.parent_model_id in models:
            models += (model.id for model in entries.find(db, Model, parent_id=run.id))
    return tuple(models)


def _affected(
    db: Connection,
    portfolio: str,
    runs: Sequence[Entry[Run]],
    snapshot: Entry[Snapshot],
    held: Sequence[Place],
) -> Affected:
    models = _models_from(db, runs, snapshot.id)
    erased = sum(place.erased for place in held)
    return Affected(
        portfolio=portfolio,
        snapshot_id=snapshot.id,
        rows=snapshot.manifest.rows,
        amended=len(held) - erased,
        erased=erased,
        records=tuple(
            ChangedRecord(uid=p.uid, version=p.version, change="erased" if p.erased else "amended")
            for p in held[:MAX_LISTED]
        ),
        models=models,
        exports=tuple(export.id for export in entries.find(db, Export, parent_id=snapshot.id)),
        model_exports=tuple(
            e.id for id in models for e in entries.find(db, AnyModelExport, parent_id=id)
        ),
    )
