"""Reproducing a model: rebuild its snapshot, train again, and compare all but the timings."""

from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import orjson
from pydantic import TypeAdapter

from scoretrail.ledger.audit import past_audits
from scoretrail.ledger.errors import BadInput, Finding
from scoretrail.ledger.evidence import evidence_of, verified_provenance
from scoretrail.ledger.formats import artefacts, exact_json
from scoretrail.ledger.formats.manifests import SchemaVersion
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify import snapshots
from scoretrail.ledger.verify.evidence import Evidence
from scoretrail.ledger.verify.findings import Verdict
from scoretrail.ledger.verify.inspection import Inspection, require_same_figures
from scoretrail.ledger.verify.provenance import Provenance, provenance_of
from scoretrail.ledger.verify.remarks import Remarks
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.automl.plan import Plan
from scoretrail.pipeline.core.progress import Progress, Trial
from scoretrail.pipeline.core.versions import library_versions
from scoretrail.pipeline.development import develop
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.evaluation.report import without_timings
from scoretrail.pipeline.evaluation.results import without_groups
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.services.loans.table import inputs_of, training_data
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training.artefacts import RunResult, held_out_pds, report_of
from scoretrail.pipeline.services.training.comparison import TOLERANCE, same
from scoretrail.pipeline.services.training.job import Reproduction, ReproductionOutcome
from scoretrail.pipeline.services.training.recalibration import recalibrated

_LIMITS = (
    "Timings were not compared. Neither were the model's approvals, decisions or validations.",
    "This cannot rule out that the whole history was rewritten. An audit with a checkpoint does.",
)
_VERDICTS: dict[ReproductionOutcome, Verdict] = {"reproduced": "verified", "mismatch": "failed"}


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

    def time_left(self, seconds: float) -> None:
        self._progress.time_left(seconds)

    def pulse(self) -> None:
        self._progress.pulse()


class _Committed(NamedTuple):
    """All that a reproduction reads, once it is checked against the chain."""

    provenance: Provenance
    snapshot: VerifiedSnapshot
    files: dict[str, bytes]
    """The model's artefacts, by field."""
    portfolio: str
    genesis: str
    remarks: Remarks
    recalibration: RunResult | None
    """What correcting its parent gives now, if it has a parent and that can still be done."""

    @classmethod
    def of(cls, evidence: Evidence, model_id: str) -> Self:
        inspection = Inspection(evidence)
        provenance = provenance_of(inspection, model_id)
        model = provenance.model
        read, fields = evidence.source.artefact, artefacts.fields_of(model.manifest)
        files = {field: artefacts.checked(model, field, read) for field in fields}
        require_same_figures(model, provenance.snapshot, files["evaluation"])
        snapshot = snapshots.rebuild(inspection, provenance.run.snapshot_id)
        first = evidence.history.of("schema", portfolio_id=model.manifest.portfolio_id)[0]
        name = inspection.require(first.id, SchemaVersion).manifest.name
        made = None
        if provenance.parent:
            later = None if "rate" in provenance.run.settings else snapshot
            with suppress(BadInput, ValueError):
                made, _ = recalibrated(inspection, provenance.parent, provenance.run, later)
        genesis = evidence.registry.genesis
        return cls(provenance, snapshot, files, name, genesis, inspection.remarks, made)


def reproduce(home: Home, typed: str, progress: Progress) -> Reproduction:
    provenance = verified_provenance(home, typed)
    with evidence_of(home, provenance.model.id) as evidence:
        line = [_Committed.of(evidence, each.model.id) for each in provenance.line]
    results = [_reproduced(committed, progress) for committed in line]
    for result in results:
        if result.outcome in ("reproduced", "mismatch"):
            past_audits.remember_reproduction(home, result.model_id, result.findings)
    return _with_parents(*results)


def reproduce_from(evidence: Evidence, model_id: str, progress: Progress) -> Reproduction:
    """From evidence that may come from someone else's server."""
    line = provenance_of(Inspection(evidence), model_id).line
    return _with_parents(
        *(_reproduced(_Committed.of(evidence, each.model.id), progress) for each in line)
    )


def _with_parents(own: Reproduction, *parents: Reproduction) -> Reproduction:
    """A recalibration rests on its parent, so the worst verdict of the line holds."""
    line = (own, *parents)
    worst = max(line, key=lambda each: ("verified", "incomplete", "failed").index(each.verdict))
    return own.model_copy(
        update={
            "verdict": worst.verdict,
            "outcome": worst.outcome,
            "findings": tuple(finding for each in line for finding in each.findings),
            "differs": (*own.differs, *(f"parent {p.model_id[:12]}" for p in parents if p.differs)),
        }
    )


