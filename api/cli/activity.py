"""The `activity` command."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten
from typing import Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output, short
from scoretrail.api.cli.session import EXIT_CODES, Session, VerdictExit
from scoretrail.api.operations.activity import FileRequest, activity_file, list_activity
from scoretrail.api.operations.operation import MAX_ITEMS
from scoretrail.ledger.activity.items import Filter, Item

app = group()
_NEWEST = 100
_LIMIT = f"Only the newest N. By default {_NEWEST}, but all with --since or --out."


@command(app, "activity", remote=True)
def activity(
    session: Session,
    wanted: Filter,
    limit: Annotated[
        int | None, typer.Option(min=1, max=MAX_ITEMS, metavar="N", help=_LIMIT)
    ] = None,
    out: Annotated[Path | None, o.option("FILE", "Write the items as CSV.")] = None,
) -> None:
    if not session.server:
        session.require_ledger()
    if out:
        with session.create(out) as file:
            written = session.run(activity_file, FileRequest(**dict(wanted), limit=limit)).save(
                file
            )
        altered = written.altered
        session.say({"rows": written.rows, "file": out}, f"Wrote {written.rows:,} items to {out}.")
    else:
        page = session.run(list_activity, wanted).page(
            limit or (MAX_ITEMS if wanted.since else _NEWEST)
        )
        items, more = page.items, page.next_offset is not None
        altered = sum(not item.genuine for item in items)
        session.answer({"items": items, "more": more}, lambda output, _: _show(output, items, more))
    if altered:
        said = f"Items that are not genuine: {altered:,}. Someone has changed the database."
        typer.echo(said, err=True)
        raise VerdictExit(EXIT_CODES["failed"])


def _show(output: Output, items: Sequence[Item], more: bool) -> None:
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
