"""Routes for models: their figures, their report, what-if predictions and exports."""

from functools import partial
from typing import Annotated

from fastapi import Form
from fastapi.responses import HTMLResponse, Response, StreamingResponse

from scoretrail.api.http.routing import Id, Paging, Records, needs, router
from scoretrail.api.web import access, reports
from scoretrail.api.web.downloads import CSV, csv_response
from scoretrail.api.web.routing import Caller, CurrentHome, Page, paged
from scoretrail.api.web.uploads import Upload
from scoretrail.ledger.formats.model_exports import ExportFormat
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.tapes.options import Expected, Reading
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.services import catalogue

routes = router("Models")


class Applicants(Frozen):
    records: Records
    reading: Reading = Reading()


class Predictions(Frozen):
    model_id: str
    pd: list[float]
    """In the order of the records."""


class ModelExportRequest(Frozen):
    format: ExportFormat


@routes.get("/models", **needs("browse", narrows=True))
def list_models(
    home: CurrentHome, user: Caller, window: Paging, portfolio: str | None = None
) -> Page[catalogue.ModelView]:
    if portfolio:
        access.require_portfolio(home, user, portfolio)
    return paged(window, partial(catalogue.models, home, portfolio, among=user.portfolio_ids))


@routes.get("/models/{id}", **needs("browse"))
def show_model(home: CurrentHome, id: Id) -> catalogue.ModelDetail:
    return catalogue.model(home, id)


@routes.get("/models/{id}/report", response_class=HTMLResponse, **needs("examine"))
def report(home: CurrentHome, id: Id) -> HTMLResponse:
    """The validation report whose hash is on chain."""
    return reports.model_report(home, id)


@routes.get("/models/{id}/evaluation", **needs("examine"))
def evaluation(home: CurrentHome, id: Id) -> Evaluation:
    """Every number of the report."""
    return Evaluation.model_validate_json(catalogue.report(home, id).evaluation)


@routes.post("/models/{id}/predictions", **needs("examine"))
def predict(home: CurrentHome, id: Id, body: Applicants) -> Predictions:
    """What-if PDs. Nothing is recorded."""
    from scoretrail.pipeline.services.prediction import Predictor

    predictor = Predictor.open(home, id)
    scored = predictor.score(tape_of(body.records, body.reading))
    return Predictions(model_id=predictor.id, pd=[pd for _, pd in scored])


@routes.post(
    "/models/{id}/predictions/file",
    response_class=StreamingResponse,
    responses=CSV,
    **needs("examine"),
)
def predict_file(
    home: CurrentHome, id: Id, form: Annotated[Upload, Form(media_type="multipart/form-data")]
) -> StreamingResponse:
    """What-if PDs for a file, as a CSV in its order."""
    from scoretrail.pipeline.services.prediction import Predictor

    predictor = Predictor.open(home, id)
    tape = form.tape(Expected.of(predictor.schema))
    return csv_response("pds.csv", partial(predictor.write, tape), model_id=predictor.id)


@routes.post("/models/{id}/exports", response_class=Response, **needs("export"))
def export(home: CurrentHome, user: Caller, id: Id, body: ModelExportRequest) -> Response:
    """The model as PMML, SQL or Python. The chain holds the export before the file leaves."""
    from scoretrail.pipeline.services.exports import export_model

    made = export_model(home, id, body.format, user.name)
    headers = {
        "Content-Disposition": f'attachment; filename="{made.file_name}"',
        "Scoretrail-Export-Id": made.id,
        "Scoretrail-Model-Id": made.model_id,
    }
    return Response(made.content, media_type=made.media_type, headers=headers)
