"""A validator's commands: `approve`, `reject`, `retire`, `rollback` and `live`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.api.remote import Remote
    from scoretrail.ledger.decisions.drafts import Draft
    from scoretrail.ledger.decisions.live_models import Live, ReviewView
    from scoretrail.ledger.decisions.proposal import Proposal
    from scoretrail.ledger.formats.approvals import Policy

app = group()
KeyFile = Annotated[Path, o.option("FILE", "The validator's own key.")]
Note = Annotated[str, o.option("TEXT", "Kept for good, with the decision.")]
Report = Annotated[Path | None, o.option("FILE", "Sign only if this is the model's report.")]


@command(app, "approve")
def approve(
    session: Session,
    model: o.ModelId,
    key_file: KeyFile,
    cutoff: Annotated[str | None, o.option("PD", "Decline from here: 0.25 or 25%.")] = None,
    refer_from: Annotated[str | None, o.option("PD", "Refer from here on; or none.")] = None,
    wording: Annotated[o.Texts, o.option("COLUMN=TEXT", "A reason's words. Repeatable.")] = None,
    policy: Annotated[Path | None, o.option("FILE", "Cut-off, scale and wording, as TOML.")] = None,
    expires: Annotated[str | None, o.option("DAY", "[default: in a year]")] = None,
    note: Note = "",
    report: Report = None,
    keep_from: Annotated[
        str | None, o.option("ADDRESS", "With --url, go on from this colleague's review.")
    ] = None,
    despite_failures: Annotated[
        bool, o.flag("--despite-failures", "Let a model that has failed a check go on.")
    ] = False,
    dry_run: Annotated[
        bool, o.flag("--dry-run", "Show what would be signed; sign nothing.")
    ] = False,
    url: o.Url = None,
    token: o.Token = None,
) -> None:
    """Sign a model and its policy, and make it live. A renewal keeps what you do not give."""
    from scoretrail.ledger.decisions.proposal import Proposal
    from scoretrail.ledger.decisions.validators import checked_address
    from scoretrail.ledger.errors import BadInput

    rules = o.toml_of(session, policy) if policy else {}
    rules |= {name: pd for name, pd in {"cutoff": cutoff, "refer_from": refer_from}.items() if pd}
    if wording:
        if any("=" not in pair for pair in wording):
            raise typer.BadParameter("Write --wording as COLUMN=TEXT.")
        pairs = (pair.split("=", 1) for pair in wording)
        rules["wording"] = {name: text for name, text in pairs if text}
    terms = {"expires": expires, "note": note, "despite_failures": despite_failures}
    proposal = Proposal.model_validate({"rules": rules, **terms})
    trusted = checked_address(keep_from) if keep_from else None
    server = _server(session, url, token)
    try:
        draft = _draft(session, model, proposal, server)
        drafted = draft.statement.policy
    except BadInput:
        if rules or not dry_run:
            raise
        # The facts are the same under any policy, so the user need not have chosen one.
        anyhow = Proposal.model_validate({"rules": {"cutoff": "1"}, **terms})
        draft, drafted = _draft(session, model, anyhow, server), None
    if not session.as_json:
        _show_inputs(session.output, draft)
        if drafted:
            _show_policy(session.output, drafted, draft.statement.expiry)
    if dry_run:
        shown = {"inputs": draft.inputs, "policy": drafted}
        session.answer(shown, lambda output, _: output.say("Nothing was signed."))
        return
    review = _sign(session, model, proposal, draft, key_file, report, server, trusted)
    session.answer(
        {**dict(review), "inputs": draft.inputs}, lambda output, _: show_review(output, review)
    )


@command(app, "reject")
def reject(
    session: Session,
    model: o.ModelId,
    key_file: KeyFile,
    note: Note = "",
    report: Report = None,
    url: o.Url = None,
    token: o.Token = None,
) -> None:
    """Sign a model's rejection. It loses any approval."""
    from scoretrail.ledger.decisions.proposal import Proposal

    proposal = Proposal(approve=False, note=note)
    server = _server(session, url, token)
    draft = _draft(session, model, proposal, server)
    session.answer(_sign(session, model, proposal, draft, key_file, report, server), show_review)


def _server(session: Session, url: str | None, token: str | None) -> "Remote | None":
    if url is None:
        return None
    from scoretrail.api.remote import Remote

    return session.enter_context(Remote(url, token))


def _draft(session: Session, model: str, proposal: "Proposal", server: "Remote | None") -> "Draft":
    if server:
        return server.draft(model, proposal)
    from scoretrail.pipeline.services.deciding import drafts

    return drafts.draft(session.home, model, proposal)


