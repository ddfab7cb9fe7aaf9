"""Routes for an audit's page, checkpoints, the proofs between them, and receipts."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from scoretrail.api.http.routing import Id, LogSizes, needs, router
from scoretrail.api.operations.auditing import AuditRequest, audit_against
from scoretrail.api.web.reports import as_page
from scoretrail.api.web.routing import CurrentCall, CurrentHome
from scoretrail.ledger.audit import checkpoints, page
from scoretrail.ledger.audit.receipts import pack_receipt
from scoretrail.ledger.decisions import notices
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.transparency import Link

routes = router("Auditing")


@routes.post("/audit/report", response_class=HTMLResponse, **needs("examine", narrows=True))
def audit_report(call: CurrentCall, request: AuditRequest = AuditRequest()) -> HTMLResponse:
    """The result of `POST /audit`, as a page."""
    return as_page(page.render(audit_against(call, request)))


@routes.get("/checkpoint", **needs("browse", "writes", narrows=True))
def checkpoint(home: CurrentHome) -> Checkpoint:
    """A signed checkpoint of the chain's head. Keep it where the operator cannot reach."""
    return checkpoints.checkpoint(home)


@routes.get("/log/consistency", **needs("browse", "writes", narrows=True))
def log_consistency(home: CurrentHome, sizes: LogSizes) -> Link:
    """The proofs that the transparency log extends what it was at each of these sizes."""
    return checkpoints.HomeLender(home).consistency(sizes)


@routes.get(
    "/decisions/{id}/receipt",
    response_class=PlainTextResponse,
    **needs("read-decisions", "writes"),
)
def receipt(home: CurrentHome, id: Id) -> Response:
    """The applicant's notice, with the proof that the decision was recorded."""
    return PlainTextResponse(pack_receipt(home, id).encode())


@routes.get("/notice-template", response_class=PlainTextResponse, **needs("browse", narrows=True))
def notice_template(name: notices.Example) -> Response:
    """An example of a notice's texts, as TOML. Your counsel must approve what you make of it."""
    return PlainTextResponse(notices.example(name))


@routes.get("/chain/headers", **needs("browse", narrows=True))
def chain_headers(
    home: CurrentHome,
    first: Annotated[int, Query(ge=0, lt=2**53)],
    last: Annotated[int, Query(ge=0, lt=2**53)],
) -> list[str]:
    """Up to a thousand headers as hexadecimal RLP. They link checkpoints of format 1."""
    return [header.hex() for header in checkpoints.HomeLender(home).headers(first, last)]
