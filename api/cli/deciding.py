"""The `decide` command, and those on `decisions`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from collections import Counter

    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.decisions.log import DecisionDetail, DecisionView
    from scoretrail.ledger.formats.decisions import Reason
    from scoretrail.pipeline.services.deciding.decision_service import (
        DecisionRequest,
        DecisionService,
    )

app, _decisions = group(), group("List, show and override decisions.")
app.add_typer(_decisions, name="decisions")
DecisionId = Annotated[str, typer.Argument(metavar="DECISION")]


@command(app, "decide")
def decide(
    session: Session,
    portfolio: o.Portfolio,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The applicants.")] = None,
    out: Annotated[Path | None, o.option("FILE", "The CSV to write.")] = None,
    value: Annotated[
        o.Texts, o.option("COLUMN=VALUE", "One applicant, in place of a file.")
    ] = None,
    idempotency_key: Annotated[
        str | None, o.option("KEY", "A retry gives the same answer.")
    ] = None,
    new_applicants: Annotated[
        bool,
        typer.Option(
            "--new-applicants", help="Decide those with no key who have an erased person's inputs."
        ),
    ] = False,
    *,
    reading: o.ReadingOptions,
) -> None:
    """Decide with the live model, and record each decision."""
    if (bool(file), bool(out), bool(value)) not in ((True, True, False), (False, False, True)):
        raise typer.BadParameter("Give a FILE with --out, or one applicant with --value.")
    if any("=" not in pair for pair in value or ()):
        raise typer.BadParameter("Write --value as COLUMN=VALUE.")
    applicant = dict(pair.split("=", 1) for pair in value or ())
    if len(applicant) < len(value or ()):
        raise typer.BadParameter("--value gives the same column twice.")

    from scoretrail.ledger.tapes.options import Expected
    from scoretrail.ledger.tapes.tape import tape_of
    from scoretrail.pipeline.services.deciding.decision_service import (
        DecisionRequest,
        DecisionService,
    )
    from scoretrail.pipeline.services.deciding.resumption import Resumption

    decision_service = DecisionService(session.home)
    predictor = decision_service.scorer(portfolio, retry=bool(file or idempotency_key)).predictor
    session.warn_of_approval(portfolio)
    if file is None or out is None:
        tape = tape_of([applicant], reading)
        request = DecisionRequest(tape, session.user, idempotency_key, None, new_applicants)
        [(_, made)] = decision_service.decide_all(portfolio, request)
        _anchor(session)
        session.answer(made, show_decision)
        return
    tape = o.tape_at(session, file, reading, Expected.of(predictor.schema))
    run = Resumption(session.home)
    request = DecisionRequest(tape, session.user, idempotency_key, run, new_applicants)
    counts = _write(session, decision_service, portfolio, request, out)
    rows = counts["approve"] + counts["refer"] + counts["decline"]
    said = "{approve:,} approved, {refer:,} referred, {decline:,} declined; {flagged:,} flagged."
    if counts["erased"]:
        said += (
            " Rows of erased applicants, which got no decision: {erased:,}. If one with no key is "
            "somebody else with the same inputs, decide that row with --new-applicants."
        )
    if run.is_resumed:
        said += " This finished an earlier run, and repeats its decisions on unchanged rows."
    session.answer(
        {"model_id": predictor.id, "rows": rows, **counts, "resumed": run.is_resumed, "file": out},
        lambda output, _: output.say(
            f"Wrote {rows:,} decisions to {out}: {said.format_map(counts)}"
        ),
    )
    run.finish()


@command(_decisions, "list")
def list_(
    session: Session,
    portfolio: o.Portfolio,
    since: Annotated[str | None, o.option("TIME", "A moment (UTC), or a day's start.")] = None,
    until: Annotated[str | None, o.option("TIME", "A moment (UTC), or a day's end.")] = None,
    decision: Annotated[
        Literal["approve", "refer", "decline"] | None,
        o.option("OUTCOME", "In force now. refer gives the open referrals."),
    ] = None,
    model: Annotated[str | None, o.option("MODEL", "Only those of this model.", "--model")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 50,
    offset: Annotated[int, typer.Option(min=0, max=2**30)] = 0,
) -> None:
    """List a portfolio's decisions, newest first."""
    from scoretrail.api.cli.output import short
    from scoretrail.ledger.decisions.listing import DecisionFilter, listing

    wanted = DecisionFilter(since=since, until=until, decision=decision, model=model)
    found = listing(session.home, portfolio, limit, offset, wanted)
    session.note("read-decision", portfolio=portfolio, decisions=[d.number for d in found])
    session.answer(
        {"decisions": found},
        lambda output, _: output.table(
            ["Number", "Decision", "Loan", "Time", "By", "Model", "PD", "Outcome now", "Overrides"],
            [
                (
                    *(d.number, short(d.decision_id), ", ".join(d.key.values()), d.time, d.by),
                    *(short(d.model_id), d.pd, _outcome(d), short(d.overrides)),
                )
                for d in found
            ],
            empty="There is no such decision.",
        ),
    )


