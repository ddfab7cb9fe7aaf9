"""What a run makes from its development. Training commits these, and reproducing compares them."""

import numpy as np

from scoretrail.ledger.formats.held_out import HeldOutPds, row_key
from scoretrail.ledger.formats.manifests import Run, Snapshot
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.development import Development
from scoretrail.pipeline.evaluation.baseline import Baseline
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.evaluation.report import render

_LEDGER_STAGES = ("Verifying the snapshot", "Committing the run")


def baseline_of(development: Development, data: Dataset) -> Baseline:
    table = data.features if data.dates is None else data.features.join(data.dates)
    newest = None if data.dates is None else (data.dates >= data.dates.quantile(0.8)).to_numpy()
    model = development.model
    return Baseline.of(model, model.read(table), development.evaluation, newest, data.weights)


def held_out_pds(rows: HeldOutRows, snapshot: VerifiedSnapshot) -> HeldOutPds:
    keys = np.array([row_key(snapshot.records[place].salt or b"") for place in rows.places])
    order = np.argsort(keys)
    return HeldOutPds(
        keys=keys[order].tolist(),
        pds=rows.pds[order].tolist(),
        folds=rows.folds[order].tolist(),
        thresholds=rows.thresholds,
        challengers={name: pds[order].tolist() for name, pds in rows.challengers.items()},
    )


def report_of(
    portfolio: str,
    genesis: str,
    evaluation: Evaluation,
    snapshot: Snapshot,
    run: Run,
    run_id: str,
    seconds: tuple[float, float] = (1, 1),
) -> str:
    """`seconds` are those of the ledger's two stages."""
    lineage = {
        "Portfolio": portfolio,
        "Schema": snapshot.schema_id,
        "Snapshot": run.snapshot_id,
        "Root of its records": snapshot.root,
        "Its last batch": snapshot.last_batch_id,
        "Run": run_id,
        "Started by": run.by,
        "Genesis block": genesis,
        "Libraries": ", ".join(f"{name} {run.libraries[name]}" for name in sorted(run.libraries)),
    }
    return render(evaluation, lineage, dict(zip(_LEDGER_STAGES, seconds, strict=True)))
