"""A validator's commands: `approve`, `reject`, `retire`, `rollback` and `live`."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.keys import read_key
from scoretrail.api.cli.output import Output, place, short
from scoretrail.api.cli.policies import Cutoff, PolicyPath, ReferFrom, choices_in, show_trial
from scoretrail.api.cli.policy_text import (
    show_changes,
    show_draft,
    show_inputs,
    show_parts,
)
from scoretrail.api.cli.session import Session
from scoretrail.api.operations import approving
from scoretrail.api.operations.approving import DraftRequest, TriedDraft
from scoretrail.ledger.decisions.drafts import Draft
from scoretrail.ledger.decisions.live_models import Live, ReviewView, policy_parts
from scoretrail.ledger.decisions.policy_changes import changes
from scoretrail.ledger.decisions.proposal import Proposal, Terms
from scoretrail.ledger.decisions.validators import checked_address
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.manifests import Model, Run
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.formats.policy_terms import listed, scoring_of
from scoretrail.pipeline.automl.plan import assumption_of
from scoretrail.pipeline.services.trials.figures import Pricing

app = group()
KeyFile = Annotated[Path, o.option("FILE", "The validator's own key.")]
Report = Annotated[Path | None, o.option("FILE", "Sign only if this is the model's report.")]


@command(app, "approve", remote=True)
def approve(
    session: Session,
    model: o.ModelId,
    key_file: Annotated[Path | None, o.option("FILE", "The validator's own key.")] = None,
    cutoff: Cutoff = None,
    refer_from: ReferFrom = None,
    wording: Annotated[o.Texts, o.option("COLUMN=TEXT", "A reason's words. Repeatable.")] = None,
    policy: PolicyPath = None,
    *,
    terms: Terms,
    report: Report = None,
    keep_from: Annotated[
        o.Texts, o.option("ADDRESS", "With --url, go on from this colleague's review. Repeatable.")
    ] = None,
    dry_run: Annotated[
        bool, o.flag("--dry-run", "Show what would be signed; sign nothing.")
    ] = False,
    no_trial: Annotated[bool, o.flag("--no-trial", "Do not try it on the records first.")] = False,
    pricing: Pricing,
) -> None:
    """It first shows the whole policy, and tries it. A renewal keeps what you do not give."""
    if key_file is None and not dry_run:
        raise typer.BadParameter("Give --key-file to sign, or --dry-run to sign nothing.")
    rules = choices_in(session, policy, {"cutoff": cutoff, "refer_from": refer_from})
    if wording:
        rules["wording"] = rules.get("wording", {}) | _wording(
            session, model, rules, terms, wording
        )
        rules["wording"] = {name: text for name, text in rules["wording"].items() if text}
    asked = {"rules": rules, **dict(terms), "trial": None if no_trial else pricing}
    proposal = DraftRequest.model_validate(asked)
    trusted = [checked_address(each) for each in keep_from or ()]
    try:
        draft = session.run(approving.draft_review, model, proposal)
        drafted = draft.statement.policy
    except BadInput as refusal:
        if rules or not dry_run or refusal.field != "cutoff":
            raise
        # The facts are the same under any policy, so the user need not have chosen one.
        draft, drafted = _untried(session, model, {"cutoff": "1"}, terms), None
    if not session.as_json:
        _show_before_signing(session.output, draft, drafted)
    shown = draft.model_dump(include={"inputs", "other_inputs", "kept", "trial", "no_trial"})
    shown["changes"] = draft.changes
    if key_file is None or dry_run:
        session.say({**shown, "policy": drafted}, "Nothing was signed.")
        return
    review = _sign(session, model, proposal, draft, key_file, report, trusted)
    session.answer({**dict(review), **shown}, lambda output, _: show_review(output, review))


@command(app, "reject", remote=True)
def reject(
    session: Session,
    model: o.ModelId,
    key_file: KeyFile,
    why: approving.Note,
    report: Report = None,
) -> None:
    proposal = DraftRequest(approve=False, note=why.note)
    draft = session.run(approving.draft_review, model, proposal)
    session.answer(_sign(session, model, proposal, draft, key_file, report), show_review)
    session.warn_of_approval(draft.require(draft.statement.model_id, Model).manifest.portfolio_id)


@command(app, "retire", remote=True)
def retire(session: Session, model: o.ModelId, why: approving.Note) -> None:
    live = session.run(approving.retire, model, why)
    session.output.say(f"{_after_retiring(live, model)}\n", "bold")
    session.answer(live, _show_live)


@command(app, "rollback", remote=True)
def rollback(
    session: Session,
    portfolio: o.Portfolio,
    why: approving.Note,
    model: Annotated[str | None, o.argument("[MODEL]", "By default, the last one.")] = None,
) -> None:
    request = approving.RollbackRequest(model=model, note=why.note)
    live = session.run(approving.roll_back, portfolio, request)
    *_, before, after = (None, *(step.policy for step in live.history if step.policy))
    show_changes(session.output, "The whole earlier policy is back:", changes(before, after))
    session.answer(live, _show_live)


@command(app, "live", remote=True)
def live(session: Session, portfolio: o.Portfolio, request: approving.LiveRequest) -> None:
    session.answer(session.run(approving.live_model, portfolio, request), _show_live)


def _untried(session: Session, model: str, rules: dict[str, Any], terms: Terms) -> TriedDraft:
    request = DraftRequest.model_validate({"rules": rules, **dict(terms), "trial": None})
    return session.run(approving.draft_review, model, request)


def _wording(
    session: Session, model: str, rules: dict[str, Any], terms: Terms, pairs: Sequence[str]
) -> dict[str, str]:
    """A name may hold an equals sign as a text may, so only the policy's names can tell."""
    if any("=" not in pair for pair in pairs):
        raise typer.BadParameter("Write --wording as COLUMN=TEXT.")
    names: list[str] = []
    if any(pair.count("=") > 1 for pair in pairs):
        draft = _untried(session, model, rules | {"wording": {}}, terms)
        names += [i.column for own in (draft.inputs, *draft.other_inputs.values()) for i in own]
        names += draft.statement.policy.columns if draft.statement.policy else ()
    found = {}
    for pair in pairs:
        fitting = (name for name in names if pair.startswith(f"{name}="))
        name = max(fitting, key=len, default=pair.partition("=")[0])
        found[name] = pair[len(name) + 1 :]
    return found


