"""The `import` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.portfolios import show_schema
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.home import Home
    from scoretrail.ledger.records.summary import Summary

app = group()

_NOTES = {
    "identical": "have the same content as an earlier row of the file. With no key, each counts",
    "superseded": "are duplicates of versions that have since been amended, and change nothing",
    "reverted": "went back to the content of an earlier version",
    "elsewhere": "are duplicates of another installation's records",
    "erased": "were rejected because the record has been erased",
}


@command(app, "import")
def import_(
    session: Session,
    file: o.File,
    portfolio: Annotated[str, o.option("NAME", "The first import creates it.")],
    roles: o.RoleOptions,
    key: Annotated[o.Texts, o.option("COLUMN", "Identifies a loan. Repeatable.")] = None,
    schema: o.SchemaFile = None,
    add_columns: Annotated[bool, o.flag("--add-columns", "Add the file's new columns.")] = False,
    amend: Annotated[bool, o.flag("--amend", "Give changed records a new version.")] = False,
    reason: Annotated[
        str | None, o.option("TEXT", "Why they changed. It is kept for good.")
    ] = None,
    reopen: Annotated[bool, o.flag("--reopen", "Let an amendment take an outcome away.")] = False,
    cured: Annotated[bool, o.flag("--cured", "A loan that was ever bad stays bad.")] = False,
    dry_run: Annotated[bool, o.flag("--dry-run", "Show the result; write nothing.")] = False,
    skip_invalid: Annotated[bool, o.flag("--skip-invalid", "Register the good rows.")] = False,
    rejects: Annotated[Path | None, o.option("FILE", "Where --skip-invalid puts the rest.")] = None,
    *,
    reading: o.ReadingOptions,
) -> None:
    """Register a file's records on the chain."""
    from scoretrail.api.cli.watchers import ImportWatcher, rejects_path
    from scoretrail.ledger.records import imports

    options = imports.ImportOptions(
        roles=roles.model_copy(update={"key": tuple(key or ())}),
        definition=o.schema_of(session, schema),
        add_columns=add_columns,
        amend=amend,
        reason=reason or imports.DEFAULT_REASON,
        reopen=reopen,
        cured=cured,
        skip_invalid=skip_invalid,
        dry_run=dry_run,
    )
    first = None if session.is_started else session.enter_context(_scratch_home(session))
    expected = imports.expected(first or session.home, portfolio, options)
    tape = o.tape_at(session, file, reading, expected)
    rejects = (rejects or rejects_path(file)) if skip_invalid and not dry_run else None
    with session.output.bar() as bar:

        def run(home: "Home", options: imports.ImportOptions) -> "tuple[Summary, ImportWatcher]":
            watcher = ImportWatcher(session, bar, tape.headers, rejects)
            return imports.import_tape(
                home, portfolio, tape, options, session.user, watcher
            ), watcher

        if first and not dry_run:
            run(first, options.model_copy(update={"dry_run": True}))
        summary, watcher = run(first if first and dry_run else session.home, options)
    if summary.schema_changed and not dry_run:
        session.warn_of_approval(portfolio)

    def show(output: "Output", _: object) -> None:
        show_summary(output, summary)
        if watcher.written:
            output.say(f"The rejected rows are in {watcher.written}.")

    session.answer({**dict(summary), "rejects_file": watcher.written}, show)


@contextmanager
def _scratch_home(session: Session) -> "Iterator[Home]":
    """For a dry run where there is no home, since only an import that will pass may start one.

    To remove a new home afterwards would not be safe: another process may be using it by then.
    """
    from scoretrail.ledger.backends import Backends
    from scoretrail.ledger.errors import Unavailable
    from scoretrail.ledger.home import Home

    if session.settings.node_url:
        raise Unavailable(
            f"There is no ledger in {session.settings.home}. If that is the home, run "
            "`scoretrail chain deploy` or `chain attach`."
        )
    with TemporaryDirectory() as folder, Home(Path(folder), Backends()) as home:
        yield home


def show_summary(output: "Output", summary: "Summary") -> None:
    if summary.schema_changed:
        output.say(f"Schema of {summary.portfolio}, version {summary.schema_version}", "bold")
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
    if changed := [f"{name} ({count:,})" for name, count in summary.changed_columns.items()]:
        output.say(f"The amendments change: {', '.join(changed)}")


def show_counts(output: "Output", summary: "Summary") -> None:
    parts = ("registered", "duplicates", "amended", "rejected")
    terms = " + ".join(f"{getattr(summary, part):,} {part}" for part in parts)
    output.say(f"{summary.received:,} received = {terms}", "bold")
    if summary.definition.name("target") and (known := summary.bad + summary.good):
        output.say(
            f"{summary.bad:,} bad ({summary.bad / known:.1%} of known outcomes), "
            f"{summary.good:,} good, {summary.no_outcome:,} with no outcome yet"
            + (f", {summary.not_booked:,} never booked" if summary.not_booked else "")
        )
    elif summary.no_outcome:
        output.say(f"{summary.no_outcome:,} have no outcome yet.")
    for remark in summary.remarks:
        output.say(remark)
    for name, note in _NOTES.items():
        if count := getattr(summary, name):
            output.say(f"{count:,} {note}.")
    if summary.dry_run:
        output.say("This was a dry run: nothing was written.")
