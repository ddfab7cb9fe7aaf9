"""Audits, and the evidence that an auditor takes away."""

from contextlib import suppress
from functools import cache, partial

from fastapi import Request, Response
from pydantic import Field
from starlette.datastructures import UploadFile

from scoretrail.api.console.pages import page
from scoretrail.api.console.routing import Fields, download, needs, parsed, router
from scoretrail.api.http import access
from scoretrail.api.http import auditing as api
from scoretrail.api.http.routing import Caller, CurrentHome
from scoretrail.api.users import User
from scoretrail.ledger.audit import memory, verdict
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.bundle import MAX_SAMPLE
from scoretrail.ledger.formats.checkpoint import MAX_BYTES, Checkpoint
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.pipeline.decisions.rescoring import Rescorer

routes = router()


class _Wanted(Frozen):
    id: str
    sample: int = Field(0, ge=0, le=MAX_SAMPLE)
    seed: int = Field(0, ge=0, lt=2**53)


def past_audits(home: Home, user: User) -> tuple[list[memory.PastAudit], list[memory.Failure]]:
    """The latest audits and the standing failures, as far as the user may see them."""
    if not user.may("examine"):
        return [], []
    with home.database.reading() as db:
        sees = cache(partial(access.sees, db, user))
        return (
            [each for each in memory.recent(home) if sees(each.subject)],
            [each for each in memory.standing(db) if sees(each.entry)],
        )


@routes.get("/audit", **needs("browse", narrows=True))
def audits(request: Request, home: CurrentHome, user: Caller, of: str | None = None) -> Response:
    """Every role may take a checkpoint here."""
    past, failures = past_audits(home, user)
    shown = next((each for each in past if of in (None, each.subject)), None)
    return page(request, "audit", shown=shown, audits=past, failures=failures)


@routes.post("/audit", **needs("examine", narrows=True))
def audit(request: Request, home: CurrentHome, user: Caller, fields: Fields) -> Response:
    subject = str(fields.get("subject", "")).strip() or None
    access.require_subject(home, user, subject)
    files = [f for f in fields.getlist("checkpoint") if isinstance(f, UploadFile) and f.filename]
    checkpoints = [Checkpoint.read(each.file.read(MAX_BYTES + 1)) for each in files]
    result = verdict.audit(
        home, subject, Rescorer(), checkpoints=checkpoints, deep="deep" in fields
    )
    shown = memory.remember(home, result, user.name, subject)
    past, failures = list[memory.PastAudit](), list[memory.Failure]()
    with suppress(Unavailable):  # The verdict may be about that very outage.
        past, failures = past_audits(home, user)
    return page(request, "audit", shown=shown, audits=past, failures=failures)


@routes.post("/checkpoint", **needs("browse", "writes", narrows=True))
def checkpoint(home: CurrentHome) -> Response:
    return download("checkpoint.json", api.checkpoint(home).model_dump_json(indent=1).encode())


@routes.post("/bundle", **needs("evidence", "writes", narrows=True))
def bundle(home: CurrentHome, user: Caller, fields: Fields) -> Response:
    wanted = parsed(_Wanted, fields)
    access.require_subject(home, user, wanted.id)
    return download("bundle.json", bytes(api.bundle(home, **dict(wanted)).body))
