"""The route of each operation, made from its declaration."""

import inspect
from types import ModuleType
from typing import Annotated, Any, get_args, get_origin

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import BaseModel, create_model

from scoretrail.api.http.routing import Id, PortfolioName, needs, router
from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import Download, Listing, Operation, Page
from scoretrail.api.web.downloads import FILE, file_response
from scoretrail.api.web.problems import wording_of
from scoretrail.api.web.routing import CurrentCall, Window
from scoretrail.ledger.formats.bundle import Bundle

_JSON = "application/json"


def routes_of(module: ModuleType) -> APIRouter:
    routes = router(module.__name__.rpartition(".")[2].capitalize())
    for each in vars(module).values():
        if isinstance(each, Operation) and each.function.__module__ == module.__name__:
            _add(routes, each)
    return routes


def _add(routes: APIRouter, operation: Operation[..., Any]) -> None:
    route = operation.route

    def endpoint(call: Call, http: Request, **given: Any) -> Response:
        answer = operation(call, **{name: given[name] for name in parameters})
        if isinstance(answer, Download):
            return file_response(answer)
        if isinstance(answer, Bundle):
            return Response(answer.encode(), media_type=_JSON)
        if isinstance(answer, Listing):
            answer = answer.page(given["request"].limit, given["request"].offset)
        headers = {"Location": f"/v1/jobs/{answer.job_id}"} if route.status == 202 else None
        body = answer.model_dump_json(context=wording_of(http))
        return Response(body, route.status, headers, _JSON)

    parameters = operation.parameters
    endpoint.__signature__ = _signature(operation)  # type: ignore[attr-defined]
    routes.add_api_route(
        route.path,
        endpoint,
        methods=[route.method],
        status_code=route.status,
        name=operation.function.__name__,
        description=inspect.getdoc(operation.function),
        **_answer(operation.answer_type),
        **needs(route.permission, route.queue, narrows=route.narrows),
    )


def _signature(operation: Operation[..., Any]) -> inspect.Signature:
    """What FastAPI reads the route's parameters from."""

    def parameter(name: str, annotation: Any, **default: Any) -> inspect.Parameter:
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, kind, annotation=annotation, **default)

    found = [parameter("call", CurrentCall), parameter("http", Request)]
    for name in operation.parameters:
        if name != "request":
            found.append(parameter(name, PortfolioName if name == "portfolio" else Id))
    request = operation.request_type
    if get_origin(operation.answer_type) is Listing:
        request = _with_window(request)
    if request is None:
        return inspect.Signature(found)
    if operation.route.method == "GET":
        found.append(parameter("request", Annotated[request, Query()]))
    elif any(field.is_required() for field in request.model_fields.values()):
        found.append(parameter("request", Annotated[request, Body()]))
    else:
        found.append(parameter("request", Annotated[request, Body()], default=request()))
    return inspect.Signature(found)


def _with_window(request: type[BaseModel] | None) -> type[BaseModel]:
    if request is None:
        return Window
    return create_model(f"Paged{request.__name__}", __base__=(request, Window))


def _answer(answer_type: Any) -> dict[str, Any]:
    """How OpenAPI describes it."""
    if get_origin(answer_type) is Download:
        return {"response_model": None, "response_class": Response, "responses": FILE}
    if get_origin(answer_type) is Listing:
        return {"response_model": Page.__class_getitem__(get_args(answer_type))}
    return {"response_model": answer_type}
