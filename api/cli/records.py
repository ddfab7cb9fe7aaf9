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
_SHOWN = 10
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
    uid: Annotated[o.Texts, o.option("UID", "The record's whole UID. Repeatable.")] = None,
    decision: Annotated[o.Texts, o.option("ID", "A decision's whole ID. Repeatable.")] = None,
    borrower: Annotated[o.Texts, o.option("VALUE", "All of this borrower's. Repeatable.")] = None,
    before: Annotated[str | None, o.option("DATE", "All loans and decisions before it.")] = None,
    open_too: Annotated[bool, o.flag("--open-too", "With --before, also running loans.")] = False,
    reason: Annotated[str | None, o.option("TEXT", "It is kept for good: name nobody.")] = None,
    dry_run: Annotated[bool, o.flag("--dry-run", "Only say what would be erased.")] = False,
) -> None:
    """Destroy a record's content, and mark it erased on the chain."""
    from scoretrail.ledger.records import erasure, portfolios

    width = len(portfolios.named(session.home, portfolio).schema.names("key")) or 1
    values = key or []
    request = erasure.ErasureRequest(
        keys=tuple(tuple(values[start : start + width]) for start in range(0, len(values), width)),
        uids=tuple(uid or ()),
        decisions=tuple(decision or ()),
        borrowers=tuple(borrower or ()),
        before=before,
        open_too=open_too,
        reason=reason or erasure.DEFAULT_REASON,
        dry_run=dry_run,
    )
    if dry_run and (key or borrower):  # It tells who is a customer, and leaves no manifest.
        session.note("look-up-key", portfolio=portfolio)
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
    records, inputs = ("that would be erased", "would be") if result.dry_run else ("erased", "were")
    output.say(
        f"Records {records}: {result.erased:,}. Versions of them: {result.versions:,}. Decisions "
        f"whose inputs {inputs} erased: {result.decisions:,}. Records that were already erased: "
        f"{result.already_erased:,}."
    )
    if result.kept_open:
        output.say(f"Running loans that are kept: {result.kept_open:,}. --open-too erases them.")
    left = result.unreached
    for heading, ids in {
        "The UIDs:": result.uids if result.dry_run else (),
        f"Decisions that cannot be reached, since they were made without the key or the borrower: "
        f"{left.decisions:,}. --decision erases one. The newest:": left.decision_ids[:_SHOWN],
        "These decisions are not erased, but look like the same people's:": left.alike_decisions,
        "These records are not erased, but look like the same people's:": left.alike_records,
    }.items():
        if ids:
            output.say("\n  ".join([heading, *ids]))
    output.say(
        "This was a dry run, and nothing was erased."
        if result.dry_run
        else "Earlier exports and backups still hold them. `scoretrail impact` lists the exports."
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