def _sign(
    session: Session,
    model: str,
    proposal: Proposal,
    draft: Draft,
    key_file: Path,
    report: Path | None,
    trusted: Sequence[str] = (),
) -> ReviewView:
    key = read_key(session, key_file)
    read = sha256(session.open(report).read()).hexdigest() if report else None
    if session.server:
        return session.server.sign(model, proposal, draft, key, read, trusted)
    signed = draft.signed(model, proposal, read or draft.statement.report, key, draft.colleagues)
    return session.run(approving.submit_review, model, signed)


def _training_run(draft: Draft, model_id: str) -> Run:
    """That of the first model of its line, since a recalibration trains nothing."""
    run = draft.require(draft.require(model_id, Model).manifest.run_id, Run).manifest
    return _training_run(draft, run.parent_model_id) if run.parent_model_id else run


def _show_before_signing(output: Output, draft: TriedDraft, policy: Policy | None) -> None:
    show_inputs(output, draft.inputs)
    if policy:
        show_draft(output, draft, policy)
    for model_id in (draft.statement.model_id, *(policy.other_model_ids if policy else ())):
        if assumption := assumption_of(_training_run(draft, model_id).settings):
            output.say(f"Caution, for {model_id[:12]}: {assumption}\n", "yellow")
    if draft.trial:
        show_trial(output, draft.trial)
        output.say()
    if draft.no_trial:
        output.say(f"Caution: The policy was not tried. {draft.no_trial}\n", "yellow")


def _after_retiring(live: Live, typed: str) -> str:
    """What happens to the applicants whom the model used to decide."""
    is_other = any(id.startswith(ids.prefix(typed)) for id in live.retired)
    if live.approval is None:
        return (
            f"The model is retired, and no policy is in service: no rule, segment or offer "
            f"applies. Every applicant to {live.portfolio} is refused until a validator approves a "
            "model or rolls back to one."
        )
    if is_other:
        return "The model is retired, and the rest of the policy goes on. See the warning below."
    return "The model is retired, so nobody can roll back to it. No applicant is affected."


def show_review(output: Output, review: ReviewView) -> None:
    policy = review.policy
    output.facts(
        {
            "Model": review.model_id,
            "Approved by" if policy else "Rejected by": f"{review.validator} ({review.address})",
            "On chain": place(review.anchor),
            "Expires": review.expires,
            **(scoring_of(policy) if policy else {}),
            "Also has": policy and ", ".join(policy_parts(policy)),
            "Set by the lender": listed(review.set_by_lender),
            "With no wording": listed(review.unworded),
            "Note": review.note,
        }
    )
    if policy and review.is_unproven:
        output.say("Caution: The model is not shown to rank loans better than chance.", "yellow")


def _show_live(output: Output, live: Live) -> None:
    state = "No live model" if live.state == "none" else live.state.capitalize()
    output.say(f"{state} in {live.portfolio} at {live.at:%Y-%m-%d %H:%M:%S}Z", "bold")
    if live.approval:
        show_review(output, live.approval)
    if live.approval and (policy := live.approval.policy):
        output.say()
        show_parts(output, policy, live.retired)
    for warning in live.warnings:
        output.say(f"Warning: {warning}", "bold yellow")
    if any(step.anchor is None for step in live.history):
        output.say("A change is in force but not yet on chain. Run `scoretrail relay` later.")
    output.say()
    output.table(
        ["On chain", "Change", "ID", "Model", "By", "Note"],
        [
            (place(s.anchor), s.action, short(s.id), short(s.model_id), s.by, s.note)
            for s in live.history
        ],
    )
