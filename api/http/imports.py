"""Routes that register records, from JSON or from a file."""

from functools import partial
from typing import Annotated, Any

from fastapi import Form, Request, Response
from pydantic import Field

from scoretrail.api.http import problems
from scoretrail.api.http.routing import (
    Caller,
    CurrentHome,
    PortfolioName,
    Records,
    Upload,
    needs,
    router,
)
from scoretrail.ledger import pool
from scoretrail.ledger.errors import Problem
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.records import imports, portfolios
from scoretrail.ledger.records.imports import Delivery, Switches, Terms, Watcher
from scoretrail.ledger.records.intake import Ruling, Status
from scoretrail.ledger.records.summary import Summary
from scoretrail.ledger.tapes.inference import revise_schema
from scoretrail.ledger.tapes.options import Reading, Roles
from scoretrail.ledger.tapes.tape import tape_of

routes = router("Records")


class Registration(Terms):
    records: Records
    reading: Reading = Reading()


class Outcome(Frozen):
    row: int
    uid: str | None
    status: Status
    version: int | None
    problems: tuple[Problem, ...]


class Registered(Summary):
    records: tuple[Outcome, ...]
    """One for each record of the request; for a file, one for each of the first 1,000 rejected."""


class ImportForm(Upload, Switches, Roles):
    definition: str | None = Field(None, description="A schema, as JSON.")

    def terms(self) -> Terms:
        return Terms(
            roles=Roles(**self.model_dump(include=set(Roles.model_fields))),
            definition=Schema.parse(self.definition) if self.definition else None,
            **self.model_dump(include=set(Switches.model_fields)),
        )


class _Outcomes(Watcher):
    def __init__(self, *, rejected_only: bool) -> None:
        self._rejected_only = rejected_only
        self.found: list[Outcome] = []

    def ruled(self, ruling: Ruling) -> None:
        if not self._rejected_only or (ruling.problems and len(self.found) < 1000):
            row, uid, status, version, _, faults, _ = ruling
            outcome = Outcome(
                row=row.number, uid=uid, status=status, version=version, problems=faults
            )
            self.found.append(outcome)


_ANSWERS: dict[str, Any] = {
    "status_code": 201,
    "response_model": Registered,
    "responses": {
        200: {"model": Registered, "description": "A dry run, or nothing to register"},
        409: {
            "description": "A conflict; or all were duplicates or erased, with the members of a 201"
        },
    },
    **needs("provide"),
}


@routes.post("/portfolios/{portfolio}/records", **_ANSWERS)
def register_records(
    request: Request, home: CurrentHome, user: Caller, portfolio: PortfolioName, body: Registration
) -> Response:
    """Register records. They are on chain when the answer leaves.

    The portfolio must exist, unless the body has `roles` or a `definition` to open it with.
    """
    outcomes, tape = _Outcomes(rejected_only=False), tape_of(body.records, body.reading)
    if body.definition is None and not body.roles.columns:
        with home.database.reading() as db:
            known = portfolios.get(db, portfolio)
        plain = all(getattr(body, name) == value for name, value in Terms())
        if (
            plain
            and len(body.records) <= pool.MAX_RECORDS
            and revise_schema(known.schema, body.roles, tape) == known.schema
        ):
            serve = partial(imports.import_together, home, known.id)
            shared: pool.Pool[Delivery, Summary] = request.app.state.pools[known.id]
            return _answer(shared.ask(Delivery(tape, user.name, outcomes), serve), outcomes)
    return _answer(imports.import_tape(home, portfolio, tape, body, user.name, outcomes), outcomes)


@routes.post("/portfolios/{portfolio}/imports", **_ANSWERS)
def upload_file(
    home: CurrentHome,
    user: Caller,
    portfolio: PortfolioName,
    form: Annotated[ImportForm, Form(media_type="multipart/form-data")],
) -> Response:
    """Register a file's records, with the options of `scoretrail import`."""
    terms, outcomes = form.terms(), _Outcomes(rejected_only=True)
    tape = form.tape(imports.expected_columns(home, portfolio, terms))
    return _answer(imports.import_tape(home, portfolio, tape, terms, user.name, outcomes), outcomes)


class _AllDuplicates(Registered):
    type: str = "urn:scoretrail:all-duplicates"
    title: str = "Conflict"
    status: int = 409
    detail: str = "Every record is already registered."


class _Erased(_AllDuplicates):
    type: str = "urn:scoretrail:erased"
    detail: str = "Nothing was registered: each record has been erased, or is already registered."


def _answer(summary: Summary, outcomes: _Outcomes) -> Response:
    fields = dict(summary) | {"records": outcomes.found}
    if summary.duplicates + summary.erased == summary.received and not summary.dry_run:
        body = (_Erased if summary.erased else _AllDuplicates)(**fields).model_dump_json()
        return Response(body, 409, media_type=problems.MEDIA_TYPE)
    status = 201 if summary.registered + summary.amended and not summary.dry_run else 200
    return Response(Registered(**fields).model_dump_json(), status, media_type="application/json")
