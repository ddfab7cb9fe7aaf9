"""Commands on registered records: `record`, `export`, `erase` and `impact`."""

from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.session import Out, Session, command, group

if TYPE_CHECKING:
    from scoretrail.api.cli.screen import Screen
    from scoretrail.ledger.records.erasure import Erased
    from scoretrail.ledger.records.lookup import RecordView
    from scoretrail.ledger.records.usage import Impact

app = group()
Key = Annotated[o.Texts, o.option("VALUE", "The record's key; one for each key column.")]


@command(app, "record")
def record(
    session: Session,
    name: Annotated[str, typer.Argument(metavar="UID|PORTFOLIO", help="A portfolio with --key.")],
    key: Key = None,
) -> None:
    """Show a record's versions and their proofs."""
    from scoretrail.ledger.records import lookup

    uid = lookup.locate(session.home, name, key) if key else name
    session.answer(lookup.show(session.home, uid), _show_record)


@command(app, "export")
def export(
    session: Session,
    portfolio: o.Portfolio,
    out: Out,
    uids: Annotated[bool, o.flag("--uids", "Add each record's UID and version.")] = False,
    as_of: o.AsOf = None,
    since: o.Since = None,
    until: o.Until = None,
) -> None:
    """Write the verified records as CSV, and note that on the chain."""
    from scoretrail.ledger.records import exports
    from scoretrail.ledger.records.period import Period

    period = Period.model_validate({"as_of": as_of, "since": since, "until": until})
    with session.create_text(out) as file:
        exported = exports.export(session.home, portfolio, period, session.user)
        exported.write(file, with_uids=uids)
    rows = len(exported.snapshot.records)
    session.answer(
        {"export_id": exported.id, "snapshot_id": exported.snapshot.id, "rows": rows, "file": out},
        lambda screen, _: screen.say(f"Wrote {rows:,} records to {out} as export {exported.id}."),
    )


@command(app, "erase")
def erase(
    session: Session,
    portfolio: o.Portfolio,
    key: Key = None,
    uid: Annotated[o.Texts, o.option("UID", "The record's UID. Repeatable.")] = None,
    decision: Annotated[o.Texts, o.option("ID", "A decision that has no key. Repeatable.")] = None,
    reason: Annotated[str | None, o.option("TEXT", "It is kept for good: name nobody.")] = None,
) -> None:
    """Destroy a record's content, and mark it erased on the chain."""
    from scoretrail.ledger.records import erasure, portfolios

    with session.home.database.reading() as db:
        width = len(portfolios.get(db, portfolio).schema.names("key")) or 1
    values = key or []
    request = erasure.Request(
        keys=tuple(tuple(values[start : start + width]) for start in range(0, len(values), width)),
        uids=tuple(uid or ()),
        decisions=tuple(decision or ()),
        reason=reason or erasure.DEFAULT_REASON,
    )
    session.answer(erasure.erase(session.home, portfolio, request, session.user), _show_erased)


@command(app, "impact")
def impact(
    session: Session,
    subject: Annotated[str | None, typer.Argument(metavar="[PORTFOLIO|UID]")] = None,
    key: Key = None,
) -> None:
    """List what used a record that was later amended or erased."""
    from scoretrail.ledger.records import lookup, usage

    if subject and key:
        subject = lookup.locate(session.home, subject, key)
    elif key:
        raise typer.BadParameter("--key needs the portfolio.")
    session.answer(usage.impact(session.home, subject), _show_impact)


def _show_record(screen: "Screen", record: "RecordView") -> None:
    from scoretrail.api.cli.screen import place, short

    screen.facts({"Record": record.uid, "Portfolio": record.portfolio, "State": record.state})
    if erasure := record.erasure:
        screen.say(f"Erased by {erasure.by} ({place(erasure.anchor)}): {erasure.reason}")
    screen.say()
    screen.table(
        ["Version", "Batch", "Index", "By", "On chain", "Reason"],
        [
            (v.version, short(v.proof.batch_id), v.proof.index, v.by, place(v.anchor), v.reason)
            for v in record.versions
        ],
    )
    contents = [version.content or {} for version in record.versions]
    screen.say()
    screen.table(
        ["Column", *(f"Version {version.version}" for version in record.versions)],
        [(name, *(c.get(name) for c in contents)) for name in sorted(set().union(*contents))],
    )


def _show_erased(screen: "Screen", result: "Erased") -> None:
    screen.say(
        f"Erased {result.erased:,} records ({result.versions:,} versions) and the inputs of "
        f"{result.decisions:,} decisions; {result.already_erased:,} records were already erased."
    )
    screen.say(
        "Earlier exports and backups still hold them. `scoretrail impact` lists the exports."
    )


def _show_impact(screen: "Screen", impact: "Impact") -> None:
    from scoretrail.api.cli.screen import short

    screen.table(
        ["Portfolio", "Snapshot", "Rows", "Amended", "Erased", "Models", "Exports"],
        [
            (
                *(s.portfolio, short(s.snapshot_id), s.rows, s.amended, s.erased),
                *("\n".join(map(short, ids)) for ids in (s.models, s.exports)),
            )
            for s in impact.snapshots
        ],
        empty="No snapshot holds a record that has since been amended or erased.",
    )