@command(_decisions, "show")
def show(session: Session, decision: DecisionId) -> None:
    """Show a decision with its inputs and overrides."""
    from scoretrail.ledger.decisions import log

    found = log.show(session.home, decision)
    session.note("read-decision", found.decision_id)
    session.answer(found, _show_detail)


@command(_decisions, "override")
def override(
    session: Session,
    decision: DecisionId,
    to: Annotated[Literal["approve", "refer", "decline"], typer.Option(help="The new outcome.")],
    reason: Annotated[str, o.option("TEXT", "Why. It is erased with the decision's inputs.")],
) -> None:
    """Record that a person decided otherwise."""
    from scoretrail.ledger.decisions import log

    request = log.Override(decision=to, reason=reason)
    made = log.override(session.home, decision, request, session.user)
    _anchor(session)
    session.answer(made, show_decision)


def _write(
    session: Session,
    decision_service: "DecisionService",
    portfolio: str,
    request: "DecisionRequest",
    out: Path,
) -> "Counter[str]":
    from scoretrail.ledger.errors import Unavailable
    from scoretrail.pipeline.services.deciding.decisions_file import write_decisions

    try:
        with session.create_text(out) as text:
            counts, stop = write_decisions(decision_service, portfolio, request, text)
    except OSError as error:
        raise Unavailable(
            f"{out} was not written: {error.strerror}. The decisions that were made stand. Decide "
            "the same file again to get them all: none is decided twice."
        ) from error
    _anchor(session)
    if stop:
        raise Unavailable(f"{stop} {out} has the decisions so far.")
    return counts


def _anchor(session: Session) -> None:
    """The decisions stand either way, and an error would invite a retry that decides twice."""
    from scoretrail.ledger.decisions.anchoring import anchor
    from scoretrail.ledger.errors import Unavailable

    try:
        anchor(session.home, patience=30)
    except Unavailable as outage:
        typer.echo(
            f"Stored, but not yet on chain: {outage} Run `scoretrail relay` later.", err=True
        )


def _outcome(made: "DecisionView") -> str:
    current = getattr(made, "current", made.decision)
    return current if current == made.decision else f"{current}, was {made.decision}"


def show_decision(output: "Output", made: "DecisionView") -> None:
    points = "" if made.score is None else f"{made.score:.0f} points, "
    output.facts(
        {
            "Decision": made.decision_id,
            "Outcome": _outcome(made),
            "PD": made.pd,
            "Score": f"{points}grade {made.grade}",
            **{
                f"Reason {number}": _in_words(reason)
                for number, reason in enumerate(made.reasons, 1)
            },
            "Flags": ", ".join(f"{column} is {flag}" for column, flag in made.flags.items()),
            "Overrides": made.overrides,
            "Because": made.note,
            "Inputs": "erased" if made.erased else None,
        }
    )


def _in_words(reason: "Reason") -> str:
    value = "" if reason.value is None else f": {reason.value or 'not given'}"
    return reason.text + value + (f" ({reason.points:.1f} points short)" if reason.points else "")


def _show_detail(output: "Output", made: "DecisionDetail") -> None:
    from scoretrail.api.cli.output import place

    show_decision(output, made)
    output.say(f"\nMade by {made.by} with model {made.model_id[:12]} ({place(made.anchor)})")
    for each in made.overridden_by:
        output.say(f"Overridden to {each.decision} by {each.by}: {each.note or 'erased'}")
    output.say()
    output.table(["Column", "Value"], (made.values or {}).items())
