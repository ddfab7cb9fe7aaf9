"""Audits, and the evidence that an auditor takes away."""

from contextlib import suppress

from fastapi import Request, Response
from pydantic import Field
from starlette.datastructures import UploadFile

from scoretrail.api.console.pages import page
from scoretrail.api.console.routing import Fields, download, needs, parsed, router
from scoretrail.api.http import auditing as api
from scoretrail.api.http.routing import Caller, CurrentHome
from scoretrail.ledger.audit import memory, verdict
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.bundle import MAX_SAMPLE
from scoretrail.ledger.formats.checkpoint import MAX_BYTES, Checkpoint
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.pipeline.decisions.rescoring import Rescorer

routes = router()


class _Wanted(Frozen):
    id: str
    sample: int = Field(0, ge=0, le=MAX_SAMPLE)
    seed: int = Field(0, ge=0, lt=2**53)


@routes.get("/audit", **needs("browse"))
def audits(request: Request, home: CurrentHome, user: Caller, of: str | None = None) -> Response:
    """Every role may take a checkpoint here."""
    past = memory.recent(home) if user.may("examine") else []
    shown = next((each for each in past if of in (None, each.subject)), None)
    return page(request, "audit", shown=shown, audits=past)


@routes.post("/audit", **needs("examine"))
def audit(request: Request, home: CurrentHome, user: Caller, fields: Fields) -> Response:
    subject = str(fields.get("subject", "")).strip() or None
    files = [f for f in fields.getlist("checkpoint") if isinstance(f, UploadFile) and f.filename]
    checkpoints = [Checkpoint.read(each.file.read(MAX_BYTES + 1)) for each in files]
    result = verdict.audit(
        home, subject, Rescorer(), checkpoints=checkpoints, deep="deep" in fields
    )
    shown, past = memory.remember(home, result, user.name, subject), []
    with suppress(Unavailable):  # The verdict may be about that very outage.
        past = memory.recent(home)
    return page(request, "audit", shown=shown, audits=past)


@routes.post("/checkpoint", **needs("browse"))
def checkpoint(home: CurrentHome) -> Response:
    return download("checkpoint.json", api.checkpoint(home).model_dump_json(indent=1).encode())


@routes.post("/bundle", **needs("evidence"))
def bundle(home: CurrentHome, fields: Fields) -> Response:
    return download("bundle.json", bytes(api.bundle(home, **dict(parsed(_Wanted, fields))).body))
