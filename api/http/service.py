"""Routes about the installation itself: health, metrics and the chain."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from scoretrail.api.http import problems
from scoretrail.api.http.routing import CurrentHome, needs, router
from scoretrail.ledger.decisions.roster import roster
from scoretrail.ledger.errors import IntegrityFailure, NotFound, Unavailable
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.upkeep import consortium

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
    try:
        home.relay.check()
        stopped = [
            live.state for live in roster(home).values() if live.approval and not live.model_id
        ]
    except (Unavailable, IntegrityFailure):
        raise Unavailable("Not ready. `scoretrail audit` says why.") from None
    if home.relay.is_stuck():
        raise Unavailable("Not ready: the node answers, but mines no transaction.")
    if stopped:
        raise Unavailable(f"Not ready: an approval is {stopped[0]}. `scoretrail live` says why.")
    return Health()


@routes.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
    **needs("browse", narrows=True),
)
def metrics(request: Request) -> Response:
    """Prometheus metrics of this process and its home."""
    return Response(request.app.state.telemetry.exposition(), media_type=CONTENT_TYPE_LATEST)


@routes.get("/chain", **needs("browse", narrows=True))
def chain(home: CurrentHome) -> consortium.Status:
    """The contracts' addresses, the head, and how many transactions are pending."""
    return consortium.status(home)


@routes.post("/rpc", **needs("browse", narrows=True))
def rpc(
    home: CurrentHome, body: Annotated[Any, Body(examples=[{"id": 1, "method": "eth_blockNumber"}])]
) -> Any:
    """Read-only Ethereum JSON-RPC for the embedded chain.

    The token may also be the password of the address: `http://x:TOKEN@HOST/v1/rpc`.
    """
    if not home.registry.embedded:
        raise NotFound("This installation's chain is on a node. Ask the node.")
    from scoretrail.ledger.chain.embedded import EmbeddedChain
    from scoretrail.ledger.chain.rpc import Rpc

    assert isinstance(home.chain, EmbeddedChain)
    return Rpc(home.chain).answer(body)
