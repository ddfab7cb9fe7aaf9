"""Judging and handing over a model: comparisons, cut-offs, validations, recalibration, exports."""

from typing import Annotated

from fastapi import Query, Request, Response
from starlette.datastructures import FormData

from scoretrail.api.console.models import about, models_page
from scoretrail.api.console.pages import Attempt, page
from scoretrail.api.console.routing import (
    FIRST_PAGE,
    Fields,
    needs,
    parsed,
    redirect,
    router,
)
from scoretrail.api.operations import committee, models, monitoring, training
from scoretrail.api.web import reports
from scoretrail.api.web.downloads import file_response
from scoretrail.api.web.routing import CurrentCall, CurrentHome
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.committee.figures import ComparisonRequest, CutoffRequest
from scoretrail.pipeline.services.training.requests import RecalibrationRequest

routes = router()
MAX_COMPARED = 6


@routes.get("/comparison", **needs("browse", narrows=True))
def side_by_side(
    request: Request, call: CurrentCall, model: Annotated[tuple[str, ...], Query()] = ()
) -> Response:
    with Attempt() as attempt:
        if not 2 <= len(model) <= MAX_COMPARED:
            raise BadInput(f"Choose 2 to {MAX_COMPARED} models to compare.")
        for id in model:
            call.require_subject(id)
        return page(request, "comparison", models=[models.show_model(call, id) for id in model])
    return models_page(request, call.home, call.user, FIRST_PAGE, attempt)


@routes.get("/models/{id}/comparison/{other}", **needs("examine"))
def paired_test(request: Request, call: CurrentCall, id: str, other: str) -> Response:
    wanted = parsed(ComparisonRequest, request.query_params)
    return page(request, "paired_test", c=committee.compare_models(call, id, other, wanted))


@routes.get("/models/{id}/cutoffs", **needs("examine"))
def show_cutoffs(request: Request, call: CurrentCall, id: str) -> Response:
    values, table = about(call.home, id), None
    with Attempt("cutoffs") as attempt:
        table = committee.show_cutoffs(call, id, parsed(CutoffRequest, request.query_params))
    return page(request, "cutoffs", attempt, table=table, **values)


@routes.get("/models/{id}/validations", **needs("examine"))
def list_validations(request: Request, home: CurrentHome, id: str) -> Response:
    return _validations(request, home, id, Attempt(), FormData())


@routes.post("/models/{id}/validations", **needs("validate"))
def validate(request: Request, call: CurrentCall, id: str, fields: Fields) -> Response:
    with Attempt("validation") as attempt:
        made = monitoring.validate(call, id, parsed(monitoring.ValidationRequest, fields))
        return redirect(f"/validations/{made.validation_id}")
    return _validations(request, call.home, id, attempt, fields)


@routes.post("/models/{id}/recalibrations", **needs("train"))
def recalibrate_model(request: Request, call: CurrentCall, id: str, fields: Fields) -> Response:
    with Attempt("recalibration") as attempt:
        made = training.recalibrate_model(call, id, parsed(RecalibrationRequest, fields))
        return redirect(f"/models/{made.model_id}")
    return _validations(request, call.home, id, attempt, fields)


def _validations(
    request: Request, home: Home, id: str, attempt: Attempt, given: FormData
) -> Response:
    from scoretrail.pipeline.services.validation import validations

    values = about(home, id)
    found = validations.of_model(home, values["model"].model_id)
    return page(request, "validations", attempt, validations=found, given=given, **values)


@routes.get("/validations/{id}", **needs("examine"))
def show_validation(request: Request, call: CurrentCall, id: str) -> Response:
    found = monitoring.show_validation(call, id)
    owner = portfolios.show(call.home, catalogue.model(call.home, found.model_id).portfolio)
    return page(request, "validation", v=found, portfolio=owner)


@routes.get("/validations/{id}/pack.html", **needs("examine"))
def validation_pack(call: CurrentCall, id: str) -> Response:
    return reports.validation_report(monitoring.validation_pack(call, id))


@routes.get("/models/{id}/exports", **needs("examine"))
def export_form(request: Request, home: CurrentHome, id: str) -> Response:
    return page(request, "exports", **about(home, id))


@routes.post("/models/{id}/exports", **needs("export"))
def export(request: Request, call: CurrentCall, id: str, fields: Fields) -> Response:
    with Attempt("model") as attempt:
        return file_response(models.export(call, id, parsed(models.ModelExportRequest, fields)))
    return page(request, "exports", attempt, given=fields, **about(call.home, id))


@routes.post("/models/{id}/test-rows", **needs("export"))
def export_test_rows(request: Request, call: CurrentCall, id: str) -> Response:
    with Attempt("rows") as attempt:
        return file_response(committee.export_test_rows(call, id))
    return page(request, "exports", attempt, **about(call.home, id))
