"""Routes for lineage, audit, checkpoints and bundles."""

from typing import Annotated

from fastapi import Query, Response

from scoretrail.api.http.routing import Id, needs, router
from scoretrail.api.web import access
from scoretrail.api.web.routing import Caller, CurrentHome
from scoretrail.ledger.audit import bundles, checkpoints
from scoretrail.ledger.formats.bundle import MAX_SAMPLE, Bundle, Sample
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.queries import lineage
from scoretrail.ledger.verify.verdict import Audit
from scoretrail.pipeline.services import auditing
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.job import Job

routes = router("Audit")


class AuditRequest(Frozen):
    subject: str | None = None
    checkpoints: tuple[Checkpoint, ...] = ()
    deep: bool = False


@routes.get("/lineage/{id}", **needs("browse"))
def show_lineage(home: CurrentHome, user: Caller, id: Id) -> lineage.Lineage:
    """What something was made from and what used it: for a record, its snapshots and models."""
    return lineage.lineage(home, id, with_outcomes=user.may("read-decisions"))


@routes.get("/audit", **needs("examine"))
def audit_ledger(home: CurrentHome, user: Caller) -> Audit:
    """The server's audit of its whole ledger. The status is 200 for every verdict."""
    return audit_against(home, user, AuditRequest())


@routes.get("/audit/{id}", **needs("examine"))
def audit_subject(home: CurrentHome, user: Caller, id: Id) -> Audit:
    """Audit a record, a model, a decision, a portfolio, or anything else that has an ID."""
    return audit_against(home, user, AuditRequest(subject=id))


@routes.post("/audit", **needs("examine", narrows=True))
def audit_against(home: CurrentHome, user: Caller, body: AuditRequest) -> Audit:
    """An audit against checkpoints, or a deep one."""
    access.require_subject(home, user, body.subject)
    return auditing.audit(home, user.name, body.subject, body.checkpoints, deep=body.deep).audit


@routes.get("/checkpoint", **needs("browse", "writes", narrows=True))
def checkpoint(home: CurrentHome) -> Checkpoint:
    """A signed checkpoint of the chain's head. Keep it where the operator cannot reach."""
    return checkpoints.checkpoint(home)


@routes.get("/chain/headers", **needs("browse", narrows=True))
def chain_headers(
    home: CurrentHome,
    first: Annotated[int, Query(ge=0, lt=2**53)],
    last: Annotated[int, Query(ge=0, lt=2**53)],
) -> list[str]:
    """Up to a thousand headers as hexadecimal RLP. They show that a checkpoint extends another."""
    return [header.hex() for header in checkpoints.headers(home, first, last)]


@routes.get("/bundles/{id}", response_model=Bundle, **needs("evidence", "writes"))
def bundle(
    home: CurrentHome,
    id: Id,
    sample: Annotated[int, Query(ge=0, le=MAX_SAMPLE, description="Records, for a model.")] = 0,
    seed: Annotated[int, Query(ge=0, lt=2**53)] = 0,
) -> Response:
    """What proves a record, model or decision offline. Save the body byte for byte."""
    packed = bundles.pack(home, id, Sample(size=sample, seed=seed) if sample else None)
    return Response(packed.encode(), media_type="application/json")


@routes.post("/models/{id}/reproductions", status_code=202, **needs("examine", "writes"))
def reproduce(home: CurrentHome, user: Caller, id: Id, response: Response) -> Job:
    """Queue a job that trains the model again. It ends with a `reproduction`."""
    job = jobs.submit_reproduction(home, id, user.name)
    response.headers["Location"] = f"/v1/jobs/{job.job_id}"
    return job
