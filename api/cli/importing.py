"""The `import` command."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output
from scoretrail.api.cli.portfolios import schema_in, show_schema
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.watchers import ImportWatcher, rejects_path
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import imports
from scoretrail.ledger.records.related import imports as related
from scoretrail.ledger.records.related.imports import RowSummary
from scoretrail.ledger.records.summary import Summary
from scoretrail.ledger.tapes.opening import open_tape
from scoretrail.ledger.tapes.options import Expected, Reading, Roles
from scoretrail.ledger.tapes.related import TableChoice
from scoretrail.ledger.tapes.rows import Rows

app = group()

_NOTES = {
    "identical": "have the same content as an earlier row of the file. With no key, each counts",
    "superseded": "are duplicates of versions that have since been amended, and change nothing",
    "reverted": "went back to the content of an earlier version",
    "elsewhere": "are duplicates of another installation's records",
    "erased": "were rejected because their loan or borrower has been erased",
}


@command(app, "import")
def import_(
    session: Session,
    file: o.File,
    portfolio: Annotated[str, o.option("NAME", "The first import creates it.")],
    choice: TableChoice,
    roles: Roles,
    flags: imports.ImportFlags,
    reading: Reading,
    schema: o.SchemaFile = None,
    rejects: Annotated[
        Path | None, o.option("FILE", "For --skip-invalid. [default: NAME.rejected.csv]")
    ] = None,
) -> None:
    options = related.RowImportOptions(
        roles=roles, definition=schema_in(session, schema), **dict(flags), **dict(choice)
    )
    keeps_rejects = flags.skip_invalid and not flags.dry_run
    rejects = (rejects or rejects_path(file)) if keeps_rejects else None
    if options.table is None:
        related.require_no_link(options)
        _import_loans(session, file, portfolio, options, reading, rejects)
    else:
        _import_rows(session, file, portfolio, options, reading, rejects)


def _import_loans(
    session: Session,
    file: Path,
    portfolio: str,
    options: imports.ImportOptions,
    reading: Reading,
    rejects: Path | None,
) -> None:
    if is_started := session.is_started:
        expected = imports.expected(session.home, portfolio, options)
    else:
        _require_embedded(session)
        expected = Expected.of(options.definition, options.roles)
    tape = open_tape(session.open(file), file.name, reading, expected)
    with session.output.bar() as bar:
        bar.show("Reading the file")
        first = None if is_started else imports.first_schema(portfolio, tape, options)

        def run(home: Home, options: imports.ImportOptions) -> tuple[Summary, Path | None]:
            watcher = ImportWatcher(session, bar, tape.headers, rejects)
            summary = imports.import_tape(
                home, portfolio, tape, options, session.user, watcher, first
            )
            return summary, watcher.written

        # Only an import that will pass may start a home. To remove one afterwards would not be
        # safe, since another process may be using it by then.
        if first and (options.dry_run or not Rows(tape, first).are_flawless()):
            with TemporaryDirectory() as folder, Home(Path(folder), Backends()) as scratch:
                summary, written = run(scratch, options.model_copy(update={"dry_run": True}))
        if is_started or not options.dry_run:
            summary, written = run(session.home, options)
    _answer(session, summary, written)


def _import_rows(
    session: Session,
    file: Path,
    portfolio: str,
    options: related.RowImportOptions,
    reading: Reading,
    rejects: Path | None,
) -> None:
    home = session.ledger
    tape = open_tape(
        session.open(file), file.name, reading, related.expected(home, portfolio, options)
    )
    with session.output.bar() as bar:
        watcher = ImportWatcher(session, bar, tape.headers, rejects)
        summary = related.import_rows(home, portfolio, tape, options, session.user, watcher)
    _answer(session, summary, watcher.written)


def _answer(session: Session, summary: Summary | RowSummary, written: Path | None) -> None:
    if summary.schema_changed and not summary.dry_run:
        session.warn_of_approval(summary.portfolio)

    def show(output: Output, _: object) -> None:
        show_summary(output, summary)
        if written:
            output.say(f"The rejected rows are in {written}.")

    session.answer({**dict(summary), "rejects_file": written}, show)


def _require_embedded(session: Session) -> None:
    if session.settings.node_url:
        raise Unavailable(
            f"There is no ledger in {session.settings.home}. If that is the home, run "
            "`scoretrail chain deploy` or `chain attach`."
        )


def show_summary(output: Output, summary: Summary | RowSummary) -> None:
    if summary.schema_changed:
        name = summary.table if isinstance(summary, RowSummary) else summary.portfolio
        output.say(f"Schema of {name}, version {summary.schema_version}", "bold")
        show_schema(output, summary.definition)
        output.say()
    for skipped in summary.skipped[:20]:
        output.say(f"Skipped row {skipped.row}: {skipped.reason}")
    if len(summary.skipped) > 20:
        output.say(f"Skipped {len(summary.skipped) - 20:,} more rows; --json lists them.")
    for problem in summary.problems:
        output.say(f"Rejected {problem}")
    if others := summary.rejected - summary.erased - len({each.row for each in summary.problems}):
        output.say(f"Rejected {others:,} more rows.")
    show_counts(output, summary)
    if isinstance(summary, Summary) and summary.changed_columns:
        changed = [f"{name} ({count:,})" for name, count in summary.changed_columns.items()]
        output.say(f"The amendments change: {', '.join(changed)}")


def show_counts(output: Output, summary: Summary | RowSummary) -> None:
    parts = ("registered", "duplicates", "amended", "rejected")
    terms = " + ".join(f"{getattr(summary, part):,} {part}" for part in parts)
    output.say(f"{summary.received:,} received = {terms}", "bold")
    if isinstance(summary, Summary):
        _show_outcomes(output, summary)
    for remark in summary.remarks:
        output.say(remark)
    for name, note in _NOTES.items():
        if count := getattr(summary, name, 0):
            output.say(f"{count:,} {note}.")
    if summary.dry_run:
        output.say("This was a dry run: nothing was written.")


def _show_outcomes(output: Output, summary: Summary) -> None:
    if summary.definition.name("target") and (known := summary.bad + summary.good):
        output.say(
            f"{summary.bad:,} bad ({summary.bad / known:.1%} of known outcomes), "
            f"{summary.good:,} good, {summary.no_outcome:,} with no outcome yet"
            + (f", {summary.not_booked:,} never booked" if summary.not_booked else "")
        )
    elif summary.no_outcome:
        output.say(f"{summary.no_outcome:,} have no outcome yet.")
