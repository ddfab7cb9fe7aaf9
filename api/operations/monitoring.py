"""Monitoring and validation."""

from typing import Annotated

from pydantic import Field

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import operation
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.records.period import Vintages
from scoretrail.ledger.shown import Shown
from scoretrail.pipeline.services.monitoring.figures import Monitoring, ValidationView


class MonitoringRequest(Frozen):
    model: Annotated[str | None, Shown(form="MODEL")] = None
    """By default, the live one."""
    since: Annotated[str | None, Shown("Decided from", "TIME")] = None
    """The time (UTC) or day of the first decision to take."""
    until: Annotated[str | None, Shown("Decided until", "TIME")] = None
    """The time (UTC) or day of the last decision to take."""
    last: int | None = Field(None, ge=1, lt=2**31)
    """Only so many of the newest decisions."""


@operation("GET", "/portfolios/{portfolio}/monitoring", "examine")
def monitoring(call: Call, portfolio: str, request: MonitoringRequest) -> Monitoring:
    """Stability, rates, groups and performance of the live model's decisions, or of `model`'s."""
    from scoretrail.pipeline.services.monitoring import monitor

    if request.model:
        call.require_subject(request.model)
    fewest = monitor.FEWEST
    if call.user.may("read-decisions"):  # The figures of an exact period can show one decision.
        fewest = 0
        call.note(Event("read-decision", detail="monitoring", portfolio=portfolio))
    model, since, until = request.model, request.since, request.until
    return monitor.monitor(
        call.home, portfolio, model, since, until, last=request.last, fewest=fewest
    )


@operation("POST", "/models/{id}/validations", "validate", status=201)
def validate(call: Call, id: str, request: Vintages) -> ValidationView:
    """Test a model, beside the live one, on records that neither was trained on."""
    from scoretrail.pipeline.services.monitoring import validation

    return validation.validate(call.home, id, request, call.user.name)


@operation("GET", "/validations/{id}", "examine")
def show_validation(call: Call, id: str) -> ValidationView:
    """The result of an earlier validation."""
    from scoretrail.pipeline.services.monitoring import validation

    return validation.show(call.home, id)
