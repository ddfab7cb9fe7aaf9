"""Exports: verified records leave only after the chain holds who took which."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

from scoretrail.ledger.formats.manifests import Export
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import snapshots
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.store import outbox
from scoretrail.ledger.tapes.writer import write_csv
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot


@dataclass(frozen=True)
class Exported:
    id: str
    snapshot: VerifiedSnapshot

    def write(self, out: TextIO, *, with_uids: bool = False) -> None:
        """Without UIDs, the file imports again as duplicates."""
        names = self.snapshot.schema.names()
        headers = ["uid", "version", *names] if with_uids else names
        write_csv(out, headers, self._rows(names, with_uids=with_uids))

    def _rows(self, names: Sequence[str], *, with_uids: bool) -> Iterator[list[object]]:
        for record in self.snapshot.records:
            cells = map(record.values().get, names)
            yield [record.uid.hex(), record.number, *cells] if with_uids else list(cells)


def export(home: Home, name: str, period: Period, by: str) -> Exported:
    """The current version of every record that is not erased."""
    snapshot = snapshots.verified(home, name, period, needs_outcome=False)
    manifest = Export(
        portfolio_id=snapshot.manifest.portfolio_id,
        snapshot_id=snapshot.id,
        by=by,
        actor=home.pseudonyms.actor(by),
    )
    with home.writing() as db:
        snapshots.commit(home, db, snapshot)
        return Exported(outbox.enqueue(db, manifest).id, snapshot)
