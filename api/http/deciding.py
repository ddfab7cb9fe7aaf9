"""Routes that decide."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Annotated, TextIO

from fastapi import Form, Header, Query, Request
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.responses import Content

from scoretrail.api.http.predicting import Applicants
from scoretrail.api.http.routing import PortfolioName, needs, router
from scoretrail.api.operations.operation import csv_download
from scoretrail.api.operations.portfolios import Records
from scoretrail.api.web.downloads import FILE, file_response
from scoretrail.api.web.routing import Caller, CurrentCall, CurrentHome
from scoretrail.api.web.uploads import ApplicantsUpload
from scoretrail.ledger.decisions.views import DecisionView, WhatIf
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.request_batcher import MAX_RECORDS
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.services.deciding.decision_service import (
    DecisionOptions,
    DecisionRequest,
    DecisionService,
)
from scoretrail.pipeline.services.deciding.decisions_file import write_decisions, write_what_ifs
from scoretrail.pipeline.services.deciding.resumption import Resumption
from scoretrail.pipeline.services.deciding.what_ifs import WhatIfOptions, WhatIfs

routes = router("Decisions")
RetryKey = Annotated[
    str | None,
    Header(description="A retry with the same key and applicants gives the same answer."),
]
Options = Annotated[DecisionOptions, Query()]
_MOST_SHARED_ROWS = 2000
"""A request with more rows of related tables would hold up those that it shares a turn with."""


class DecisionBody(Applicants, DecisionOptions):
    pass


class Decided(Frozen):
    decisions: list[DecisionView]
    """In the order of the records."""
    unused_rows: int = 0
    """Of the rows that came with them, those that are dated too late to count."""


class DecidedFile(Frozen):
    unused_rows: int
    model_id: str | None
    resumed: bool | None
    """Whether it finished an earlier run. A server of release 0.2.0 says neither of these."""


class WhatIfBody(Applicants, WhatIfOptions):
    records: Records = [{}]
    from_decision: str | None = None
    """Start from this decision's values. The one record then has only what changes."""


class NotDecided(Frozen):
    what_ifs: list[WhatIf]
    """In the order of the records."""
    unused_rows: int = 0


@routes.post("/portfolios/{portfolio}/decisions", status_code=201, **needs("decide"))
async def decide(
    request: Request,
    portfolio: PortfolioName,
    body: DecisionBody,
    options: Options,
    idempotency_key: RetryKey = None,
) -> Decided:
    """Decide with the live model. Each decision is stored before the answer leaves."""
    state, user = request.app.state, request.state.user  # Each dependency costs every request.
    options = DecisionOptions(new_applicants=options.new_applicants or body.new_applicants)
    if len(body.records) <= MAX_RECORDS and sum(map(len, body.rows.values())) <= _MOST_SHARED_ROWS:
        tape = tape_of(body.records, body.reading)
        asked = DecisionRequest(
            tape, user.name, idempotency_key, None, options, body.tapes_of_rows()
        )
        made = await state.decision_batches.ask(portfolio, asked)
        return Decided(decisions=made, unused_rows=asked.unused.total())

    def alone() -> Decided:
        tape, run = tape_of(body.records, body.reading), Resumption(state.home)
        asked = DecisionRequest(
            tape, user.name, idempotency_key, run, options, body.tapes_of_rows()
        )
        made = [decision for _, decision in state.decision_service.decide_all(portfolio, asked)]
        run.finish()
        return Decided(decisions=made, unused_rows=asked.unused.total())

    return await run_in_threadpool(alone)


@routes.post(
    "/portfolios/{portfolio}/decisions/file",
    response_class=StreamingResponse,
    responses=FILE,
    **needs("decide"),
)
def decide_file(
    request: Request,
    home: CurrentHome,
    user: Caller,
    portfolio: PortfolioName,
    form: Annotated[ApplicantsUpload, Form(media_type="multipart/form-data")],
    options: Options,
    idempotency_key: RetryKey = None,
) -> StreamingResponse:
    """Decide a file of applicants, and answer with a CSV in its order.

    If it stops partway, the same file goes on from there when it is sent again.
    """
    decision_service: DecisionService = request.app.state.decision_service
    scorer = decision_service.scorer(portfolio, retry=True)
    tape, rows = form.tapes(scorer.intake)
    run = Resumption(home)
    asked = DecisionRequest(tape, user.name, idempotency_key, run, options, rows)

    def write(out: TextIO) -> DecidedFile:
        if stop := write_decisions(decision_service, portfolio, asked, out).stop:
            raise stop
        unused = asked.unused.total()
        return DecidedFile(unused_rows=unused, model_id=scorer.model_id, resumed=run.is_resumed)

    response = file_response(csv_download("decisions.csv", write))
    response.body_iterator = _then_finish(response.body_iterator, run)
    return response


@routes.post("/portfolios/{portfolio}/what-ifs", **needs("decide", "reads"))
def what_if(
    request: Request, call: CurrentCall, portfolio: PortfolioName, body: WhatIfBody
) -> NotDecided:
    """What the live model would decide. Nothing is recorded, and no answer has a decision's ID."""
    trying = WhatIfs(request.app.state.decision_service, portfolio, body, call.note)
    if body.from_decision is None:
        tape, rows = tape_of(body.records, body.reading), body.tapes_of_rows()
    elif len(body.records) == 1:
        tape, rows = trying.changed(body.from_decision, body.records[0], body.reading)
        rows |= body.tapes_of_rows()
    else:
        raise BadInput("Give the changes to a decision as one record.", field="records")
    return NotDecided(what_ifs=trying.of_all(tape, rows), unused_rows=trying.unused_rows)


@routes.post(
    "/portfolios/{portfolio}/what-ifs/file",
    response_class=StreamingResponse,
    responses=FILE,
    **needs("decide", "reads"),
)
def what_if_file(
    request: Request,
    call: CurrentCall,
    portfolio: PortfolioName,
    form: Annotated[ApplicantsUpload, Form(media_type="multipart/form-data")],
    options: Annotated[WhatIfOptions, Query()],
) -> StreamingResponse:
    """The same for a file, as a CSV that has `dry_run` in place of `decision_id`."""
    trying = WhatIfs(request.app.state.decision_service, portfolio, options, call.note)

    def write(out: TextIO) -> DecidedFile:
        write_what_ifs(trying, *form.tapes(trying.intake), out)
        model_id = trying.scorer.model_id
        return DecidedFile(unused_rows=trying.unused_rows, model_id=model_id, resumed=False)

    return file_response(csv_download("dry-run.csv", write))


async def _then_finish(body: AsyncIterable[Content], run: Resumption) -> AsyncIterator[Content]:
    """It finishes just before the last chunk, after which a client may send the file anew."""
    held: Content = b""
    async for chunk in body:
        yield held
        held = chunk
    run.finish()
    yield held
