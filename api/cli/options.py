"""Options that several commands take, and the values that they make."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.ledger.formats.schema import Schema
    from scoretrail.ledger.tapes.options import Reading, Roles
    from scoretrail.ledger.tapes.tape import Tape


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Texts = list[str] | None
File = Annotated[Path, typer.Argument(metavar="FILE", help="CSV, Excel, Parquet or JSON Lines.")]
Portfolio = Annotated[str, typer.Argument(metavar="PORTFOLIO")]
InPortfolio = Annotated[str | None, option("NAME", "Only this portfolio.", "--portfolio")]
ModelId = Annotated[str, typer.Argument(metavar="MODEL", help="Its ID, or a unique prefix.")]

Target = Annotated[str | None, option("COLUMN", "The column that holds the outcome.")]
Bad = Annotated[Texts, option("VALUE", "An outcome that is a default. Repeatable.")]
Good = Annotated[Texts, option("VALUE", "An outcome that is repaid; the rest then have none yet.")]
Date = Annotated[str | None, option("COLUMN", "The origination date.")]
Borrower = Annotated[str | None, option("COLUMN", "Identifies the borrower of several loans.")]
Exclude = Annotated[Texts, option("COLUMN", "Keep it, but never as a feature. Repeatable.")]
Protected = Annotated[Texts, option("COLUMN", "Never a feature; reported by group. Repeatable.")]
Feature = Annotated[Texts, option("COLUMN", "Put back a column that was left out. Repeatable.")]
SchemaFile = Annotated[Path | None, option("FILE", "Use this schema, as JSON.", "--schema")]

DateOrder = Annotated[Literal["dmy", "mdy"] | None, option("dmy|mdy", "How to read 01/02/2024.")]
Decimal = Annotated[Literal[".", ","] | None, option("MARK", "The decimal mark, '.' or ','.")]
Encoding = Annotated[str | None, option("NAME", "The text encoding, such as cp1252.")]
Sheet = Annotated[str | None, option("NAME", "The sheet of a workbook.")]
Rename = Annotated[Texts, option("HEADER=COLUMN", "Read a header as this column. Repeatable.")]

Url = Annotated[str | None, option("URL", "Work with this server, and with no home.", "--url")]
Token = Annotated[
    str | None,
    typer.Option("--token", envvar="SCORETRAIL_TOKEN", metavar="TOKEN", help="For --url."),
]

AsOf = Annotated[str | None, option("TIME", "The records as they stood then (UTC), or block:N.")]
Since = Annotated[str | None, option("YYYY-MM-DD", "The first origination date to take.")]
Until = Annotated[str | None, option("YYYY-MM-DD", "The last origination date to take.")]


def roles_of(**given: str | Texts) -> "Roles":
    from scoretrail.ledger.tapes.options import Roles

    return Roles.model_validate({name: value for name, value in given.items() if value is not None})


def reading_of(
    date_order: DateOrder, decimal: Decimal, encoding: Encoding, sheet: Sheet, rename: Rename
) -> "Reading":
    from scoretrail.ledger.tapes.options import Reading, renames

    return Reading(
        date_order=date_order,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        rename=renames(rename or ()),
    )


def schema_of(session: Session, path: Path | None) -> "Schema | None":
    from scoretrail.ledger.formats.schema import Schema

    return Schema.parse(text_of(session, path)) if path else None


def text_of(session: Session, path: Path) -> str:
    """A small file that a person edits."""
    return session.read(path, 16 << 20).decode("utf-8-sig", errors="replace")


def toml_of(session: Session, path: Path) -> dict[str, Any]:
    import tomllib

    from scoretrail.ledger.errors import BadInput

    try:
        return tomllib.loads(text_of(session, path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from None


def tape_at(session: Session, path: Path, reading: "Reading", expected: Sequence[str]) -> "Tape":
    from scoretrail.ledger.tapes.tape import open_tape

    return open_tape(session.open(path), path.name, reading, expected)
