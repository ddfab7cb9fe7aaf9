"""Audits, and the evidence that an auditor takes away."""

from contextlib import suppress
from functools import cache
from urllib.parse import urlencode

from fastapi import Request, Response
from starlette.datastructures import UploadFile

from scoretrail.api.console.pages import Attempt, page
from scoretrail.api.console.routing import (
    Fields,
    download,
    needs,
    parsed,
    redirect,
    router,
    text_of,
)
from scoretrail.api.operations.auditing import AuditChecks, BundleRequest, audited, bundle
from scoretrail.api.operations.call import Call
from scoretrail.api.web.routing import CurrentCall
from scoretrail.ledger.audit import checkpoints, past_audits
from scoretrail.ledger.audit.witnesses import overview
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.checkpoint import MAX_BYTES, read_kept

routes = router()


def visible_audits(
    call: Call,
) -> tuple[list[past_audits.PastAudit], list[past_audits.StandingFailure]]:
    """The latest audits and the standing failures, as far as the user may see them."""
    if not call.user.may("examine"):
        return [], []
    sees = cache(call.sees)
    return (
        [each for each in past_audits.recent(call.home) if sees(each.subject)],
        [each for each in past_audits.standing_failures(call.home) if sees(each.entry)],
    )


@routes.get("/audit", **needs("browse", narrows=True))
def audits(request: Request, call: CurrentCall, of: str | None = None) -> Response:
    """Every role may take a checkpoint here."""
    return _page(request, call, Attempt(), of=of)


@routes.post("/audit", **needs("examine", narrows=True))
def audit(request: Request, call: CurrentCall, fields: Fields) -> Response:
    subject, made = text_of(fields, "subject") or None, None
    call.require_subject(subject)
    with Attempt("audit") as attempt:
        files = (
            f for f in fields.getlist("checkpoint") if isinstance(f, UploadFile) and f.filename
        )
        kept = [read_kept(each.file.read(MAX_BYTES + 1)) for each in files]
        made = audited(call, parsed(AuditChecks, fields).options(subject, kept))
        with suppress(Unavailable):  # A verdict about an outage may be in no note.
            if made.time in (each.time for each in visible_audits(call)[0]):
                return redirect(f"/audit?{urlencode({'of': made.subject})}")
    return _page(request, call, attempt, made=made, given=fields)


@routes.post("/checkpoint", **needs("browse", "writes", narrows=True))
def checkpoint(request: Request, call: CurrentCall) -> Response:
    with Attempt("checkpoint") as attempt:
        made = checkpoints.checkpoint(call.home)
        return download("checkpoint.json", made.model_dump_json(indent=1).encode())
    return _page(request, call, attempt)


@routes.post("/bundle", **needs("evidence", "writes", narrows=True))
def download_bundle(request: Request, call: CurrentCall, fields: Fields) -> Response:
    with Attempt("bundle") as attempt:
        call.require_subject(id := text_of(fields, "id"))
        packed = bundle(call, id, parsed(BundleRequest, fields))
        return download("bundle.json", packed.encode())
    return _page(request, call, attempt, given=fields)


def _page(
    request: Request,
    call: Call,
    attempt: Attempt,
    of: str | None = None,
    made: past_audits.PastAudit | None = None,
    **more: object,
) -> Response:
    past, failures = list[past_audits.PastAudit](), list[past_audits.StandingFailure]()
    log = None
    with suppress(Unavailable):  # The verdict or the refusal may be about that very outage.
        (past, failures), log = visible_audits(call), overview(call.home)
    if not attempt.problems:
        made = made or next((each for each in past if of in (None, each.subject)), None)
    return page(
        request, "audit", attempt, shown=made, audits=past, failures=failures, log=log, **more
    )
