"""A model's test rows as CSV. They leave only after the chain holds who took them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TextIO

from scoretrail.ledger.decisions.model_failures import require_usable
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.manifests import Export
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import outbox
from scoretrail.ledger.tapes.writer import write_csv
from scoretrail.pipeline.evaluation.fairness import labels_of
from scoretrail.pipeline.evaluation.segments import segment_labels, vintage_labels
from scoretrail.pipeline.services.committee.figures import RowsExport
from scoretrail.pipeline.services.loans.held_out import ModelTest
from scoretrail.pipeline.services.loans.withholding import disclosable


@dataclass(frozen=True)
class Exported:
    summary: RowsExport
    test: ModelTest

    def write(self, out: TextIO) -> None:
        rows, records = self.test.rows, self.test.records
        columns: dict[str, Sequence[object]] = {"uid": [record.uid.hex() for record in records]}
        values = [record.values() for record in records]
        for name in self.test.snapshot.schema.names("key"):
            columns[f"key:{name}"] = [each.get(name) for each in values]
        columns |= {
            "bad": rows.bad.tolist(),
            "pd": rows.pds.tolist(),
            "weight": [1] * len(records) if rows.weights is None else rows.weights.tolist(),
            "fold": rows.folds.tolist(),
            "threshold": [rows.thresholds[fold] for fold in rows.folds],
        }
        if rows.dates is not None:
            columns["originated"] = rows.dates.dt.strftime("%Y-%m-%d").fillna("").tolist()
            columns["vintage"] = vintage_labels(rows.dates).tolist()
        for column, cells in rows.segments.items():
            columns[f"segment:{column}"] = segment_labels(cells).tolist()
        for column, cells in rows.protected.items():
            columns[f"group:{column}"] = labels_of(cells).tolist()
        columns |= {f"pd:{name}": pds.tolist() for name, pds in rows.challengers.items()}
        write_csv(out, list(columns), zip(*columns.values(), strict=True))


def export(home: Home, typed: str, by: str) -> Exported:
    """On chain, it is an export of the model's snapshot."""
    provenance = verified_provenance(home, typed)
    require_usable(home, provenance.model.id)
    test = disclosable(ModelTest.of(home, provenance))
    manifest = Export(
        portfolio_id=provenance.snapshot.portfolio_id,
        snapshot_id=provenance.run.snapshot_id,
        rows=len(test.rows.bad),
        by=by,
        actor=home.pseudonyms.actor(by),
    )
    with home.writing() as db:
        export_id = outbox.enqueue(db, manifest).id
    summary = RowsExport(
        export_id=export_id,
        model_id=provenance.model.id,
        snapshot_id=manifest.snapshot_id,
        rows=len(test.rows.bad),
        erased=test.erased,
        withheld=test.withheld,
    )
    return Exported(summary, test)