def _sign(
    session: Session,
    model: str,
    proposal: "Proposal",
    draft: "Draft",
    key_file: Path,
    report: Path | None,
    server: "Remote | None",
    trusted: str | None = None,
) -> "ReviewView":
    from hashlib import sha256

    from scoretrail.api.cli.keys import read_key
    from scoretrail.ledger.decisions import reviews

    key = read_key(session, key_file)
    read = sha256(session.open(report).read()).hexdigest() if report else None
    if server:
        return server.sign(model, proposal, draft, key, read, trusted)
    colleague = draft.last.validator if draft.last else None  # The home has enrolled that key.
    signed = draft.signed(model, proposal, read or draft.statement.report, key, colleague)
    return reviews.submit(session.home, signed)


def _show_inputs(output: "Output", draft: "Draft") -> None:
    rows = [
        (
            each.column,
            each.kind,
            each.direction,
            ", ".join(f"{code:.15g}" for code in each.codes),
            "; ".join(each.facts),
        )
        for each in draft.inputs
    ]
    output.table(["Input", "Read as", "Risk", "Codes", "Facts"], rows)
    output.say()


def _show_policy(output: "Output", policy: "Policy", expiry: int) -> None:
    """All that is about to be signed."""
    from scoretrail.ledger.formats import moments

    output.facts(
        {
            **_rules_of(policy),
            "Expires": moments.spelled(expiry),
            "One reason for": "; ".join(", ".join(group) for group in policy.alike),
        }
    )
    spelled = {None: "(blank)", "": "(a rare value)"}
    names = dict.fromkeys((*policy.profile, *policy.wording))
    typical = {name: spelled.get(value, value) for name, value in policy.profile.items()}
    rows = [(name, typical.get(name), policy.reason_text(name)) for name in names]
    output.say()
    output.table(["Input", "Typical applicant", "Reason"], rows)
    output.say()


def _rules_of(policy: "Policy") -> dict[str, object]:
    return {
        "Declines": f"from a PD of {policy.cutoff}",
        "Refers": policy.refer_from and f"from a PD of {policy.refer_from}",
        "Scale": f"{policy.points} points at odds of {policy.odds}, {policy.doubling} to double",
        "Also refers": ", ".join(
            f"unless {' or '.join(each.spelled())}" for each in policy.population
        ),
        "Grades": ", ".join(f"{n} from {pd}" for n, pd in policy.grades.items()),
        "Despite": ", ".join(policy.despite),
    }


@command(app, "retire")
def retire(session: Session, model: o.ModelId, note: Note = "") -> None:
    """Take a model's approval away."""
    from scoretrail.ledger.decisions import reviews

    session.answer(reviews.retire(session.home, model, note, session.user), _show_live)


@command(app, "rollback")
def rollback(
    session: Session,
    portfolio: o.Portfolio,
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]")] = None,
    note: Note = "",
) -> None:
    """Make an earlier approved model live again."""
    from scoretrail.ledger.decisions import reviews

    session.answer(
        reviews.roll_back(session.home, portfolio, model, note, session.user), _show_live
    )


@command(app, "live")
def live(
    session: Session,
    portfolio: o.Portfolio,
    at: Annotated[str | None, o.option("TIME", "A past moment (UTC), a day, or block:N.")] = None,
) -> None:
    """Show which model is live, or was, from the chain."""
    from scoretrail.ledger.decisions import reviews

    session.answer(reviews.live(session.home, portfolio, at), _show_live)


def show_review(output: "Output", review: "ReviewView") -> None:
    from scoretrail.api.cli.output import place

    policy = review.policy
    output.facts(
        {
            "Model": review.model_id,
            "Approved by" if policy else "Rejected by": f"{review.validator} ({review.address})",
            "On chain": place(review.anchor),
            "Expires": review.expires,
            **(_rules_of(policy) if policy else {}),
            "Set by the lender": ", ".join(review.set_by_lender),
            "With no wording": ", ".join(review.unworded),
            "Note": review.note,
        }
    )
    if policy and review.is_unproven:
        output.say("Caution: The model is not shown to rank loans better than chance.", "yellow")


def _show_live(output: "Output", live: "Live") -> None:
    from scoretrail.api.cli.output import place, short

    state = "No live model" if live.state == "none" else live.state.capitalize()
    output.say(f"{state} in {live.portfolio} at {live.at:%Y-%m-%d %H:%M:%S}Z", "bold")
    if live.approval:
        show_review(output, live.approval)
    for warning in live.warnings:
        output.say(f"Warning: {warning}", "bold yellow")
    if any(step.anchor is None for step in live.history):
        output.say("A change is in force but not yet on chain. Run `scoretrail relay` later.")
    output.say()
    output.table(
        ["On chain", "Change", "Model", "By", "Note"],
        [(place(s.anchor), s.action, short(s.model_id), s.by, s.note) for s in live.history],
    )
