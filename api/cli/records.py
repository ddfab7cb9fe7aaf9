"""Commands on registered records: `record`, `export`, `erase` and `impact`."""

from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import Out, command, group
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.queries.impact import Impact
    from scoretrail.ledger.queries.lookup import RecordView
    from scoretrail.ledger.records.erasure import Erased

app = group()
Key = Annotated[o.Texts, o.option("VALUE", "The record's key; one for each key column.")]


@command(app, "record")
def record(
    session: Session,
    name: Annotated[str, typer.Argument(metavar="UID|PORTFOLIO", help="A portfolio with --key.")],
    key: Key = None,
) -> None:
    """Show a record's versions and their proofs."""
    from scoretrail.ledger.queries import lookup

    found = lookup.show(session.home, _locate(session, name, key) if key else name)
    session.note("read-record", found.uid)
    session.answer(found, _show_record)


@command(app, "export")
def export(
    session: Session,
    portfolio: o.Portfolio,
    out: Out,
    uids: Annotated[bool, o.flag("--uids", "Add each record's UID and version.")] = False,
    *,
    period: o.PeriodOptions,
) -> None:
    """Write the verified records as CSV, and note that on the chain."""
    from scoretrail.ledger.records import exports

    with session.create_text(out) as file:
        exported = exports.export(session.home, portfolio, period, session.user)
        exported.write(file, with_uids=uids)
    rows = len(exported.snapshot.records)
    session.answer(
        {"export_id": exported.id, "snapshot_id": exported.snapshot.id, "rows": rows, "file": out},
        lambda output, _: output.say(f"Wrote {rows:,} records to {out} as export {exported.id}."),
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

    width = len(portfolios.named(session.home, portfolio).schema.names("key")) or 1
    values = key or []
    request = erasure.ErasureRequest(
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
    from scoretrail.ledger.queries import impact

    if subject and key:
        subject = _locate(session, subject, key)
    elif key:
        raise typer.BadParameter("--key needs the portfolio.")
    session.answer(impact.impact(session.home, subject), _show_impact)


def _locate(session: Session, portfolio: str, key: list[str]) -> str:
    """A key that finds nothing is logged too, since that tells who is no customer."""
    from scoretrail.ledger.queries import lookup

    session.note("look-up-key", portfolio=portfolio)
    return lookup.locate(session.home, portfolio, key)


def _show_record(output: "Output", record: "RecordView") -> None:
    from scoretrail.api.cli.output import place, short

    output.facts({"Record": record.uid, "Portfolio": record.portfolio, "State": record.state})
    if erasure := record.erasure:
        output.say(f"Erased by {erasure.by} ({place(erasure.anchor)}): {erasure.reason}")
    output.say()
    output.table(
        ["Version", "Batch", "Index", "By", "On chain", "Reason"],
        [
            (v.version, short(v.proof.batch_id), v.proof.index, v.by, place(v.anchor), v.reason)
            for v in record.versions
        ],
    )
    contents = [version.content or {} for version in record.versions]
    output.say()
    output.table(
        ["Column", *(f"Version {version.version}" for version in record.versions)],
        [(name, *(c.get(name) for c in contents)) for name in sorted(set().union(*contents))],
    )


def _show_erased(output: "Output", result: "Erased") -> None:
    output.say(
        f"Records erased: {result.erased:,}. Versions of them: {result.versions:,}. Decisions "
        f"whose inputs were erased: {result.decisions:,}. Records that were already erased: "
        f"{result.already_erased:,}."
    )
    output.say(
        "Earlier exports and backups still hold them. `scoretrail impact` lists the exports."
    )


def _show_impact(output: "Output", impact: "Impact") -> None:
    from scoretrail.api.cli.output import short

    output.table(
        [
            "Portfolio",
            "Snapshot",
            "Rows",
            "Amended",
            "Erased",
            "Models",
            "Exports",
            "Model exports",
        ],
        [
            (
                *(s.portfolio, short(s.snapshot_id), s.rows, s.amended, s.erased),
                *("\n".join(map(short, ids)) for ids in (s.models, s.exports, s.model_exports)),
            )
            for s in impact.snapshots
        ],
        empty="No snapshot holds a record that has since been amended or erased.",
    )
