"""The `reconcile` and `model-records` commands."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, TextIO, TypeVar

from pydantic import BaseModel

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output, Percent, short
from scoretrail.api.cli.session import Session
from scoretrail.api.operations import reconciling
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.tapes.options import Reading
from scoretrail.pipeline.services.model_records import page as records_page
from scoretrail.pipeline.services.model_records.figures import ModelRecords
from scoretrail.pipeline.services.reconciliation import page
from scoretrail.pipeline.services.reconciliation.applications import ListFile
from scoretrail.pipeline.services.reconciliation.figures import (
    KINDS,
    Coverage,
    Item,
    Reconciliation,
    ReconciliationRequest,
)

app = group()
R = TypeVar("R", bound=BaseModel)
Outs = Annotated[
    list[Path] | None,
    o.option("FILE", "Write a .html page, a .csv of every item, or .json. Repeatable.", "--out"),
]
_MOST_SHOWN = 5


@command(app, "reconcile", remote=True)
def reconcile(
    session: Session,
    portfolio: o.Portfolio,
    file: Annotated[Path | None, o.argument("[FILE]", "The lender's list of applications.")] = None,
    *,
    request: ReconciliationRequest,
    out: Outs = None,
    reading: Reading,
) -> None:
    listed = ListFile(session.open(file), file.name, reading) if file else None
    if listed is None and reading != Reading():
        raise BadInput("The options for reading go with a list of applications.")
    _require_writable(session, out or ())
    if listed is None:
        result = session.run(reconciling.reconciliation, portfolio, request)
    elif session.server:
        from scoretrail.api.remote import applicants_upload

        form = applicants_upload(listed.name, listed.content, reading, {})
        form["data"] |= request.model_dump(exclude_none=True)
        path = f"{session.server.path_of(portfolio)}/reconciliation"
        result = session.server.post(path, Reconciliation, **form)
    else:
        result = reconciling.reconciled(session.call, portfolio, request, listed)
    _write(session, out or (), result, page.render, page.write_items)
    session.answer(result, _show)


@command(app, "model-records", remote=True)
def model_records(session: Session, model: o.ModelId, out: Outs = None) -> None:
    """It prints the counts by reason. The CSV has each record's key, UID and version."""
    _require_writable(session, out or ())
    result = session.run(reconciling.model_records, model)
    _write(session, out or (), result, records_page.render, records_page.write_records)
    session.answer(result, _show_records)


def _require_writable(session: Session, paths: Sequence[Path]) -> None:
    for path in paths:
        if path.suffix.lower() not in (".html", ".htm", ".csv", ".json"):
            raise BadInput(
                f"End {path} in .html, .csv or .json, to say what to write.", field="out"
            )
        session.require_writable(path)


def _write(
    session: Session,
    paths: Sequence[Path],
    result: R,
    render: Callable[[R], str],
    write_csv: Callable[[R, TextIO], None],
) -> None:
    for path in paths:
        with session.create_text(path) as file:
            if path.suffix.lower() == ".csv":
                write_csv(result, file)
            elif path.suffix.lower() == ".json":
                file.write(result.model_dump_json(indent=1) + "\n")
            else:
                file.write(render(result))


def _show(output: Output, result: Reconciliation) -> None:
    output.say(result.conclusion, "bold red" if result.exceptions else "bold")
    listed = result.applications
    output.facts(
        {
            "Records": _covered(result.records),
            "Decisions": _covered(result.decisions),
            "Applications": _covered(listed.rows) if listed else None,
            "Last entry": f"{short(result.last_entry.id)}, in block {result.last_entry.block}",
        }
    )
    for kind, count in result.counts.items():
        if count:
            heading = KINDS[kind]
            aside = "" if heading.is_exception else " (for information)"
            output.say(f"\n{heading.title}: {count:,}{aside}", "bold")
            for item in result.of_kind(kind)[:_MOST_SHOWN]:
                output.say(f"  {item.name or f'Row {item.row}'}  {'; '.join(_told(item))}".rstrip())
            if count > _MOST_SHOWN:
                output.say(f"  and {count - _MOST_SHOWN:,} more, which --out FILE.csv lists", "dim")
    if result.cautions:
        output.say()
    for caution in result.cautions:
        output.say(f"Caution: {caution}", "yellow")


def _covered(coverage: Coverage) -> str:
    aside = (f"{count:,} {why}" for why, count in coverage.set_aside.items())
    return f"{coverage.total:,} = " + " + ".join([f"{coverage.compared:,} compared", *aside])


def _told(item: Item) -> Iterator[str]:
    before, after = (side.lower() for side in KINDS[item.kind].sides)
    if item.tries:
        yield ", then ".join(each.outcome for each in item.tries)
    elif item.decision_id and not item.differences:
        yield f"decision {short(item.decision_id)}"
    for each in item.differences:
        yield f"{each.column}: {before} {each.decided or 'blank'}, {after} {each.found or 'blank'}"
    for each in (change for own in item.tries for change in own.changes):
        yield f"{each.column} from {each.decided or 'blank'} to {each.found or 'blank'}"
    if item.note:
        yield item.note


def _show_records(output: Output, result: ModelRecords) -> None:
    output.say(
        f"Model {short(result.model_id)} learned from {result.used:,} of the {result.total:,} "
        f"records of {result.portfolio}.",
        "bold",
    )
    output.table(
        ["Use, or why it was left out", "Records", "Share"],
        [(e.reason, e.records, Percent(e.records / result.total)) for e in result.reasons],
    )
    for step in result.steps:
        tested = "" if step.test_rows is None else f", and {step.test_rows:,} are test rows"
        output.say(f"They agree with snapshot {short(step.snapshot_id)}{tested}.")
