"""Recalibrating a model. The result is a new model, whose run names its parent."""

from decimal import Decimal
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from scoretrail.ledger.decisions.model_failures import require_usable
from scoretrail.ledger.decisions.proposal import typed_share
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.evidence import load_evidence, verified_provenance
from scoretrail.ledger.formats.manifests import RECALIBRATION, Run
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios, snapshots
from scoretrail.ledger.records.period import Vintages
from scoretrail.ledger.shown import Shown
from scoretrail.ledger.store import outbox
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import MAX_LINE
from scoretrail.pipeline.core.versions import library_versions

Rate = Annotated[
    Decimal,
    Field(ge=Decimal("0.0001"), le=Decimal("0.9999"), decimal_places=20),
    BeforeValidator(typed_share),
]


class RecalibrationRequest(Vintages):
    rate: Annotated[Rate | None, Shown("Long-run default rate", "SHARE")] = None
    """The rate to meet, as 0.04 or 4%. By default, the PDs are fitted to later outcomes."""

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.rate and any(value for name, value in self if name != "rate"):
            raise ValueError("a stated rate is met on the model's own loans, so it takes no others")
        return self


def recalibrate(home: Home, typed: str, request: RecalibrationRequest, by: str) -> str:
    """Returns the new model's ID. There is no search, so its run starts and ends at once."""
    from scoretrail.pipeline.services.later import later_records
    from scoretrail.pipeline.services.prediction import Predictor
    from scoretrail.pipeline.services.training.artefacts import store_files
    from scoretrail.pipeline.services.training.recalibrated import recalibrated

    parent, later = verified_provenance(home, typed), None
    require_usable(home, parent.model.id)
    if len(parent.line) >= MAX_LINE:
        raise BadInput(f"A line has at most {MAX_LINE} models. Recalibrate the first one instead.")
    if request.rate is None:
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
        later = later_records(home, [predictor], period).snapshot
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
        return outbox.enqueue(db, model).id
