"""Request bodies as JSON that keeps every digit, and is refused past a depth."""

import codecs
import json
from collections.abc import Callable, Coroutine
from decimal import Decimal
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

MAX_DEPTH = 32


def _exact(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _parse(body: bytes) -> Any:
    too_deep = HTTPException(413, f"The JSON is past the limit of {MAX_DEPTH} levels.")
    try:
        # py-evm raises the recursion limit so far that deep JSON would overflow the standard
        # parser's stack. Pydantic's has a limit of its own, but rounds numbers.
        from_json(body.removeprefix(codecs.BOM_UTF8))
        value = json.loads(body, parse_float=_exact)
    except (ValueError, ArithmeticError) as error:
        if "recursion limit" in str(error):
            raise too_deep from None
        raise HTTPException(400, f"The body is not JSON: {error}") from None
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

        async def exactly(request: Request) -> Response:
            return await handle(_ExactRequest(request.scope, request.receive))

        return exactly
