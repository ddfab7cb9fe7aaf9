"""Routes that take a list of applications, or give an auditor's list as a page or as CSV."""

from functools import partial
from typing import Annotated

from fastapi import Form, Query, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from scoretrail.api.http.routing import Id, PortfolioName, needs, router
from scoretrail.api.operations.call import Call
from scoretrail.api.operations.reconciling import model_records, reconciled, reconciliation
from scoretrail.api.web.downloads import FILE, csv_response
from scoretrail.api.web.problems import wording_of
from scoretrail.api.web.reports import as_page
from scoretrail.api.web.routing import CurrentCall
from scoretrail.api.web.uploads import Upload
from scoretrail.pipeline.services.model_records import page as records_page
from scoretrail.pipeline.services.reconciliation import page
from scoretrail.pipeline.services.reconciliation.applications import ListFile
from scoretrail.pipeline.services.reconciliation.figures import (
    Reconciliation,
    ReconciliationRequest,
)

routes = router("Reconciling")
_PATH = "/portfolios/{portfolio}/reconciliation"
_PAGE = {"response_class": HTMLResponse, **needs("evidence")}
_CSV = {"response_class": StreamingResponse, "responses": FILE, **needs("evidence")}


class ListUpload(Upload, ReconciliationRequest):
    """The lender's list of applications."""

    def reconciled(self, call: Call, portfolio: str) -> Reconciliation:
        asked = self.model_dump(include=set(ReconciliationRequest.model_fields))
        file = ListFile(self.file.file, self.file.filename or "The upload", self.reading())
        return reconciled(call, portfolio, ReconciliationRequest(**asked), file)


Asked = Annotated[ReconciliationRequest, Query()]
Listed = Annotated[ListUpload, Form(media_type="multipart/form-data")]


@routes.get(f"{_PATH}/report", **_PAGE)
def reconciliation_report(
    call: CurrentCall, portfolio: PortfolioName, request: Asked
) -> HTMLResponse:
    """The reconciliation, as a page."""
    return as_page(page.render(reconciliation(call, portfolio, request)))


@routes.get(f"{_PATH}/file", **_CSV)
def reconciliation_file(
    call: CurrentCall, portfolio: PortfolioName, request: Asked
) -> StreamingResponse:
    """Every item of the reconciliation, as CSV."""
    return _items(reconciliation(call, portfolio, request))


@routes.post(_PATH, response_model=Reconciliation, **needs("evidence"))
def reconcile_list(
    call: CurrentCall, http: Request, portfolio: PortfolioName, form: Listed
) -> Response:
    """The reconciliation, also against the lender's list of applications. Nothing is stored."""
    body = form.reconciled(call, portfolio).model_dump_json(context=wording_of(http))
    return Response(body, media_type="application/json")


@routes.post(f"{_PATH}/report", **_PAGE)
def reconcile_list_report(
    call: CurrentCall, portfolio: PortfolioName, form: Listed
) -> HTMLResponse:
    """The reconciliation against a list of applications, as a page."""
    return as_page(page.render(form.reconciled(call, portfolio)))


@routes.post(f"{_PATH}/file", **_CSV)
def reconcile_list_file(
    call: CurrentCall, portfolio: PortfolioName, form: Listed
) -> StreamingResponse:
    """Every item of the reconciliation against a list of applications, as CSV."""
    return _items(form.reconciled(call, portfolio))


@routes.get("/models/{id}/records/report", **_PAGE)
def model_records_report(call: CurrentCall, id: Id) -> HTMLResponse:
    """How many records the model used, and how many it left out for each reason, as a page."""
    return as_page(records_page.render(model_records(call, id)))


@routes.get("/models/{id}/records/file", **_CSV)
def model_records_file(call: CurrentCall, id: Id) -> StreamingResponse:
    """Each record with its use, or the reason to leave it out, as CSV."""
    return csv_response("records.csv", partial(records_page.write_records, model_records(call, id)))


def _items(result: Reconciliation) -> StreamingResponse:
    return csv_response("reconciliation.csv", partial(page.write_items, result))
