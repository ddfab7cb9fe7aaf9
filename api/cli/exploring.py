"""The `profile` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.pipeline.exploration.figures import DataProfile

app = group()


@command(app, "profile")
def profile(
    session: Session,
    portfolio: o.Portfolio,
    out: Annotated[Path | None, o.option("FILE", "Also write an HTML page, with the bins.")] = None,
    window: Annotated[int | None, o.option("MONTHS", "Bad means: within this time.")] = None,
    outcome_date: Annotated[str | None, o.option("COLUMN", "Dates defaults, for --window.")] = None,
    weight: Annotated[str | None, o.option("COLUMN", "The loans that each row stands for.")] = None,
    all_vintages: o.AllVintages = False,
    *,
    period: o.PeriodOptions,
) -> None:
    """Describe each column of the records that training would take."""
    from scoretrail.pipeline.exploration import page
    from scoretrail.pipeline.services import exploring

    request = exploring.ProfileRequest(
        window=window,
        outcome_date=outcome_date,
        all_vintages=all_vintages,
        weight=weight,
        **dict(period),
    )
    if out:
        session.require_writable(out)
    result = exploring.profile(session.home, portfolio, request)
    if out:
        with session.create_text(out) as file:
            file.write(page.render(result))
    session.answer(result, _show)


def _show(output: "Output", result: "DataProfile") -> None:
    output.facts(
        {
            "Loans": result.rows,
            "Bad rate": result.bads and f"{result.bad_rate:.1%}, with {result.bads:,} defaults",
            "Left out": ", ".join(f"{n:,} {why}" for why, n in result.left_out.items()),
            "Periods": f"{len(result.periods)}, by {result.periods_by}",
        }
    )
    output.say()
    output.table(
        ["Column", "Read as", "Missing", "IV", "Direction", "PSI", "Stability", "Left out as"],
        [
            (
                *(c.name, c.kind, c.missing_rate, c.iv, c.direction),
                *(c.psi, c.stability, c.reason and c.use),
            )
            for c in result.columns
            if c.kind != "empty"
        ],
    )
    if empty := [column.name for column in result.columns if column.kind == "empty"]:
        output.say(f"\nAlways blank: {', '.join(empty)}")
    for caution in result.cautions:
        output.say(f"Caution: {caution}", "yellow")
