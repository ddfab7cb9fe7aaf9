"""Routes for what-if predictions."""

from typing import Annotated, TextIO

from fastapi import Form
from fastapi.responses import StreamingResponse

from scoretrail.api.http.routing import Id, needs, router
from scoretrail.api.operations.models import Predicted
from scoretrail.api.operations.operation import csv_download
from scoretrail.api.operations.portfolios import Records
from scoretrail.api.web.downloads import FILE, file_response
from scoretrail.api.web.routing import CurrentHome
from scoretrail.api.web.uploads import Upload
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.tapes.options import Expected, Reading
from scoretrail.ledger.tapes.tape import tape_of

routes = router("Models")


class Applicants(Frozen):
    records: Records
    reading: Reading = Reading()


class Predictions(Frozen):
    model_id: str
    pd: list[float]
    """In the order of the records."""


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
    responses=FILE,
    **needs("examine"),
)
def predict_file(
    home: CurrentHome, id: Id, form: Annotated[Upload, Form(media_type="multipart/form-data")]
) -> StreamingResponse:
    """What-if PDs for a file, as a CSV in its order."""
    from scoretrail.pipeline.services.prediction import Predictor

    predictor = Predictor.open(home, id)
    tape = form.tape(Expected.of(predictor.schema))

    def write(out: TextIO) -> Predicted:
        return Predicted(model_id=predictor.id, rows=predictor.write(tape, out))

    return file_response(csv_download("pds.csv", write))
