"""Routes about the installation itself: health, metrics and the chain's JSON-RPC."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from scoretrail.api.http.routing import needs, router
from scoretrail.api.web import problems
from scoretrail.api.web.routing import Caller, CurrentHome
from scoretrail.ledger.admin.health import require_ready
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.queries import explorer

routes, probes = router("Service"), APIRouter(tags=["Service"], responses=problems.RESPONSES)


class Health(Frozen):
    status: Literal["ok"] = "ok"


@probes.get("/healthz")
async def health() -> Health:
    """The process is up. Needs no token."""
    return Health()


@probes.get("/readyz")
def readiness(home: CurrentHome) -> Health:
    """The database and the chain work together, and each approved model can decide.

    Needs no token.
    """
    require_ready(home)
    return Health()


@routes.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
    **needs("browse", narrows=True),
)
def metrics(request: Request, user: Caller) -> Response:
    """Prometheus metrics of this process and its home."""
    text = request.app.state.telemetry.exposition(user.portfolio_ids)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@routes.post("/rpc", **needs("browse", narrows=True))
def rpc(
    home: CurrentHome, body: Annotated[Any, Body(examples=[{"id": 1, "method": "eth_blockNumber"}])]
) -> Any:
    """Read-only Ethereum JSON-RPC for the embedded chain.

    The token may also be the password of the address: `http://x:TOKEN@HOST/v1/rpc`.
    """
    return explorer.answer_rpc(home, body)
