"""Validation: a model, and the live one beside it, on records that neither was trained on."""

import numpy as np
import pandas as pd

from scoretrail.ledger.audit.gathering import gather
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.audit.provenance import trained_on
from scoretrail.ledger.decisions.reviews import service_of
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.manifests import Validation
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import snapshots
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.store import entries, outbox
from scoretrail.pipeline.arrays import Floats, Ints
from scoretrail.pipeline.ledgered.prediction import Predictor
from scoretrail.pipeline.ledgered.table import table_of
from scoretrail.pipeline.monitoring import assessment
from scoretrail.pipeline.monitoring.figures import Result, Showing, ValidationView
from scoretrail.pipeline.validation.statistics import delong_p


def validate(home: Home, typed: str, period: Period, by: str) -> ValidationView:
    """Test on the portfolio's later records, and commit the result with its snapshot."""
    model = Predictor.open(home, typed)
    with home.database.reading() as db:
        service = service_of(db)
    review, models = service.live.get(model.portfolio_id), [model]
    if review and review.manifest.model_id != model.id:
        models.append(Predictor.open(home, review.manifest.model_id))
    snapshot = snapshots.verified(home, model.portfolio_id, period, needs_outcome=True)
    uids = {record.uid for record in snapshot.records}
    with gather(home) as evidence:
        seen = set().union(*(trained_on(Inspection(evidence), each.id, uids) for each in models))
    protected = snapshot.schema.names("protected")
    wanted = {*protected, *(name for each in models for name in each.model.inputs)}
    table, outcomes = table_of(snapshot, [c for c in snapshot.schema.columns if c.name in wanted])
    later = np.array([record.uid not in seen for record in snapshot.records], dtype=bool)
    table, bad = table[later], np.array(outcomes, dtype=np.int64)[later]

    showings, pds = [], []
    for each in models:
        approval = service.standing.get(each.id)
        policy = approval.manifest.policy if approval else None
        cutoff = float(policy.cutoff) if policy else each.model.threshold
        showing, scored = _showing(each, table, bad, cutoff, table[list(protected)])
        showings.append(showing)
        pds.append(scored)
    result = Result(
        rows=len(bad),
        left_out=len(later) - len(bad),
        model=showings[0],
        live=showings[1] if showings[1:] else None,
        delong_p=delong_p(bad, pds[0], pds[1]) if pds[1:] else None,
        cautions=assessment.cautions(showings[0].performance),
    )
    manifest = Validation(
        portfolio_id=model.portfolio_id,
        by=by,
        model_id=model.id,
        snapshot_id=snapshot.id,
        result=home.artefacts.put("result", result.model_dump_json().encode()),
    )
    with home.writing() as db:
        snapshots.commit(home, db, snapshot)
        id = outbox.enqueue(db, manifest).id
    return show(home, id)


def show(home: Home, typed: str) -> ValidationView:
    with home.database.reading() as db:
        entry = entries.get(db, Validation, typed)
    result = Result.model_validate_json(home.artefacts.get(entry, "result"))
    return ValidationView(
        **dict(result),
        validation_id=entry.id,
        model_id=entry.manifest.model_id,
        snapshot_id=entry.manifest.snapshot_id,
        metrics=result.model.performance.metrics,
    )


def _showing(
    predictor: Predictor, table: pd.DataFrame, bad: Ints, cutoff: float, protected: pd.DataFrame
) -> tuple[Showing, Floats]:
    readings, drift = predictor.model.read(table), assessment.Drift(predictor)
    pds = predictor.model.pd(readings)
    result = assessment.performance_of(predictor, bad, pds, pds >= cutoff, protected)
    if result is None:
        raise BadInput(
            f"There are {len(bad):,} records with an outcome, {bad.sum():,} of them bad, besides "
            f"those that were trained on. {assessment.cautions(None)[0]} Import later ones."
        )
    drift.add(readings)
    score, features = drift.score(pds), drift.features()
    alerts = assessment.alerts([score, *features], result)
    return Showing(
        model_id=predictor.id, performance=result, score=score, features=features, alerts=alerts
    ), pds
