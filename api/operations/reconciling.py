"""Whether loans agree with their decisions, and which records a model used.

Both show records and decisions across a portfolio, which only an auditor may read together.
"""

from typing import TYPE_CHECKING

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import operation
from scoretrail.ledger.activity.log import Event
from scoretrail.pipeline.services.model_records.figures import ModelRecords
from scoretrail.pipeline.services.reconciliation.figures import (
    Reconciliation,
    ReconciliationRequest,
)

if TYPE_CHECKING:
    from scoretrail.pipeline.services.reconciliation.applications import ListFile

_DETAIL = "reconciliation"


@operation("GET", "/portfolios/{portfolio}/reconciliation", "evidence")
def reconciliation(call: Call, portfolio: str, request: ReconciliationRequest) -> Reconciliation:
    """The booked loans that do not agree with their decisions, and repeated decisions."""
    return reconciled(call, portfolio, request, None)


def reconciled(
    call: Call, portfolio: str, request: ReconciliationRequest, file: "ListFile | None"
) -> Reconciliation:
    from scoretrail.pipeline.services.reconciliation.reconciler import reconcile

    result, batches, decisions = reconcile(call.home, portfolio, request, file)
    call.note(
        Event("read-decision", detail=_DETAIL, portfolio=portfolio, decisions=decisions),
        *(Event("read-record", number, _DETAIL) for number in sorted(batches)),
    )
    if file:  # The answer tells who on the list is no customer.
        call.note(Event("look-up-key", detail=_DETAIL, portfolio=portfolio))
    return result


@operation("GET", "/models/{id}/records", "evidence")
def model_records(call: Call, id: str) -> ModelRecords:
    """Each record of the model's portfolio, with its use or the reason to leave it out."""
    from scoretrail.pipeline.services.model_records import listing

    result, batches = listing.model_records(call.home, id)
    call.note(*(Event("read-record", number, "a model's records") for number in batches))
    return result
