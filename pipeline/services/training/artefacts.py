"""What a run makes from its development. Training commits these, and reproducing compares them."""

from scoretrail.ledger.formats.manifests import Run, Snapshot
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.development import Development
from scoretrail.pipeline.evaluation.baseline import Baseline
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.evaluation.report import render

_LEDGER_STAGES = ("Verifying the snapshot", "Committing the run")


def baseline_of(development: Development, data: Dataset) -> Baseline:
    table = data.features if data.dates is None else data.features.join(data.dates)
    newest = None if data.dates is None else (data.dates >= data.dates.quantile(0.8)).to_numpy()
    model = development.model
    return Baseline.of(model, model.read(table), development.evaluation, newest)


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
