"""Recalibrating a model. The result is a new model, whose run names its parent."""

from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scoretrail.ledger.decisions.model_failures import require_usable
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.evidence import load_evidence, verified_provenance
from scoretrail.ledger.formats.manifests import RECALIBRATION, Run
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Message
from scoretrail.ledger.records import group_figures, portfolios, snapshots
from scoretrail.ledger.store import outbox
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import MAX_LINE, Provenance
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.automl.eligibility import weights_in
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.statistics import brier, mean, rarer_count
from scoretrail.pipeline.core.versions import library_versions
from scoretrail.pipeline.evaluation.figures import Evaluation, Recalibration
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.evaluation.results import with_results
from scoretrail.pipeline.recalibration import FOLDS, Correction, cross_fitted
from scoretrail.pipeline.services.later import LaterRecords, later_records
from scoretrail.pipeline.services.loans.held_out import ModelTest, rows_of
from scoretrail.pipeline.services.loans.table import dataset_of, outcomes_of
from scoretrail.pipeline.services.loans.withholding import WITHHELD, disclosable
from scoretrail.pipeline.services.prediction import Predictor, everyones_test, seen_in
from scoretrail.pipeline.services.training.artefacts import RunResult, store_files
from scoretrail.pipeline.services.training.requests import RecalibrationRequest

FEWEST_OF_EACH = 20
_UNDOES_INFERENCE = (
    "These PDs are fitted to booked loans. The ranking keeps what reject inference gave it, but "
    "the level no longer allows for applicants of the kind that was declined."
)


class _Corrected(NamedTuple):
    """A correction, with the loans that it was fitted to and the rows that test it."""

    correction: Correction
    snapshot: VerifiedSnapshot
    bad: Ints
    weights: Floats | None
    before: HeldOutRows
    """The test rows with the parent's PDs."""
    after: HeldOutRows
    protocol: str
    cautions: tuple[str, ...] = ()


def recalibrate(home: Home, typed: str, request: RecalibrationRequest, by: str) -> str:
    """Returns the new model's ID. There is no search, so its run starts and ends at once."""
    parent = verified_provenance(home, typed)
    require_usable(home, parent.model.id)
    if len(parent.line) >= MAX_LINE:
        raise BadInput(f"A line has at most {MAX_LINE} models. Recalibrate the first one instead.")
    later = _later_snapshot(home, parent, request, by) if request.rate is None else None
    run = Run(
        portfolio_id=parent.run.portfolio_id,
        snapshot_id=later.id if later else parent.run.snapshot_id,
        by=by,
        actor=home.pseudonyms.actor(by),
        recipe=RECALIBRATION,
        effort=parent.run.effort,
        seed=parent.run.seed,
        settings={"rate": float(request.rate)} if request.rate else {},
        libraries=library_versions(),
        parent_model_id=parent.model.id,
    )
    with load_evidence(home, Extent(records={run.portfolio_id: END})) as evidence:
        made, snapshot = recalibrated(Inspection(evidence), parent, run, later)
    model = store_files(home, run, snapshot, made)(trials=home.artefacts.put("trials", b"[]"))
    with home.writing() as db:
        if later:
            snapshots.commit(home, db, later)
        outbox.enqueue(db, run)
        model_id = outbox.enqueue(db, model).id
        group_figures.withdraw_if_overtaken(home, db, snapshot)
    home.database.finish_scrubbing()
    return model_id


def _later_snapshot(
    home: Home, parent: Provenance, request: RecalibrationRequest, by: str
) -> VerifiedSnapshot:
    predictor = Predictor.of(parent, home.artefacts.read)
    limited = {each.column for each in predictor.population}
    for each in request.rule(parent.schema, needs_outcome=True).where:
        if each.column in limited:
            raise BadInput(
                f"The model's population is already limited by {each.column!r}, and a "
                "recalibration cannot change that. Train a model for those loans."
            )
    portfolios.commit_facts(home, predictor.portfolio_id, by)
    # Loans from before the model's own period are unseen, but they are not later.
    period = request.model_copy(update={"since": request.since or parent.snapshot.rule.since})
    return later_records(home, [predictor], period).snapshot


