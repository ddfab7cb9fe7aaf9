"""Requests that can be read in one way only: every digit counts, and nothing is passed over."""

from collections.abc import Callable, Coroutine, Iterable, Iterator
from decimal import Decimal
from typing import Any, get_origin

from fastapi import HTTPException, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.params import Form
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict

from scoretrail.ledger.formats import exact_json
from scoretrail.ledger.frozen import described

MAX_DEPTH = 32


def _exact(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _parse(body: bytes) -> Any:
    too_deep = HTTPException(413, f"The JSON is past the limit of {MAX_DEPTH} levels.")
    try:
        value = exact_json.loads(body.decode("utf-8-sig"), _exact)
    except exact_json.TooDeep:
        raise too_deep from None
    except (ValueError, ArithmeticError) as error:
        raise HTTPException(400, f"The body cannot be read as JSON: {error}") from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        if not (level := [child for children in nested for child in children]):
            return value
    raise too_deep


class _ExactRequest(Request):
    async def json(self) -> Any:
        body = await self.body()
        return await run_in_threadpool(_parse, body) if len(body) > 1 << 16 else _parse(body)


class ExactRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        body = self.body_field and self.body_field.field_info
        form: Any = body.annotation if isinstance(body, Form) else BaseModel
        types = {name: get_origin(field.annotation) for name, field in form.model_fields.items()}
        single = [name for name in types if types[name] not in (list, tuple)]

        known = dict(_query_parameters(self.dependant))

        async def exactly(given: Request) -> Response:
            request = _ExactRequest(given.scope, given.receive)
            for name in request.query_params.keys() - known.keys():
                taken = ", ".join(known) or "none"
                raise HTTPException(400, f"There is no parameter {name[:80]!r}. It takes: {taken}.")
            _refuse_repeats(request.query_params, (name for name in known if not known[name]))
            try:
                if single:
                    _refuse_repeats(await request.form(), single)
                return await handle(request)
            finally:
                await request.close()

        return exactly


def _query_parameters(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    """Each one's name, and whether it is a list."""
    for parameter in dependant.query_params:
        given: Any = parameter.field_info.annotation
        own = {parameter.alias: parameter.field_info}
        # OpenAPI takes a parameter's description from the field, so this puts it there.
        is_model = isinstance(given, type) and issubclass(given, BaseModel)
        for name, field in (described(given) if is_model else own).items():
            yield name, get_origin(field.annotation) in (list, tuple)
    for each in dependant.dependencies:
        yield from _query_parameters(each)


def _refuse_repeats(fields: ImmutableMultiDict[str, Any], names: Iterable[str]) -> None:
    for name in names:
        if len(fields.getlist(name)) > 1:
            raise HTTPException(400, f"{name[:80]!r} takes one value, but is given several.")
