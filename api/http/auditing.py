"""Routes for lineage and audit."""

from scoretrail.api.http.routing import CurrentHome, Id, needs, router
from scoretrail.ledger.audit import verdict
from scoretrail.ledger.records import lineage
from scoretrail.pipeline.decisions.rescoring import Rescorer

routes = router("Audit")


@routes.get("/lineage/{id}", **needs("browse"))
def show_lineage(home: CurrentHome, id: Id) -> lineage.Lineage:
    """What something was made from and what used it: for a record, its snapshots and models."""
    return lineage.lineage(home, id)


@routes.get("/audit", **needs("examine"))
def audit_ledger(home: CurrentHome) -> verdict.Audit:
    """Audit the whole ledger. The status is 200 for every verdict."""
    return verdict.audit(home)


@routes.get("/audit/{id}", **needs("examine"))
def audit_subject(home: CurrentHome, id: Id) -> verdict.Audit:
    """Audit a record, a model, a portfolio, or anything else that has an ID."""
    return verdict.audit(home, id, Rescorer())