def recalibrated(
    inspection: Inspection, parent: Provenance, run: Run, later: VerifiedSnapshot | None
) -> tuple[RunResult, VerifiedSnapshot]:
    """What the run makes from the outcomes in `later`, or else from the rate in its settings."""
    predictor = Predictor.of(parent, inspection.evidence.source.artefact)
    if later:
        if not later.outcomes and parent.schema.name("target") != later.schema.name("target"):
            raise BadInput("The portfolio has another target than the model had. Train a new one.")
        rate = None
        unseen = LaterRecords.among(later, inspection, [predictor])
        made = _to_outcomes(predictor, unseen, seen_in(inspection, predictor.id, later), run.seed)
    else:
        rate = float(str(run.settings["rate"]))
        made = _to_rate(predictor, everyones_test(inspection, parent), rate)
    correction, snapshot, before = made.correction, made.snapshot, made.before
    model, inherited = (
        correction.model(predictor.model),
        _inherited(predictor.evaluation(), correction),
    )
    left_out = {
        "used by the parent": len(snapshot.records) - len(made.bad),
        "erased since": snapshot.manifest.rows - len(snapshot.records),
    }
    about = Recalibration(
        parent_model_id=parent.model.id,
        rate=rate,
        **correction._asdict(),
        parent_mean_pd=mean(before.pds, before.weights),
        parent_brier=brier(before.bad, before.pds, before.weights),
    )
    evaluation = inherited.model_copy(
        update={
            "recipe": run.recipe,
            "protocol": made.protocol,
            "run_cautions": [*inherited.run_cautions, *made.cautions],
            "rows": len(made.bad),
            "bads": int(made.bad.sum()),
            "bad_rate": mean(made.bad, made.weights),
            "left_out": snapshot.manifest.left_out | {why: n for why, n in left_out.items() if n},
            "threshold": model.threshold,
            "recalibration": about,
            "maturity": dataset_of(snapshot).maturity,
        }
    )
    baseline = correction.baseline(predictor.baseline)
    after = correction.applications(made.after)
    return RunResult(model, with_results(evaluation, after), after, baseline), snapshot


def _to_outcomes(parent: Predictor, later: LaterRecords, seen: Set[bytes], seed: int) -> _Corrected:
    if rarer_count(later.bad) < FEWEST_OF_EACH:
        raise BadInput(
            f"Recalibrating to outcomes needs {FEWEST_OF_EACH} defaults and {FEWEST_OF_EACH} good "
            f"loans that the model never saw. There are {len(later.bad):,} such loans, and "
            f"{later.bad.sum():,} of them defaulted.{later.others()} Import later outcomes, or "
            + Message("state a long-run default rate with {option.rate}.")
        )
    rows = rows_of(later.snapshot, later.places, parent.evaluation(), later.pds(parent))
    rows = parent.with_applications(rows, later.snapshot, seen)
    correction = Correction.to_outcomes(rows.pds, rows.bad, rows.weights)
    protocol = (
        f"The parent never saw these {len(rows.bad):,} loans. Each was tested with a correction "
        f"that was fitted to the other loans, in {FOLDS} folds. The shipped one fits them all."
    )
    after = cross_fitted(rows, seed)
    made = _Corrected(correction, later.snapshot, rows.bad, rows.weights, rows, after, protocol)
    return made._replace(cautions=(_UNDOES_INFERENCE,)) if parent.evaluation().inference else made


def _to_rate(parent: Predictor, test: ModelTest, rate: float) -> _Corrected:
    snapshot, rows, weights = test.snapshot, disclosable(test).rows, None
    table = parent.inputs_in(snapshot, [parent.weight])
    if parent.weight and parent.weight in table:
        # A recalibrated parent's snapshot may hold a weighted sample beside later loans with none.
        weights = weights_in(table.fillna({parent.weight: 1}), parent.weight)
    correction = Correction.to_rate(
        *_with_erased(test, parent.model.predict_pd(table), weights), rate
    )
    thresholds = tuple(map(correction.pd, rows.thresholds))
    after = replace(rows, pds=correction.pds(rows.pds), thresholds=thresholds, challengers={})
    protocol = "The test rows are the parent's, with the same correction applied to their PDs."
    made = _Corrected(correction, snapshot, outcomes_of(snapshot), weights, rows, after, protocol)
    if not test.erased:
        return made
    caution = (
        f"{test.erased:,} of the parent's test rows have been erased, and {WITHHELD} are left out "
        "to hide them. These figures are of the others, whose bad rate may differ. The parent's "
        "report counts them all."
    )
    return made._replace(cautions=(caution,))


def _with_erased(
    test: ModelTest, pds: Floats, weights: Floats | None
) -> tuple[Floats, Floats | None]:
    """The PDs and weights of the whole snapshot. Erased test rows stand in for all erased records.

    Without them, erasing the riskier loans would raise the PD of everyone else.
    """
    if not test.erased:
        return pds, weights
    each = (test.snapshot.manifest.rows - len(pds)) / test.erased
    if test.evaluation.weighting and test.rows.weights is not None:
        each *= (test.evaluation.weighting.loans - test.rows.weights.sum()) / test.erased
    own = np.ones(len(pds)) if weights is None else weights
    return np.append(pds, test.erased_pds), np.append(own, np.full(test.erased, each))


def _inherited(parent: Evaluation, correction: Correction) -> Evaluation:
    """Without the figures that describe the parent's own PDs. Its report has those."""
    members = [
        each.model_copy(update={"weight": each.weight and correction.slope * each.weight})
        for each in parent.members
    ]
    return parent.model_copy(
        update={
            "effects": [],
            "importance": [],
            "ablation": [],
            "information": [],
            "training": None,
            "inference": None,
            "stage_seconds": {},
            "members": members,
            "scorecard": correction.points(parent.scorecard),
        }
    )