def _reproduced(committed: _Committed, progress: Progress) -> Reproduction:
    provenance, snapshot = committed.provenance, committed.snapshot
    run, id = provenance.run, provenance.model.id
    differs, difference = _train_again(committed, _Recorder(progress))
    false_report = not _report_follows(committed)
    if false_report:
        differs.append("report")

    installed = library_versions()
    libraries = {
        name: (run.libraries.get(name), installed.get(name))
        for name in sorted({*run.libraries, *installed})
        if run.libraries.get(name) != installed.get(name)
    }
    left = len(snapshot.records) + len(snapshot.applications)
    erased = max(snapshot.manifest.held - left, snapshot.context.erased_since)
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
    parts = ", ".join(dict.fromkeys(name.partition(".")[0] for name in differs))
    message = f"{cause}. Training again does not give the committed {parts}."
    findings = (Finding.of(f"reproduction-{outcome}", id, message),) if differs else ()
    return Reproduction(
        model_id=id,
        verdict=_VERDICTS.get(outcome, "incomplete"),
        outcome=outcome,
        findings=findings,
        differs=tuple(differs),
        rows=len(snapshot.records),
        erased=erased,
        largest_difference=difference,
        libraries=libraries,
        limits=(*_LIMITS, *committed.remarks),
    )


def _train_again(given: _Committed, recorder: _Recorder) -> tuple[list[str], float | None]:
    """The names of the parts that differ, and the largest difference in a record's PD."""
    snapshot, entry = given.snapshot, given.provenance.model
    named = {artefacts.file_name(entry.manifest, f): data for f, data in given.files.items()}
    committed, again, gaps = Predictor.of(given.provenance, named.get), None, None
    with suppress(ValueError, LookupError):  # Settings of another release, or too few records left.
        again = given.recalibration if given.provenance.parent else _developed(given, recorder)
        if again:
            before, after = (
                model.predict_pd(inputs_of(snapshot, model, given.provenance.related_tables))
                for model in (committed.model, again.model)
            )
            gaps = before - after
    if again is None or gaps is None:
        return ["model: the run cannot be repeated"], None
    difference, evaluation = float(np.abs(gaps).max()), again.evaluation
    trials = TypeAdapter(list[Trial]).dump_json(recorder.trials)
    agrees = {
        "PDs": difference <= TOLERANCE,
        "model file": same(model_file.specify(committed.model), model_file.specify(again.model)),
        "features": list(entry.manifest.features) == evaluation.features,
        "headline figures": same(entry.manifest.metrics, evaluation.metrics.model_dump()),
        "baseline": same(committed.baseline, again.baseline),
        "trials": same(_untimed_trials(given.files["trials"]), _untimed_trials(trials)),
    }
    if "test_rows" in given.files:
        pds = held_out_pds(again.held_out, snapshot).model_dump()
        agrees["test rows"] = same(_parsed(given.files["test_rows"]), pds)
    stored = _untimed_figures(given.files["evaluation"])
    fresh = _untimed_figures(evaluation.model_dump_json().encode())
    for name in stored | fresh:
        agrees[f"evaluation.{name}"] = same(stored.get(name), fresh.get(name))
    return [name for name, agreed in agrees.items() if not agreed], difference


def _developed(given: _Committed, progress: Progress) -> RunResult:
    plan = Plan.model_validate(given.provenance.run.model_dump(include=set(Plan.model_fields)))
    data = training_data(given.snapshot, plan.settings)
    return RunResult.of(develop(data, plan, progress), data)


def _report_follows(committed: _Committed) -> bool:
    """The page is what a validator signs, so it must show the evaluation and nothing else."""
    provenance, files = committed.provenance, committed.files
    about = committed.snapshot.manifest, provenance.run, provenance.model.manifest.run_id

    def shows(field: str, evaluation: Evaluation) -> bool:
        again = report_of(committed.portfolio, committed.genesis, evaluation, *about)
        return without_timings(files[field].decode()) == without_timings(again)

    with suppress(ValueError, LookupError, ArithmeticError):
        evaluation = exact_json.parse(Evaluation, files["evaluation"])
        if "lasting_report" in files or "lasting_evaluation" in files:
            lasting = exact_json.parse(Evaluation, files["lasting_evaluation"])
            if lasting != without_groups(evaluation) or not shows("lasting_report", lasting):
                return False
        return shows("report", evaluation)
    return False


def _parsed(data: bytes) -> object:
    with suppress(ValueError):
        return orjson.loads(data)
    return None


def _untimed_figures(data: bytes) -> dict[str, object]:
    with suppress(ValueError, TypeError, LookupError):
        figures = orjson.loads(data)
        return {**figures, "stage_seconds": list(figures["stage_seconds"])}
    return {}


def _untimed_trials(data: bytes) -> list[object] | None:
    with suppress(ValueError, TypeError):
        return [{**trial, "seconds": None} for trial in orjson.loads(data)]
    return None
