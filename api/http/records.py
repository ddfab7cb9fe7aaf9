"""Routes on registered records: look up, export, erase."""

from fastapi.responses import StreamingResponse

from scoretrail.api.http.routing import Id, PortfolioName, needs, router
from scoretrail.api.web import access
from scoretrail.api.web.activity import Events
from scoretrail.api.web.downloads import CSV, csv_response
from scoretrail.api.web.routing import Caller, CurrentHome
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.queries import impact, lookup
from scoretrail.ledger.records import erasure, exports
from scoretrail.ledger.records.period import Period

routes = router("Records")


class Key(Frozen):
    key: tuple[str, ...]
    """The value of each key column."""


class ExportRequest(Period):
    uids: bool = False


@routes.get("/records/{id}", **needs("read-records"))
def show_record(home: CurrentHome, id: Id) -> lookup.RecordView:
    """Every version of a record, each with its salt and its inclusion proof."""
    return lookup.show(home, id)


@routes.post("/portfolios/{portfolio}/lookups", **needs("read-records"))
def find_record(
    home: CurrentHome, portfolio: PortfolioName, body: Key, events: Events
) -> lookup.RecordView:
    """A record by its key, which goes in the body so that no access log holds it."""
    events.append(Event("look-up-key", portfolio=portfolio))
    found = lookup.show(home, lookup.locate(home, portfolio, body.key))
    events.append(Event("read-record", found.uid))
    return found


@routes.post(
    "/portfolios/{portfolio}/exports",
    response_class=StreamingResponse,
    responses=CSV,
    **needs("export"),
)
def export_records(
    home: CurrentHome, user: Caller, portfolio: PortfolioName, body: ExportRequest | None = None
) -> StreamingResponse:
    """The verified records as CSV. The chain holds the export before the first byte leaves."""
    body = body or ExportRequest()
    exported = exports.export(home, portfolio, body, user.name)
    return csv_response(
        "records.csv", lambda out: exported.write(out, with_uids=body.uids), export_id=exported.id
    )


@routes.post("/portfolios/{portfolio}/erasures", **needs("provide"))
def erase_records(
    home: CurrentHome,
    user: Caller,
    portfolio: PortfolioName,
    body: erasure.ErasureRequest,
    events: Events,
) -> erasure.Erased:
    """Destroy the content of every version of these records, and mark them erased on chain."""
    if body.dry_run and (body.keys or body.borrowers):  # It tells who is a customer.
        events.append(Event("look-up-key", portfolio=portfolio))
    return erasure.erase(home, portfolio, body, user.name)


@routes.get("/impact", name="impact", **needs("browse", narrows=True))
def show_impact(home: CurrentHome, user: Caller, subject: str | None = None) -> impact.Impact:
    """What used a record since amended or erased. `subject` is a portfolio or a UID."""
    if subject:
        access.require_subject(home, user, subject)
    return impact.impact(home, subject, user.portfolio_ids)
