"""What a run makes from its development. Training commits these, and reproducing compares them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from scoretrail.ledger.formats.held_out import HeldOutPds, row_key
from scoretrail.ledger.formats.manifests import Model, Run, Snapshot
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import outbox
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.development import Development
from scoretrail.pipeline.evaluation.applicants import everyones_readings
from scoretrail.pipeline.evaluation.baseline import Baseline
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.evaluation.fresh_pds import Learnt
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.evaluation.report import render
from scoretrail.pipeline.evaluation.results import without_groups
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.scoring.model import ScoringModel

_LEDGER_STAGES = ("Verifying the snapshot", "Committing the run")


class RunResult(NamedTuple):
    model: ScoringModel
    evaluation: Evaluation
    held_out: HeldOutRows
    baseline: Baseline

    @classmethod
    def of(cls, development: Development, data: Dataset) -> Self:
        table, newest = development.features, None
        if data.dates is not None:
            table = table.join(data.dates)
            newest = (data.dates >= data.dates.quantile(0.8)).to_numpy()
        model, learnt = development.model, Learnt(data.bad, data.weights, development.held_out)
        baseline = Baseline.of(model, model.read(table), newest, data.weights, data.ages, learnt)
        if data.applications:
            readings, weights = everyones_readings(data.applications, model, table)
            applicants = Baseline.of(model, readings, None, weights, data.ages, learnt)
            baseline = baseline.model_copy(update={"applicants": applicants})
        return cls(model, development.evaluation, development.held_out, baseline)


def store_files(
    home: Home,
    run: Run,
    snapshot: VerifiedSnapshot,
    made: RunResult,
    seconds: tuple[float, float] = (0, 0),
) -> Callable[..., Model]:
    """Returns what makes the model's manifest, given the hash of its `trials`."""
    evaluation, run_id = made.evaluation, outbox.id_of(run)
    portfolio, genesis = portfolios.named(home, run.portfolio_id).name, home.registry.genesis
    about = snapshot.manifest, run, run_id, seconds
    files = {
        "baseline": made.baseline.model_dump_json().encode(),
        "file": model_file.dumps(made.model),
        "test_rows": held_out_pds(made.held_out, snapshot).model_dump_json().encode(),
        "report": report_of(portfolio, genesis, evaluation, *about).encode(),
        "evaluation": evaluation.model_dump_json().encode(),
    }
    if evaluation.groups:
        lasting = without_groups(evaluation)
        files["lasting_report"] = report_of(portfolio, genesis, lasting, *about).encode()
        files["lasting_evaluation"] = lasting.model_dump_json().encode()
    return partial(
        Model,
        portfolio_id=run.portfolio_id,
        run_id=run_id,
        features=tuple(evaluation.features),
        aggregates=made.model.aggregates,
        metrics=evaluation.metrics.model_dump(mode="json"),
        file_format=2,
        **{field: home.artefacts.put(field, data) for field, data in files.items()},
    )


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
        **({"Population": ", ".join(snapshot.rule.population)} if snapshot.rule.where else {}),
        **({"Parent model": run.parent_model_id} if run.parent_model_id else {}),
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
