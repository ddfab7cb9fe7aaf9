"""Routes for a credit committee: a model's test rows, its cut-offs, and a comparison."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import StreamingResponse

from scoretrail.api.http.routing import Id, needs, router
from scoretrail.api.web import access
from scoretrail.api.web.downloads import CSV, csv_response
from scoretrail.api.web.routing import Caller, CurrentHome
from scoretrail.pipeline.services.committee.figures import (
    Comparison,
    ComparisonRequest,
    CutoffRequest,
    CutoffTable,
)

routes = router("Models")


@routes.post(
    "/models/{id}/test-rows", response_class=StreamingResponse, responses=CSV, **needs("export")
)
def export_test_rows(home: CurrentHome, user: Caller, id: Id) -> StreamingResponse:
    """The test rows with their PDs, as CSV. The chain holds the export before a byte leaves."""
    from scoretrail.pipeline.services.committee import exports

    exported = exports.export(home, id, user.name)
    headers = {name: str(value) for name, value in exported.summary}
    return csv_response("test-rows.csv", exported.write, **headers)


@routes.get("/models/{id}/cutoffs", **needs("examine"))
def show_cutoffs(
    home: CurrentHome, id: Id, request: Annotated[CutoffRequest, Query()]
) -> CutoffTable:
    """What round cut-offs would have done to the test rows, and with money which is best."""
    from scoretrail.pipeline.services.committee.cutoffs import cutoffs

    return cutoffs(home, id, request)


@routes.get("/models/{id}/comparison/{other}", **needs("examine"))
def compare_models(
    home: CurrentHome,
    user: Caller,
    id: Id,
    other: Id,
    request: Annotated[ComparisonRequest, Query()],
) -> Comparison:
    """Paired tests and the swap set, on rows that neither model trained on."""
    from scoretrail.pipeline.services.committee.comparison import compare

    access.require_subject(home, user, other)
    return compare(home, id, other, request)
