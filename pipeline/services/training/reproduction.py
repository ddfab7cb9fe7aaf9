"""Reproducing a model: rebuild its snapshot, train again, and compare all but the timings."""

from contextlib import suppress

import numpy as np
import orjson
from pydantic import TypeAdapter

from scoretrail.ledger.audit import past_audits
from scoretrail.ledger.errors import Finding
from scoretrail.ledger.evidence import load_evidence, verified_provenance
from scoretrail.ledger.formats import exact_json
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify import snapshots
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import Provenance
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.automl.plan import Plan
from scoretrail.pipeline.core.progress import Progress, Trial
from scoretrail.pipeline.core.versions import library_versions
from scoretrail.pipeline.development import develop
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.evaluation.report import without_timings
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.table import dataset_of, table_of
from scoretrail.pipeline.services.training.artefacts import baseline_of, report_of
from scoretrail.pipeline.services.training.comparison import TOLERANCE, same
from scoretrail.pipeline.services.training.job import Reproduction, ReproductionOutcome

_LIMITS = (
    "Timings were not compared. Neither were the model's approvals, decisions or validations.",
    "With no checkpoint, this cannot rule out that the whole history was rewritten. An audit "
    "against one does.",
)


class _Recorder(Progress):
    def __init__(self, progress: Progress) -> None:
        self._progress, self.trials = progress, list[Trial]()

    def stage(self, name: str, total: int | None = None) -> None:
        self._progress.stage(name, total)

    def step(self) -> None:
        self._progress.step()

    def trial(self, trial: Trial) -> None:
        self.trials.append(trial)
        self._progress.trial(trial)

    def pulse(self) -> None:
        self._progress.pulse()


def reproduce(home: Home, typed: str, progress: Progress) -> Reproduction:
    provenance = verified_provenance(home, typed)
    run, id = provenance.run, provenance.model.id
    with load_evidence(home) as evidence:
        snapshot = snapshots.rebuild(inspection := Inspection(evidence), run.snapshot_id)
    differs, difference = _train_again(home, provenance, snapshot, _Recorder(progress))
    false_report = not _report_follows(home, provenance, snapshot)
    differs += ["report"] * false_report

    installed = library_versions()
    libraries = {
        name: (run.libraries.get(name), installed.get(name))
        for name in sorted({*run.libraries, *installed})
        if run.libraries.get(name) != installed.get(name)
    }
    erased = max(snapshot.manifest.rows - len(snapshot.records), snapshot.context.erased_since)
    outcome: ReproductionOutcome
    if not differs:
        outcome, cause = "reproduced", ""
    elif false_report and "scoretrail" not in libraries:
        outcome, cause = "mismatch", "The report does not show the committed figures"
    elif erased:
        outcome, cause = "records-erased", f"{erased:,} of its records have been erased since"
    elif libraries:
        outcome, cause = "libraries-differ", f"It was trained with another {', '.join(libraries)}"
    else:
        outcome, cause = "mismatch", "Its records, settings and libraries are the same"
    message = f"Training again does not give the committed {', '.join(differs)}. {cause}."
    findings = (Finding.of(f"reproduction-{outcome}", id, message),) if differs else ()
    if outcome in ("reproduced", "mismatch"):
        past_audits.remember_reproduction(home, id, findings)
    return Reproduction(
        model_id=id,
        verdict="verified" if not differs else "failed" if outcome == "mismatch" else "incomplete",
        outcome=outcome,
        findings=findings,
        differs=tuple(differs),
        rows=len(snapshot.records),
        erased=erased,
        largest_difference=difference,
        libraries=libraries,
        limits=(*_LIMITS, *inspection.remarks),
    )


def _train_again(
    home: Home, provenance: Provenance, snapshot: VerifiedSnapshot, recorder: _Recorder
) -> tuple[list[str], float | None]:
    """The names of the parts that differ, and the largest difference in a record's PD."""
    entry, committed = provenance.model, Predictor.of(provenance, home.artefacts.read)
    try:
        plan = Plan.model_validate(provenance.run.model_dump(include=set(Plan.model_fields)))
        again = develop(data := dataset_of(snapshot), plan, recorder)
        table, _ = table_of(snapshot, snapshot.schema.columns)
        gaps = committed.model.predict_pd(table) - again.model.predict_pd(table)
    except (ValueError, LookupError):  # Settings of another release, or too few records left.
        return ["model: the run cannot be repeated"], None
    difference, evaluation = float(np.abs(gaps).max()), again.evaluation
    trials = TypeAdapter(list[Trial]).dump_json(recorder.trials)
    agrees = {
        "PDs": difference <= TOLERANCE,
        "model file": same(*map(model_file.specify, (committed.model, again.model))),
        "features": list(entry.manifest.features) == evaluation.features,
        "headline figures": same(entry.manifest.metrics, evaluation.metrics.model_dump()),
        "baseline": same(committed.baseline, baseline_of(again, data)),
        "trials": same(*map(_untimed_trials, (home.artefacts.get(entry, "trials"), trials))),
    }
    stored, fresh = map(
        _untimed_figures,
        (home.artefacts.get(entry, "evaluation"), evaluation.model_dump_json().encode()),
    )
    for name in stored | fresh:
        agrees[f"evaluation.{name}"] = same(stored.get(name), fresh.get(name))
    return [name for name, agreed in agrees.items() if not agreed], difference


def _report_follows(home: Home, provenance: Provenance, snapshot: VerifiedSnapshot) -> bool:
    """The page is what a validator signs, so it must show the evaluation and nothing else."""
    entry = provenance.model
    page, figures = (home.artefacts.get(entry, field) for field in ("report", "evaluation"))
    with suppress(ValueError, LookupError, ArithmeticError):
        evaluation, run_id = exact_json.parse(Evaluation, figures), entry.manifest.run_id
        again = report_of(home, evaluation, snapshot.manifest, provenance.run, run_id)
        return without_timings(page.decode()) == without_timings(again)
    return False


def _untimed_figures(data: bytes) -> dict[str, object]:
    with suppress(ValueError, TypeError, LookupError):
        figures = orjson.loads(data)
        return {**figures, "stage_seconds": list(figures["stage_seconds"])}
    return {}


def _untimed_trials(data: bytes) -> list[object] | None:
    with suppress(ValueError, TypeError):
        return [{**trial, "seconds": None} for trial in orjson.loads(data)]
    return None
