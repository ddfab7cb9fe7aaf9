"""Reproducing a model: rebuild its snapshot by its rule, train again, and compare the PDs."""

import numpy as np

from scoretrail.ledger.audit import snapshots
from scoretrail.ledger.audit.gathering import gather
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.audit.provenance import verified_provenance
from scoretrail.ledger.errors import Finding
from scoretrail.ledger.home import Home
from scoretrail.pipeline.development import develop
from scoretrail.pipeline.ledgered.job import Outcome, Reproduction
from scoretrail.pipeline.ledgered.prediction import Predictor
from scoretrail.pipeline.ledgered.table import dataset_of, table_of
from scoretrail.pipeline.plan import Plan
from scoretrail.pipeline.progress import Progress
from scoretrail.pipeline.versions import library_versions

TOLERANCE = 1e-9


def reproduce(home: Home, typed: str, progress: Progress) -> Reproduction:
    provenance = verified_provenance(home, typed)
    run, committed = provenance.run, Predictor.of(provenance, home.artefacts.read).model
    with gather(home) as evidence:
        snapshot = snapshots.rebuild(Inspection(evidence), run.snapshot_id)
    plan = Plan.model_validate(run.model_dump(include=set(Plan.model_fields)))
    again = develop(dataset_of(snapshot), plan, progress)
    inputs = {*committed.inputs, *again.model.inputs}
    table, _ = table_of(snapshot, [c for c in snapshot.schema.columns if c.name in inputs])
    difference = float(np.abs(committed.predict_pd(table) - again.model.predict_pd(table)).max())
    auc = provenance.model.manifest.metrics["auc"]
    same_auc = isinstance(auc, float) and abs(auc - again.evaluation.metrics.auc) <= TOLERANCE

    installed = library_versions()
    libraries = {
        name: (run.libraries.get(name), installed.get(name))
        for name in sorted({*run.libraries, *installed})
        if run.libraries.get(name) != installed.get(name)
    }
    erased = snapshot.manifest.rows - len(snapshot.records)
    outcome: Outcome
    if difference <= TOLERANCE and same_auc:
        outcome, cause = "reproduced", ""
    elif erased:
        outcome, cause = "records-erased", f"{erased:,} of its records have been erased since"
    elif libraries:
        outcome, cause = "libraries-differ", f"it was trained with another {', '.join(libraries)}"
    else:
        outcome, cause = "mismatch", "its records, settings and libraries are the same"
    finding = Finding(
        code=f"reproduction-{outcome}",
        subject=provenance.model.id,
        message=f"Training again gives PDs that differ by up to {difference:.2g}; {cause}.",
        expected=f"AUC {auc}",
        observed=f"AUC {again.evaluation.metrics.auc}",
    )
    return Reproduction(
        model_id=provenance.model.id,
        verdict="verified" if not cause else "failed" if outcome == "mismatch" else "incomplete",
        outcome=outcome,
        findings=(finding,) if cause else (),
        rows=len(snapshot.records),
        erased=erased,
        largest_difference=difference,
        libraries=libraries,
    )
