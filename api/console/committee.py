"""Judging and handing over a model: comparisons, cut-offs, validations, recalibration, exports."""

from typing import Annotated

from fastapi import Query, Request, Response
from starlette.datastructures import FormData

from scoretrail.api.console.models import about, models_page
from scoretrail.api.console.pages import Attempt, page
from scoretrail.api.console.routing import (
    PAGE_SIZE,
    Fields,
    download,
    needs,
    parsed,
    redirect,
    router,
)
from scoretrail.api.web import access
from scoretrail.api.web.downloads import csv_response
from scoretrail.api.web.routing import Caller, CurrentHome, Window
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.model_exports import ExportFormat
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.period import Period
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.committee.figures import CutoffRequest
from scoretrail.pipeline.services.training.recalibrating import RecalibrationRequest, recalibrate

routes = router()
MAX_COMPARED = 6


class _Wanted(Frozen):
    format: ExportFormat


@routes.get("/comparison", **needs("browse", narrows=True))
def side_by_side(
    request: Request,
    home: CurrentHome,
    user: Caller,
    model: Annotated[tuple[str, ...], Query()] = (),
) -> Response:
    with Attempt() as attempt:
        if not 2 <= len(model) <= MAX_COMPARED:
            raise BadInput(f"Choose 2 to {MAX_COMPARED} models to compare.")
        for id in model:
            access.require_subject(home, user, id)
        return page(request, "comparison", models=[catalogue.model(home, id) for id in model])
    return models_page(request, home, user, Window(PAGE_SIZE), attempt)


@routes.get("/models/{id}/comparison/{other}", **needs("examine"))
def paired_test(request: Request, home: CurrentHome, user: Caller, id: str, other: str) -> Response:
    from scoretrail.pipeline.services.committee.comparison import compare

    access.require_subject(home, user, other)
    return page(request, "paired_test", c=compare(home, id, other))


@routes.get("/models/{id}/cutoffs", **needs("examine"))
def show_cutoffs(request: Request, home: CurrentHome, id: str) -> Response:
    from scoretrail.pipeline.services.committee.cutoffs import cutoffs

    values, table = about(home, id), None
    with Attempt("cutoffs") as attempt:
        table = cutoffs(home, id, parsed(CutoffRequest, request.query_params))
    return page(request, "cutoffs", attempt, table=table, **values)


@routes.get("/models/{id}/validations", **needs("examine"))
def list_validations(request: Request, home: CurrentHome, id: str) -> Response:
    return _validations(request, home, id, Attempt(), FormData())


@routes.post("/models/{id}/validations", **needs("validate"))
def validate(
    request: Request, home: CurrentHome, user: Caller, id: str, fields: Fields
) -> Response:
    from scoretrail.pipeline.services.monitoring import validation

    with Attempt("validation") as attempt:
        period, young = parsed(Period, fields), "all_vintages" in fields
        made = validation.validate(home, id, period, user.name, all_vintages=young)
        return redirect(f"/validations/{made.validation_id}")
    return _validations(request, home, id, attempt, fields)


@routes.post("/models/{id}/recalibrations", **needs("train"))
def recalibrate_model(
    request: Request, home: CurrentHome, user: Caller, id: str, fields: Fields
) -> Response:
    with Attempt("recalibration") as attempt:
        made = recalibrate(home, id, parsed(RecalibrationRequest, fields), user.name)
        return redirect(f"/models/{made}")
    return _validations(request, home, id, attempt, fields)


def _validations(
    request: Request, home: Home, id: str, attempt: Attempt, given: FormData
) -> Response:
    from scoretrail.pipeline.services.monitoring import validation

    values = about(home, id)
    found = validation.of_model(home, values["model"].model_id)
    return page(request, "validations", attempt, validations=found, given=given, **values)


@routes.get("/validations/{id}", **needs("examine"))
def show_validation(request: Request, home: CurrentHome, id: str) -> Response:
    from scoretrail.pipeline.services.monitoring import validation

    found = validation.show(home, id)
    owner = portfolios.show(home, catalogue.model(home, found.model_id).portfolio)
    return page(request, "validation", v=found, portfolio=owner)


@routes.get("/models/{id}/exports", **needs("examine"))
def export_form(request: Request, home: CurrentHome, id: str) -> Response:
    return page(request, "exports", **about(home, id))


@routes.post("/models/{id}/exports", **needs("export"))
def export(request: Request, home: CurrentHome, user: Caller, id: str, fields: Fields) -> Response:
    from scoretrail.pipeline.services.exports import export_model

    with Attempt("model") as attempt:
        made = export_model(home, id, parsed(_Wanted, fields).format, user.name)
        return download(made.file_name, made.content, made.media_type)
    return page(request, "exports", attempt, given=fields, **about(home, id))


@routes.post("/models/{id}/test-rows", **needs("export"))
def export_test_rows(request: Request, home: CurrentHome, user: Caller, id: str) -> Response:
    from scoretrail.pipeline.services.committee import exports

    with Attempt("rows") as attempt:
        return csv_response("test-rows.csv", exports.export(home, id, user.name).write)
    return page(request, "exports", attempt, **about(home, id))
