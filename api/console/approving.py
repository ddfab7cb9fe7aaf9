"""A validator's pages: the policy to sign, and taking a model out of service or back into it."""

import shlex
from collections.abc import Sequence

from fastapi import Request, Response
from starlette.datastructures import FormData

from scoretrail.api.console.models import about
from scoretrail.api.console.pages import Attempt, origin_of, page
from scoretrail.api.console.routing import Fields, needs, parsed, redirect, router, text_of
from scoretrail.api.fields import fields_of
from scoretrail.api.web.routing import Caller, CurrentHome
from scoretrail.ledger.decisions import reviews
from scoretrail.ledger.decisions.drafts import free_inputs
from scoretrail.ledger.decisions.live_models import Live
from scoretrail.ledger.decisions.proposal import Proposal, Terms
from scoretrail.ledger.errors import BadInput, Conflict

routes = router()
_WORDING = "wording:"
_MAX_REASON = 2000


@routes.api_route("/models/{id}/review", methods=["GET", "POST"], **needs("review", "reads"))
def review(request: Request, home: CurrentHome, id: str, fields: Fields) -> Response:
    """The key never reaches the server, so this checks a policy and gives the command."""
    from scoretrail.pipeline.services.deciding import drafts

    values, shown = about(home, id), dict[str, object]()
    model = values["model"]
    reviewed = (
        s
        for s in values["live"].history
        if s.model_id == model.model_id and s.action in ("approved", "rejected")
    )
    earlier = [None, *(step.policy for step in reviewed)][-1]
    # A new wording replaces the whole, so the form also has what the policy words beside inputs.
    worded = list(dict.fromkeys((*model.features, *(earlier.wording if earlier else ()))))
    with Attempt() as attempt:
        if "reject" in fields:
            note = ["--note", text_of(fields, "note")] if text_of(fields, "note") else []
            shown = {"command": _command(request, "reject", model.model_id, *note)}
        elif request.method == "POST":
            wording = {name: text_of(fields, _WORDING + name) for name in worded}
            draft = drafts.draft(home, id, _proposal(fields, wording))
            cleared = model.features[:1] if earlier and earlier.wording else ()
            options = _options(fields, wording, cleared)
            command = _command(request, "approve", model.model_id, *options)
            shown = {"command": command, "policy": draft.statement.policy, "inputs": draft.inputs}
            shown["free_inputs"] = free_inputs(draft.inputs)
            shown |= {"kept": draft.kept, "changes": draft.changes}
    given = fields if request.method == "POST" else {}
    shown |= {"earlier": earlier, "worded": worded, "given": given}
    return page(request, "review", attempt, **values, **shown)


def _command(request: Request, *words: str) -> str:
    return f"scoretrail {shlex.join(words)} --key-file validator.key --url {origin_of(request)}"


def _proposal(fields: FormData, wording: dict[str, str]) -> Proposal:
    if not text_of(fields, "cutoff"):
        raise BadInput("Choose the PD from which to decline, from the table of cut-offs.")
    rules = {
        "cutoff": text_of(fields, "cutoff"),
        "refer_from": text_of(fields, "refer_from") or "none",
        "wording": {name: text for name, text in wording.items() if text},
    }
    return Proposal.model_validate({"rules": rules, **dict(parsed(Terms, fields))})


def _options(fields: FormData, wording: dict[str, str], cleared: Sequence[str]) -> list[str]:
    """A renewal keeps what is not given, so an empty band and an empty wording are given too."""
    words = ["--cutoff", text_of(fields, "cutoff")]
    words += ["--refer-from", text_of(fields, "refer_from") or "none"]
    for field in fields_of(Terms):
        if value := text_of(fields, field.name):
            words += [field.option] if field.kind == "switch" else [field.option, value]
    for name in [name for name in wording if wording[name]] or cleared:
        words += ["--wording", f"{name}={wording[name]}"]
    return words


@routes.api_route(
    "/models/{id}/retirement", methods=["GET", "POST"], **needs("review", "withdrawals")
)
def retire(request: Request, home: CurrentHome, user: Caller, id: str, fields: Fields) -> Response:
    values = about(home, id)
    with Attempt() as attempt:
        if request.method == "POST":
            reviews.retire(home, id, _confirmed(fields, values["live"]), user.name)
            return redirect(f"/models/{id}")
    return page(request, "retirement", attempt, given=fields, **values)


@routes.api_route("/models/{id}/rollback", methods=["GET", "POST"], **needs("review"))
def roll_back(
    request: Request, home: CurrentHome, user: Caller, id: str, fields: Fields
) -> Response:
    values = about(home, id)
    with Attempt() as attempt:
        if request.method == "POST":
            reason = _confirmed(fields, values["live"])
            reviews.roll_back(home, values["portfolio"].portfolio_id, id, reason, user.name)
            return redirect(f"/models/{id}")
    return page(request, "rollback", attempt, given=fields, **values)


def _confirmed(fields: FormData, live: Live) -> str:
    """The reason. A confirmation counts only while the approval that the page showed is live."""
    if not 0 < len(reason := text_of(fields, "reason")) <= _MAX_REASON or "confirm" not in fields:
        raise BadInput(f"Give a reason of up to {_MAX_REASON:,} characters, and tick the box.")
    if fields.get("live") != (live.approval.review_id if live.approval else ""):
        raise Conflict("The live model has changed meanwhile. Open this page again.")
    return reason
