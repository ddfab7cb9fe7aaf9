"""The `validate` and `validations` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output, Percent, short
from scoretrail.api.cli.session import Session
from scoretrail.api.operations import monitoring
from scoretrail.pipeline.evaluation.disparity_figures import GroupApproval, by_concern, shown_ratio
from scoretrail.pipeline.evaluation.figures import Grade
from scoretrail.pipeline.services.validation.pack_figures import Pack, Part

app, _validations = group(), group()
app.add_typer(_validations, name="validations")
PackFile = Annotated[Path | None, o.option("FILE", "Also write the pack, as an HTML page.")]
_MOST_GROUPS = 12
_STYLES = {"sound": "bold green", "act": "bold red"}


@command(app, "validate", remote=True)
def validate(
    session: Session, model: o.ModelId, request: monitoring.ValidationRequest, out: PackFile = None
) -> None:
    if out:
        session.require_writable(out)
    _answer(session, session.run(monitoring.validate, model, request), out)


@command(_validations, "list", remote=True)
def list_validations(session: Session, model: o.ModelId) -> None:
    """List a model's latest validations."""
    found = session.run(monitoring.list_validations, model).read()
    rows = [(short(v.validation_id), v.date, v.by, v.tested_rows, v.loans) for v in found]
    heads = ["Validation", "Date", "By", "Tested", "Which loans"]
    session.answer(
        {"validations": found}, lambda output, _: output.table(heads, rows, "There is none yet.")
    )


@command(_validations, "show", remote=True)
def show_validation(
    session: Session, validation: Annotated[str, o.argument("ID")], out: PackFile = None
) -> None:
    """Give an earlier validation's pack again. Nothing is committed."""
    _answer(session, session.run(monitoring.validation_pack, validation), out)


def _answer(session: Session, pack: Pack, out: Path | None) -> None:
    if out:
        from scoretrail.pipeline.services.validation import page

        session.write(out, page.render(pack))
    session.answer(pack, _show_pack)


def _show_pack(output: Output, pack: Pack) -> None:
    output.facts({"Validation": pack.validation_id, "Model": pack.model_id})
    for part in pack.parts:
        if part.title:
            output.say(f"\n{part.title}", "bold")
        _show_part(output, part)
    output.say()
    for check in pack.conclusion.checks:
        topic = f"{check.topic} ({check.part})" if check.part else check.topic
        output.say(f"{check.label:10}  {topic}: {check.finding}")
    output.say()
    output.say(pack.conclusion.summary, _STYLES.get(pack.conclusion.status, "bold yellow"))


def _show_part(output: Output, part: Part) -> None:
    if test := part.test:
        done = test.model.performance
        figures = done.metrics
        under = f", both under a PD of {done.below:.1%}" if done.below else ""
        output.facts(
            {
                "Records": f"{test.rows:,}, without {test.left_out:,} that were trained on",
                "AUC": f"{done.auc or figures.auc:.4f}, against {done.initial_auc:.4f} at "
                f"training{under}",
                "Bad rate": f"{figures.bad_rate:.1%}, against a mean PD of {figures.mean_pd:.1%}",
            }
        )
        output.say()
        output.table(
            ["Grade", "Loans", "Mean PD", "Bad rate", "Finding"],
            [
                (g.name, g.rows, Percent(g.mean_pd), Percent(g.bad_rate), _finding(g))
                for g in done.grades
            ],
        )
    if (applicants := part.for_fair_lending) and applicants.fair_lending:
        output.say()
        show_groups(output, applicants.fair_lending.groups)


def _finding(grade: Grade) -> str:
    return "PD too low" if grade.understated else "PD too high" if grade.overstated else ""


def show_groups(output: Output, groups: Sequence[GroupApproval]) -> None:
    """The gaps of most concern. The page and the JSON have them all."""
    gaps = by_concern(groups)
    output.table(
        ["Protected column", "Group", "Against", "Approved", "Ratio", "95% interval", "Driven by"],
        [
            (
                *(g.column, g.value, g.reference, Percent(g.approval_rate), shown_ratio(g.ratio)),
                f"{g.low:.2f} to {g.high:.2f}",
                ", ".join(each.column for each in g.drivers[:3]),
            )
            for g in gaps[:_MOST_GROUPS]
        ],
    )
    if more := len(gaps[_MOST_GROUPS:]):
        output.say(f"and {more} more groups")
