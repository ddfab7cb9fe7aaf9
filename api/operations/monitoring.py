"""Monitoring, validation, and the search for a less discriminatory model."""

from functools import partial
from threading import Lock
from typing import Annotated

from pydantic import Field

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import Listing, operation
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.records.period import Vintages
from scoretrail.ledger.shown import Shown
from scoretrail.pipeline.services.alternatives.figures import Alternatives, AlternativesRequest
from scoretrail.pipeline.services.monitoring.figures import Monitoring
from scoretrail.pipeline.services.monitoring.paired import ShadowCutoff
from scoretrail.pipeline.services.validation.figures import ValidationView
from scoretrail.pipeline.services.validation.pack_figures import Pack


class MonitoringRequest(Frozen):
    model: Annotated[str | None, Shown(form="MODEL")] = None
    """By default, the live one. A segment's model gives only the segments that it serves."""
    since: Annotated[str | None, Shown("Decided from", "TIME")] = None
    """The time (UTC) or day of the first decision to take."""
    until: Annotated[str | None, Shown("Decided until", "TIME")] = None
    """The time (UTC) or day of the last decision to take."""
    last: int | None = Field(None, ge=1, lt=2**31)
    """Only so many of the newest decisions."""
    shadow_cutoff: Annotated[ShadowCutoff | None, Shown("Shadow's cut-off", "SHARE")] = None
    """For the swap sets, as 0.2 or 20%. By default a shadow model approves as many as were."""


class ValidationRequest(Vintages):
    challengers: Annotated[tuple[str, ...], Shown(form="MODEL", option="challenger")] = Field(
        (), max_length=10
    )
    """A model to test beside it. The live model and the policy's shadow models always are."""
    cutoff: Annotated[ShadowCutoff | None, Shown("Cut-off", "SHARE")] = None
    """For a model with no policy: the PD from which it declines elsewhere, or would here."""


def fewest_for(call: Call, portfolio: str, detail: str) -> int:
    """How many decisions must count together for this reader. An exact period can show one."""
    from scoretrail.pipeline.services.monitoring.decided import FEWEST

    if not call.user.may("read-decisions"):
        return FEWEST
    call.note(Event("read-decision", detail=detail, portfolio=portfolio))
    return 0


@operation("GET", "/portfolios/{portfolio}/monitoring", "examine")
def monitoring(call: Call, portfolio: str, request: MonitoringRequest) -> Monitoring:
    """Stability, rates, groups and performance by segment, of the live policy or `model`'s."""
    from scoretrail.pipeline.services.monitoring import monitor

    if request.model:
        call.require_subject(request.model)
    return monitor.monitor(
        call.home,
        portfolio,
        request.model,
        request.since,
        request.until,
        last=request.last,
        fewest=fewest_for(call, portfolio, "monitoring"),
        shadow_cutoff=float(request.shadow_cutoff) if request.shadow_cutoff else None,
    )


@operation("POST", "/models/{id}/validations", "validate", status=201)
def validate(call: Call, id: str, request: ValidationRequest) -> Pack:
    """Test a model on records that it was not trained on, commit that, and give its pack."""
    from scoretrail.pipeline.services.validation import validations

    for challenger in request.challengers:
        call.require_subject(challenger)
    cutoff = float(request.cutoff) if request.cutoff else None
    made = validations.validate(call.home, id, request, call.user.name, request.challengers, cutoff)
    return validation_pack(call, made.validation_id)


@operation("GET", "/models/{id}/validations", "examine")
def list_validations(call: Call, id: str) -> Listing[ValidationView]:
    """A model's latest validations, newest first."""
    from scoretrail.pipeline.services.validation import validations

    return Listing.of(validations.of_model(call.home, id))


@operation("GET", "/validations/{id}", "examine")
def show_validation(call: Call, id: str) -> ValidationView:
    """The committed result of an earlier validation."""
    from scoretrail.pipeline.services.validation import validations

    return validations.show(call.home, id)


@operation("GET", "/validations/{id}/pack", "examine")
def validation_pack(call: Call, id: str) -> Pack:
    """That result, with the figures of the decisions up to then and a conclusion."""
    from scoretrail.pipeline.services.validation.pack import pack_of

    return pack_of(call.home, id, partial(fewest_for, call, detail="validation"))


_searching = Lock()


@operation("GET", "/models/{id}/alternatives", "validate", "reads")
def alternatives(call: Call, id: str, request: AlternativesRequest) -> Alternatives:
    """Search for a less discriminatory model. It trains each one, so it can take minutes."""
    from scoretrail.pipeline.services.alternatives import study

    if not _searching.acquire(blocking=False):  # Several at once would starve the decisions.
        raise Conflict("Another search for alternatives is running. Try again when it has ended.")
    try:
        return study.alternatives(call.home, id, request)
    finally:
        _searching.release()
