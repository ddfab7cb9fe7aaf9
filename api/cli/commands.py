"""Turns a function into a command, with the options that all commands share."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import typer
from typer.core import TyperCommand

from scoretrail.api.cli.session import Session

HomeOption = Annotated[
    Path | None,
    typer.Option("--home", metavar="DIR", help="The data folder. [env: SCORETRAIL_HOME]"),
]


JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


Out = Annotated[Path, typer.Option("--out", metavar="FILE", help="The file to write.")]


class _Command(TyperCommand):
    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        """Refuse an option whose last value would silently win."""
        given, _, order = self.make_parser(context).parse_args(list(args))
        for option in order:
            if isinstance(given.get(option.name or ""), str) and order.count(option) > 1:
                context.fail(f"{option.opts[0]} takes one value, but is given several.")
        return super().parse_args(context, args)


def _require_text(name: str, value: object) -> None:
    """Python reads each byte that is not UTF-8 as a lone surrogate. A file's name may have any."""
    for text in value if isinstance(value, list | tuple) else [value]:
        if isinstance(text, str) and re.search("[\ud800-\udfff]", text):
            raise typer.BadParameter(f"The {name.replace('_', ' ')} {text!r} is not valid UTF-8.")


class OptionGroup(NamedTuple):
    """Marks a command's parameter as standing for a function's options, and taking its result."""

    build: Callable[..., object]


def command(app: typer.Typer, name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a function whose first parameter is the session, and add the shared options."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        keyword, parameters, groups = inspect.Parameter.KEYWORD_ONLY, [], {}
        for own in list(inspect.signature(function).parameters.values())[1:]:
            members, (*_, mark) = [own], get_args(own.annotation) or [None]
            if isinstance(mark, OptionGroup):
                members = list(inspect.signature(mark.build).parameters.values())
                groups[own.name] = mark.build, [member.name for member in members]
            parameters += [member.replace(kind=keyword) for member in members]

        @wraps(function)
        def run(context: typer.Context, home: Path | None, as_json: bool, **given: Any) -> None:
            for each in given.items():
                _require_text(*each)
            for group, (build, names) in groups.items():
                given[group] = build(*map(given.pop, names))
            before: Mapping[str, Any] = context.find_root().params
            words = context.command_path.removeprefix(context.find_root().command_path).strip()
            with Session(home or before["home"], as_json or before["as_json"], words) as session:
                function(session, **given)

        parameters += [
            inspect.Parameter("context", keyword, annotation=typer.Context),
            inspect.Parameter("home", keyword, annotation=HomeOption, default=None),
            inspect.Parameter("as_json", keyword, annotation=JsonOption, default=False),
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        del run.__wrapped__
        app.command(name, cls=_Command)(run)
        return function

    return register


def group(help: str | None = None) -> typer.Typer:
    return typer.Typer(help=help, no_args_is_help=True, rich_markup_mode=None, add_completion=False)
