"""Routes for lineage, audit, checkpoints and bundles."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse

from scoretrail.api.http.routing import Id, LogSizes, needs, router
from scoretrail.api.web import access
from scoretrail.api.web.activity import Events
from scoretrail.api.web.problems import worded_for
from scoretrail.api.web.routing import Caller, CurrentHome
from scoretrail.ledger.activity.bundles import reads_of
from scoretrail.ledger.audit import bundles, checkpoints, witnesses
from scoretrail.ledger.audit.receipts import pack_receipt
from scoretrail.ledger.formats.bundle import MAX_SAMPLE, Bundle, Sample
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.transparency import Link
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.queries import lineage
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.verdict import Audit
from scoretrail.ledger.verify.witnesses import TrustedKeys
from scoretrail.pipeline.services import auditing
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.job import Job

routes = router("Audit")


class AuditRequest(Frozen):
    subject: str | None = None
    checkpoints: tuple[Checkpoint, ...] = ()
    deep: bool = False
    log: str | None = None
    """The log's public key."""
    witnesses: tuple[str, ...] = ()
    """The public keys of those that must have cosigned."""


@routes.get("/lineage/{id}", **needs("browse"))
def show_lineage(home: CurrentHome, user: Caller, id: Id) -> lineage.Lineage:
    """What something was made from and what used it: for a record, its snapshots and models."""
    return lineage.lineage(home, id, with_outcomes=user.may("read-decisions"))


@routes.get("/audit", **needs("examine"))
def audit_ledger(request: Request, home: CurrentHome, user: Caller) -> Audit:
    """The server's audit of its whole ledger. The status is 200 for every verdict."""
    return audit_against(request, home, user, AuditRequest())


@routes.get("/audit/{id}", **needs("examine"))
def audit_subject(request: Request, home: CurrentHome, user: Caller, id: Id) -> Audit:
    """Audit a record, a model, a decision, a portfolio, or anything else that has an ID."""
    return audit_against(request, home, user, AuditRequest(subject=id))


@routes.post("/audit", **needs("examine", narrows=True))
def audit_against(request: Request, home: CurrentHome, user: Caller, body: AuditRequest) -> Audit:
    """An audit against checkpoints, or a deep one."""
    access.require_subject(home, user, body.subject)
    keys = TrustedKeys.parse(body.log, body.witnesses)
    if keys and keys.witnesses:
        checkpoints.ask_witnesses(home)
    options = AuditOptions(body.subject, body.checkpoints, body.deep, keys=keys)
    return worded_for(request, auditing.audit(home, user.name, options).audit)


@routes.get("/checkpoint", **needs("browse", "writes", narrows=True))
def checkpoint(home: CurrentHome) -> Checkpoint:
    """A signed checkpoint of the chain's head. Keep it where the operator cannot reach."""
    return checkpoints.checkpoint(home)


@routes.get("/log/consistency", **needs("browse", "writes", narrows=True))
def log_consistency(home: CurrentHome, sizes: LogSizes) -> Link:
    """The proofs that the transparency log extends what it was at each of these sizes."""
    return checkpoints.HomeLender(home).consistency(sizes)


@routes.get("/witnesses", **needs("browse", narrows=True))
def list_witnesses(home: CurrentHome) -> witnesses.Witnesses:
    """The log's public key, and how each of its witnesses last answered."""
    return witnesses.overview(home)


@routes.get(
    "/decisions/{id}/receipt",
    response_class=PlainTextResponse,
    **needs("read-decisions", "writes"),
)
def receipt(home: CurrentHome, id: Id) -> Response:
    """The applicant's notice, with the proof that the decision was recorded."""
    return PlainTextResponse(pack_receipt(home, id).encode())


@routes.get("/chain/headers", **needs("browse", narrows=True))
def chain_headers(
    home: CurrentHome,
    first: Annotated[int, Query(ge=0, lt=2**53)],
    last: Annotated[int, Query(ge=0, lt=2**53)],
) -> list[str]:
    """Up to a thousand headers as hexadecimal RLP. They link checkpoints of format 1."""
    return [header.hex() for header in checkpoints.HomeLender(home).headers(first, last)]


@routes.get("/bundles/{id}", response_model=Bundle, **needs("evidence", "writes"))
def bundle(
    home: CurrentHome,
    id: Id,
    events: Events,
    sample: Annotated[int, Query(ge=0, le=MAX_SAMPLE, description="Records, for a model.")] = 0,
    seed: Annotated[int, Query(ge=0, lt=2**53)] = 0,
    without_model: Annotated[bool, Query(description="For a decision.")] = False,
) -> Response:
    """What proves a record, model or decision offline. Save the body byte for byte."""
    wanted = Sample(size=sample, seed=seed) if sample else None
    packed = bundles.pack(home, id, wanted, with_model=not without_model)
    events += reads_of(packed)
    return Response(packed.encode(), media_type="application/json")


@routes.post("/models/{id}/reproductions", status_code=202, **needs("examine", "writes"))
def reproduce(home: CurrentHome, user: Caller, id: Id, response: Response) -> Job:
    """Queue a job that trains the model again. It ends with a `reproduction`."""
    job = jobs.submit_reproduction(home, id, user.name)
    response.headers["Location"] = f"/v1/jobs/{job.job_id}"
    return job
