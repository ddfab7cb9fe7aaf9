"""Audits, and the evidence that an auditor takes away."""

from contextlib import suppress
from functools import cache, partial
from urllib.parse import urlencode

from fastapi import Request, Response
from pydantic import Field
from starlette.datastructures import UploadFile

from scoretrail.api.console.pages import Attempt, page
from scoretrail.api.console.routing import (
    Fields,
    download,
    lines_of,
    needs,
    parsed,
    redirect,
    router,
    text_of,
)
from scoretrail.api.web import access
from scoretrail.api.web.activity import Events
from scoretrail.api.web.routing import Caller, CurrentHome
from scoretrail.ledger.activity.bundles import reads_of
from scoretrail.ledger.admin.users import User
from scoretrail.ledger.audit import checkpoints, past_audits
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.witnesses import overview
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.bundle import MAX_SAMPLE, Sample
from scoretrail.ledger.formats.checkpoint import MAX_BYTES, read_kept
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.witnesses import TrustedKeys
from scoretrail.pipeline.services import auditing

routes = router()


class _Wanted(Frozen):
    id: str
    sample: int = Field(0, ge=0, le=MAX_SAMPLE)
    seed: int = Field(0, ge=0, lt=2**53)


def visible_audits(
    home: Home, user: User
) -> tuple[list[past_audits.PastAudit], list[past_audits.StandingFailure]]:
    """The latest audits and the standing failures, as far as the user may see them."""
    if not user.may("examine"):
        return [], []
    sees = cache(partial(access.sees, home, user))
    return (
        [each for each in past_audits.recent(home) if sees(each.subject)],
        [each for each in past_audits.standing_failures(home) if sees(each.entry)],
    )


@routes.get("/audit", **needs("browse", narrows=True))
def audits(request: Request, home: CurrentHome, user: Caller, of: str | None = None) -> Response:
    """Every role may take a checkpoint here."""
    return _page(request, home, user, Attempt(), of=of)


@routes.post("/audit", **needs("examine", narrows=True))
def audit(request: Request, home: CurrentHome, user: Caller, fields: Fields) -> Response:
    subject, made = text_of(fields, "subject") or None, None
    access.require_subject(home, user, subject)
    with Attempt("audit") as attempt:
        files = (
            f for f in fields.getlist("checkpoint") if isinstance(f, UploadFile) and f.filename
        )
        kept = [read_kept(each.file.read(MAX_BYTES + 1)) for each in files]
        keys = TrustedKeys.parse(text_of(fields, "log") or None, lines_of(fields, "witnesses"))
        if keys and keys.witnesses:
            checkpoints.ask_witnesses(home)
        options = AuditOptions(subject, kept, "deep" in fields, keys=keys)
        made = auditing.audit(home, user.name, options)
        with suppress(Unavailable):  # A verdict about an outage may be in no note.
            if made.time in (each.time for each in visible_audits(home, user)[0]):
                return redirect(f"/audit?{urlencode({'of': made.subject})}")
    return _page(request, home, user, attempt, made=made, given=fields)


@routes.post("/checkpoint", **needs("browse", "writes", narrows=True))
def checkpoint(request: Request, home: CurrentHome, user: Caller) -> Response:
    with Attempt("checkpoint") as attempt:
        made = checkpoints.checkpoint(home)
        return download("checkpoint.json", made.model_dump_json(indent=1).encode())
    return _page(request, home, user, attempt)


@routes.post("/bundle", **needs("evidence", "writes", narrows=True))
def bundle(
    request: Request, home: CurrentHome, user: Caller, fields: Fields, events: Events
) -> Response:
    with Attempt("bundle") as attempt:
        wanted = parsed(_Wanted, fields)
        access.require_subject(home, user, wanted.id)
        sample = Sample(size=wanted.sample, seed=wanted.seed) if wanted.sample else None
        events += reads_of(packed := pack(home, wanted.id, sample))
        return download("bundle.json", packed.encode())
    return _page(request, home, user, attempt, given=fields)


def _page(
    request: Request,
    home: Home,
    user: User,
    attempt: Attempt,
    of: str | None = None,
    made: past_audits.PastAudit | None = None,
    **more: object,
) -> Response:
    past, failures = list[past_audits.PastAudit](), list[past_audits.StandingFailure]()
    log = None
    with suppress(Unavailable):  # The verdict or the refusal may be about that very outage.
        (past, failures), log = visible_audits(home, user), overview(home)
    if not attempt.problems:
        made = made or next((each for each in past if of in (None, each.subject)), None)
    return page(
        request, "audit", attempt, shown=made, audits=past, failures=failures, log=log, **more
    )
