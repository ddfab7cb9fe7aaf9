"""Routes for what-if predictions."""

from typing import Annotated, Any, TextIO

from fastapi import Form
from fastapi.responses import StreamingResponse
from pydantic import Field

from scoretrail.api.http.routing import Id, needs, router
from scoretrail.api.operations.models import Predicted
from scoretrail.api.operations.operation import csv_download
from scoretrail.api.operations.portfolios import MAX_RECORDS, Records
from scoretrail.api.web.downloads import FILE, file_response
from scoretrail.api.web.routing import CurrentHome
from scoretrail.api.web.uploads import ApplicantsUpload
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.tapes.options import Expected, Reading
from scoretrail.ledger.tapes.tape import Tape, tape_of

routes = router("Models")


class Applicants(Frozen):
    records: Records
    reading: Reading = Field(default_factory=Reading)  # A default would be copied deeply.
    rows: dict[str, Annotated[list[dict[str, Any]], Field(max_length=MAX_RECORDS)]] = {}
    """By related table, rows that come with the applicants. Each has its link."""

    def tapes_of_rows(self) -> dict[str, Tape]:
        return {name: tape_of(rows, self.reading) for name, rows in self.rows.items() if rows}


class Predictions(Frozen):
    model_id: str
    pd: list[float]
    """In the order of the records."""
    unused_rows: int = 0
    """Of the rows that came with them, those that are dated too late to count."""


@routes.post("/models/{id}/predictions", **needs("examine"))
def predict(home: CurrentHome, id: Id, body: Applicants) -> Predictions:
    """What-if PDs. Nothing is recorded."""
    from scoretrail.pipeline.services.prediction import Predictor

    predictor = Predictor.open(home, id)
    sent = predictor.intake.sent(body.tapes_of_rows())
    pds = [pd for _, pd in predictor.score(home, tape_of(body.records, body.reading), sent)]
    return Predictions(model_id=predictor.id, pd=pds, unused_rows=sent.unused.total())


@routes.post(
    "/models/{id}/predictions/file",
    response_class=StreamingResponse,
    responses=FILE,
    **needs("examine"),
)
def predict_file(
    home: CurrentHome,
    id: Id,
    form: Annotated[ApplicantsUpload, Form(media_type="multipart/form-data")],
) -> StreamingResponse:
    """What-if PDs for a file, as a CSV in its order."""
    from scoretrail.pipeline.services.prediction import Predictor

    predictor = Predictor.open(home, id)
    tape = form.tape(Expected.of(predictor.schema))
    sent = predictor.intake.sent(form.tapes_of_rows(predictor.intake.expected_of))

    def write(out: TextIO) -> Predicted:
        count = predictor.write(home, tape, sent, out)
        return Predicted(model_id=predictor.id, rows=count, unused_rows=sent.unused.total())

    return file_response(csv_download("pds.csv", write))
