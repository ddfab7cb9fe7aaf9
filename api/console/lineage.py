"""The lineage of anything that has an ID. Other pages fetch their graph from here."""

from functools import partial

from fastapi import Request, Response

from scoretrail.api.console import graph
from scoretrail.api.console.pages import page
from scoretrail.api.console.routing import Paging, needs, router
from scoretrail.api.web.routing import Caller, CurrentHome, paged
from scoretrail.ledger.admin.users import Permission
from scoretrail.ledger.queries import parts
from scoretrail.ledger.queries.lineage import lineage as lineage_of
from scoretrail.ledger.queries.verified_lineage import verified_lineage

routes = router()
_NEEDED: dict[parts.Kind, Permission] = {
    "record": "read-records",
    "decision": "read-decisions",
    "batch": "browse",
}


@routes.get("/lineage/{id}", **needs("browse"))
def lineage(request: Request, home: CurrentHome, user: Caller, id: str, window: Paging) -> Response:
    line = lineage_of(
        home, id, with_batches=False, with_outcomes=user.may("read-decisions"), is_checked=False
    )
    found, listed = verified_lineage(home, line, passes=user.may("examine")), None
    kind = parts.KINDS.get(found.subject.kind)
    if kind and user.may(_NEEDED[kind]):
        listed = paged(window, partial(parts.parts_of, home, found.subject.id))
    drawn = {way: graph.draw(found, user, down=way == "down") for way in ("across", "down")}
    return page(
        request, "lineage", lineage=found, graphs=drawn, kind=kind, parts=listed, window=window
    )
