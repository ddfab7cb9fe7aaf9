"""The arguments and options that several commands take beside their request."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def argument(metavar: str, help: str | None = None) -> Any:
    return typer.Argument(metavar=metavar, help=help)


Texts = list[str] | None
File = Annotated[Path, argument("FILE", "CSV, Excel, Parquet, SAS or JSON.")]
Portfolio = Annotated[str, argument("PORTFOLIO")]
ModelId = Annotated[str, argument("MODEL", "Its ID, or a unique prefix.")]
Out = Annotated[Path, option("FILE", "The file to write.", "--out")]
SchemaFile = Annotated[Path | None, option("FILE", "Use this schema, as JSON.", "--schema")]

HomeOption = Annotated[
    Path | None, option("DIR", "The data folder. [env: SCORETRAIL_HOME]", "--home")
]
JsonOption = Annotated[bool, flag("--json", "Print one JSON object.")]
Url = Annotated[str | None, option("URL", "Work with this server, and with no home.", "--url")]
Token = Annotated[str | None, option("TOKEN", "For --url. [env: SCORETRAIL_TOKEN]", "--token")]
