"""The `activity` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import EXIT_CODES, Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.activity.items import Item

app = group()
_NEWEST = 100
_LIMIT = f"Only the newest N. By default {_NEWEST}, but all with --since or --out."


@command(app, "activity")
def activity(
    session: Session,
    since: Annotated[str | None, o.option("TIME", "From this time or day (UTC).")] = None,
    until: Annotated[str | None, o.option("TIME", "Up to this time, or this day's end.")] = None,
    user: Annotated[str | None, o.option("NAME", "Only what this user did.")] = None,
    portfolio: o.InPortfolio = None,
    action: Annotated[
        str | None, o.option("NAME", "Such as approve, or read for all reads.")
    ] = None,
    subject: Annotated[str | None, o.option("ID", "Only this record, decision or model.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, max=2**30, metavar="N", help=_LIMIT)] = None,
    out: Annotated[Path | None, o.option("FILE", "Write the items as CSV.")] = None,
) -> None:
    """List who did what and when, and who read which record, decision or bundle."""
    from scoretrail.ledger.activity import listing
    from scoretrail.ledger.activity.items import Filter

    wanted = Filter(since, until, user, portfolio, action, subject)
    if out:
        with session.create_text(out) as file:
            counts = listing.write(session.ledger, wanted, file, limit)
        altered, said = counts[False], f"Wrote {counts.total():,} items to {out}."
        session.answer({"rows": counts.total(), "file": out}, lambda output, _: output.say(said))
    else:
        limit = limit or (None if since else _NEWEST)
        found = listing.listing(session.ledger, wanted, limit and limit + 1)
        items = found[:limit]
        altered, more = sum(not item.genuine for item in items), len(found) > len(items)
        session.answer({"items": items, "more": more}, lambda output, _: _show(output, items, more))
    if altered:
        said = f"Items that are not genuine: {altered:,}. Someone has changed the database."
        typer.echo(said, err=True)
        raise typer.Exit(EXIT_CODES["failed"])


def _show(output: "Output", items: Sequence["Item"], more: bool) -> None:
    from textwrap import shorten

    from scoretrail.api.cli.output import short

    output.table(
        ["Time", "User", "Action", "Portfolio", "Subject", "Count", "Detail"],
        [
            (
                *(i.time or "pending", i.user, i.action, i.portfolio, short(i.subject), i.count),
                shorten(
                    i.detail if i.genuine else f"NOT GENUINE: {i.detail}", 100, placeholder=" ..."
                ),
            )
            for i in items
        ],
        empty="Nothing matches. A user of the command line is named like local:LOGIN.",
    )
    if more:
        output.say("There are older items. Give --since, a higher --limit, or --out.")
