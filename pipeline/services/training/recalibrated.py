"""What a recalibration's run makes. Recalibrating commits it, and reproducing compares it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.manifests import Run
from scoretrail.ledger.messages import Message
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import Provenance
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.statistics import mean
from scoretrail.pipeline.evaluation.figures import Evaluation, Recalibration
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.evaluation.results import with_results
from scoretrail.pipeline.recalibration import FOLDS, Correction, cross_fitted
from scoretrail.pipeline.services.later import LaterRecords
from scoretrail.pipeline.services.loans.held_out import ModelTest, rows_of
from scoretrail.pipeline.services.loans.table import columns_of, dataset_of, table_of, weights_of
from scoretrail.pipeline.services.loans.withholding import WITHHELD, disclosable
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training.artefacts import RunResult

FEWEST_OF_EACH = 20


def recalibrated(
    inspection: Inspection, parent: Provenance, run: Run, later: VerifiedSnapshot | None
) -> tuple[RunResult, VerifiedSnapshot]:
    """To the outcomes in `later`, or else to the rate in the run's settings."""
    predictor = Predictor.of(parent, inspection.evidence.source.artefact)
    earlier, rate = predictor.evaluation(), None if later else float(str(run.settings["rate"]))
    if later:
        _require_same_default(parent, later)
        snapshot = later
        before = _later_rows(LaterRecords.among(later, inspection, [predictor]), predictor)
        correction = Correction.to_outcomes(before.pds, before.bad, before.weights)
        rows, bad, weights = cross_fitted(before, run.seed), before.bad, before.weights
        left_out = {"used by the parent": len(snapshot.records) - len(bad)}
        protocol = (
            f"The parent never saw these {len(bad):,} loans. Each was tested with a correction "
            f"that was fitted to the other loans, in {FOLDS} folds. The shipped one fits them all."
        )
    else:
        assert rate
        test = ModelTest.within(inspection, parent)
        snapshot, before, left_out = test.snapshot, disclosable(test).rows, {}
        table = columns_of(snapshot, [*predictor.model.inputs, predictor.weight])
        bad, weights = np.array(table_of(snapshot, [])[1]), _all_or_none(table, predictor.weight)
        book = _with_erased(test, predictor.model.predict_pd(table), weights)
        correction = Correction.to_rate(*book, rate)
        thresholds = tuple(map(correction.pd, before.thresholds))
        rows = replace(
            before, pds=correction.pds(before.pds), thresholds=thresholds, challengers={}
        )
        protocol = "The test rows are the parent's, with the same correction applied to their PDs."
        if test.erased:
            caution = (
                f"{test.erased:,} of the parent's test rows have been erased, and {WITHHELD} are "
                "left out to hide them. These figures are of the others, whose bad rate may "
                "differ. The parent's report counts them all."
            )
            earlier = earlier.model_copy(update={"run_cautions": [*earlier.run_cautions, caution]})
    left_out["erased since"] = snapshot.manifest.rows - len(snapshot.records)
    model = correction.model(predictor.model)
    about = Recalibration(
        parent_model_id=parent.model.id,
        rate=rate,
        **correction._asdict(),
        parent_mean_pd=mean(before.pds, before.weights),
        parent_brier=mean((before.pds - before.bad) ** 2, before.weights),
    )
    evaluation = _inherited(earlier, correction).model_copy(
        update={
            "recipe": run.recipe,
            "protocol": protocol,
            "rows": len(bad),
            "bads": int(bad.sum()),
            "bad_rate": mean(bad, weights),
            "left_out": snapshot.manifest.left_out | {why: n for why, n in left_out.items() if n},
            "threshold": model.threshold,
            "recalibration": about,
            "maturity": dataset_of(snapshot).maturity,
        }
    )
    baseline = correction.baseline(predictor.baseline)
    return RunResult(model, with_results(evaluation, rows), rows, baseline), snapshot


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


def _all_or_none(table: pd.DataFrame, name: str | None) -> Floats | None:
    """A recalibrated parent's snapshot may hold a weighted sample beside later loans with none."""
    return weights_of(table.fillna({name: 1}), name) if name else None


def _later_rows(later: LaterRecords, predictor: Predictor) -> HeldOutRows:
    if np.bincount(later.bad, minlength=2).min() < FEWEST_OF_EACH:
        raise BadInput(
            f"Recalibrating to outcomes needs {FEWEST_OF_EACH} defaults and {FEWEST_OF_EACH} good "
            f"loans that the model never saw. There are {len(later.bad):,} such loans, and "
            f"{later.bad.sum():,} of them defaulted.{later.others()} Import later outcomes, or "
            + Message("state a long-run default rate with {option.rate}.")
        )
    return rows_of(later.snapshot, later.places, predictor.evaluation(), later.pds(predictor))


def _require_same_default(parent: Provenance, later: VerifiedSnapshot) -> None:
    if parent.schema.name("target") != later.schema.name("target"):
        raise BadInput("The portfolio has another target than the model had. Train a new one.")


def _inherited(parent: Evaluation, correction: Correction) -> Evaluation:
    """Without the figures that describe the parent's own PDs. Its report has those."""
    members = [
        each.model_copy(update={"weight": each.weight and correction.slope * each.weight})
        for each in parent.members
    ]
    dropped = {
        name: list[object]() for name in ("effects", "importance", "ablation", "information")
    }
    scorecard = correction.points(parent.scorecard)
    return parent.model_copy(
        update={
            **dropped,
            "training": None,
            "stage_seconds": {},
            "members": members,
            "scorecard": scorecard,
        }
    )
