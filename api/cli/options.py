"""Options that several commands take, and the values that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from scoretrail.api.cli.commands import OptionGroup
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.ledger.formats.schema import Schema
    from scoretrail.ledger.records.period import Period
    from scoretrail.ledger.tapes.options import Expected, Reading, Roles
    from scoretrail.ledger.tapes.tape import Tape


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Texts = list[str] | None
File = Annotated[Path, typer.Argument(metavar="FILE", help="CSV, Excel, Parquet, SAS or JSON.")]
Portfolio = Annotated[str, typer.Argument(metavar="PORTFOLIO")]
InPortfolio = Annotated[str | None, option("NAME", "Only this portfolio.", "--portfolio")]
ModelId = Annotated[str, typer.Argument(metavar="MODEL", help="Its ID, or a unique prefix.")]

AllVintages = Annotated[bool, flag("--all-vintages", "Also take young vintages' outcomes.")]
SchemaFile = Annotated[Path | None, option("FILE", "Use this schema, as JSON.", "--schema")]


Url = Annotated[str | None, option("URL", "Work with this server, and with no home.", "--url")]
Token = Annotated[
    str | None,
    typer.Option("--token", envvar="SCORETRAIL_TOKEN", metavar="TOKEN", help="For --url."),
]


def _roles(
    target: Annotated[str | None, option("COLUMN", "The column that holds the outcome.")] = None,
    bad: Annotated[Texts, option("VALUE", "An outcome that is a default. Repeatable.")] = None,
    good: Annotated[
        Texts, option("VALUE", "A repaid outcome; the rest then have none yet.")
    ] = None,
    open: Annotated[Texts, option("LABEL", "A loan that is still running. Repeatable.")] = None,
    not_booked: Annotated[
        Texts, option("LABEL", "An application that never became a loan. Repeatable.")
    ] = None,
    undated_as_bad: Annotated[
        bool, flag("--undated-as-bad", "In a window, count defaults with no date as bad.")
    ] = False,
    tape_date: Annotated[
        str | None, option("YYYY-MM-DD", "The day up to which the outcomes are known.")
    ] = None,
    date: Annotated[str | None, option("COLUMN", "The origination date.")] = None,
    borrower: Annotated[str | None, option("COLUMN", "Identifies a loan's borrower.")] = None,
    exclude: Annotated[Texts, option("COLUMN", "Keep it, but as no feature. Repeatable.")] = None,
    protected: Annotated[Texts, option("COLUMN", "No feature; shown by group. Repeatable.")] = None,
    feature: Annotated[Texts, option("COLUMN", "Use it although left out. Repeatable.")] = None,
    missing: Annotated[Texts, option("[COLUMN=]WORD", "Means no value. Repeatable.")] = None,
    ignore: Annotated[Texts, option("COLUMN", "Do not store it at all. Repeatable.")] = None,
    fact: Annotated[
        Texts, option("COLUMN.FACT=V", "State a fact, as in x.direction=rising. Repeatable.")
    ] = None,
) -> "Roles":
    given = {name: value for name, value in locals().items() if value is not None}
    from scoretrail.ledger.tapes.options import Roles

    return Roles.model_validate(given)


def _reading(
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, option("dmy|mdy", "How to read 01/02/2024.")
    ] = None,
    date_format: Annotated[
        Texts, option("[COLUMN=]FORMAT", "As for strptime, such as %m%Y. Repeatable.")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, option("MARK", "The decimal mark.")] = None,
    encoding: Annotated[str | None, option("NAME", "The text encoding, such as cp1252.")] = None,
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook.")] = None,
    columns: Annotated[Path | None, option("FILE", "With no header: one name a line.")] = None,
    rename: Annotated[Texts, option("HEADER=COLUMN", "Rename a header. Repeatable.")] = None,
) -> "Reading":
    given = dict(locals())
    from scoretrail.ledger.tapes.options import Reading, renames

    given["date_format"], given["rename"] = date_format or (), renames(rename or ())
    return Reading.model_validate(given | {"columns": _names_in(columns) if columns else ()})


def _names_in(path: Path) -> list[str]:
    from scoretrail.ledger.errors import BadInput

    try:
        with path.open("rb") as file:
            text = file.read(2 << 20).decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from error
    if "\ufffd" in text or not text.strip():
        raise BadInput(f"{path} must be UTF-8 text with one column's name on each line.")
    return [line.strip() for line in text.splitlines() if line.strip()]


def _period(
    as_of: Annotated[
        str | None, option("TIME", "The records as they stood then (UTC), or block:N.")
    ] = None,
    since: Annotated[str | None, option("YYYY-MM-DD", "The first origination date.")] = None,
    until: Annotated[str | None, option("YYYY-MM-DD", "The last origination date.")] = None,
    where: Annotated[
        Texts, option("COLUMN=V", "Only such loans; also != < > <= >=. Repeatable.")
    ] = None,
) -> "Period":
    given = dict(locals())
    from scoretrail.ledger.records.period import Period

    return Period.model_validate({name: value for name, value in given.items() if value})


RoleOptions = Annotated["Roles", OptionGroup(_roles)]
ReadingOptions = Annotated["Reading", OptionGroup(_reading)]
PeriodOptions = Annotated["Period", OptionGroup(_period)]


def schema_of(session: Session, path: Path | None) -> "Schema | None":
    from scoretrail.ledger.formats.schema import Schema

    return Schema.parse(text_of(session, path)) if path else None


def text_of(session: Session, path: Path) -> str:
    """A small file that a person edits."""
    return session.read(path, 16 << 20).decode("utf-8-sig", errors="replace")


def toml_of(session: Session, path: Path) -> dict[str, Any]:
    from scoretrail.pipeline.services.training.requests import from_toml

    return from_toml(text_of(session, path), str(path))


def tape_at(session: Session, path: Path, reading: "Reading", expected: "Expected") -> "Tape":
    from scoretrail.ledger.tapes.tape import open_tape

    return open_tape(session.open(path), path.name, reading, expected)
