"""Turns a function into a command.

The function's first parameter is the session. A parameter that has a request's type stands for one
option for each of the request's fields. Any other parameter is typer's.
"""

import re
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import typer
from pydantic import BaseModel, ValidationError
from typer.core import TyperCommand

from scoretrail.api.cli import options as o
from scoretrail.api.cli.session import Session
from scoretrail.api.fields import Field, fields_of
from scoretrail.ledger.errors import BadInput, invalid_request
from scoretrail.ledger.messages import Location, Wording

Function = Callable[..., None]
_MAX_LIST_BYTES = 2 << 20


class OptionsOf(NamedTuple):
    """Marks a parameter that takes a request's options unchecked, to combine them with others."""

    request: type[BaseModel]


def group() -> typer.Typer:
    return typer.Typer(no_args_is_help=True, rich_markup_mode=None, add_completion=False)


def command(app: typer.Typer, name: str, *, remote: bool = False) -> Callable[[Function], Function]:
    """With `remote`, the command also takes --url."""

    def register(function: Function) -> Function:
        own = list(signature(function).parameters.values())[1:]

        def run(context: typer.Context, **given: Any) -> None:
            for each in given.items():
                _require_text(*each)
            with _session(context, given) as session:
                try:
                    function(session, **{each.name: _value_of(each, given) for each in own})
                except ValidationError as error:
                    raise _in_options(invalid_request(error.errors()), context) from None

        parameters = [option for each in own for option in _options_of(each)]
        if remote:
            parameters += [_parameter("url", o.Url, None), _parameter("token", o.Token, None)]
        parameters += [
            _parameter("home", o.HomeOption, None),
            _parameter("as_json", o.JsonOption, False),
            _parameter("context", typer.Context),
        ]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        app.command(name, cls=_Command, help=function.__doc__)(run)
        return function

    return register


class _Command(TyperCommand):
    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        """Refuse an option whose last value would silently win."""
        given, _, order = self.make_parser(context).parse_args(list(args))
        for option in order:
            if isinstance(given.get(option.name or ""), str) and order.count(option) > 1:
                context.fail(f"{option.opts[0]} takes one value, but is given several.")
        return super().parse_args(context, args)


def _session(context: typer.Context, given: Mapping[str, Any]) -> Session:
    """--home and --json may also stand before the command."""
    root = context.find_root()
    if given.get("token") is not None and given["url"] is None:
        raise BadInput("--token is for a server, so give --url too.", field="url")
    return Session(
        given["home"] or root.params["home"],
        given["as_json"] or root.params["as_json"],
        context.command_path.removeprefix(root.command_path).strip(),
        given.get("url"),
        given.get("token"),
    )


def _in_options(refusal: BadInput, context: typer.Context) -> BadInput:
    """A field that is one of this command's options goes by that name. Others came from a file."""
    options = {each.name: each.opts[0] for each in context.command.params}

    class InOptions(Wording):
        def location(self, location: Location) -> str:
            names = [step for step in location.path if isinstance(step, str)]
            return (
                options[names[-1]] if names and names[-1] in options else super().location(location)
            )

    return BadInput(InOptions().text(refusal), field=refusal.field, advised=refusal.advised)


def _request_type(parameter: Parameter) -> type[BaseModel] | None:
    annotation = parameter.annotation
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    marks = (mark for mark in get_args(annotation) if isinstance(mark, OptionsOf))
    return next((mark.request for mark in marks), None)


def _options_of(parameter: Parameter) -> list[Parameter]:
    if request := _request_type(parameter):
        return [_option(field) for field in fields_of(request)]
    return [parameter.replace(kind=Parameter.KEYWORD_ONLY)]


def _option(field: Field) -> Parameter:
    """It takes text, which the request's type then reads and checks."""
    if field.kind == "switch":
        return _parameter(field.name, Annotated[bool, o.flag(field.option, field.help)], False)
    taken: Any
    help = field.help
    if field.in_file:
        taken, help = Path | None, f"{help} The file has one on each line."
    elif field.takes_several:
        taken, help = o.Texts, f"{help} Repeatable."
    else:
        taken = str | None
    if field.default:
        help = f"{help} [default: {field.default}]"
    option = o.option("FILE" if field.in_file else field.form, help, field.option)
    default = Parameter.empty if field.is_required else None
    return _parameter(field.name, Annotated[taken, option], default)


def _parameter(name: str, annotation: Any, default: object = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _value_of(parameter: Parameter, given: Mapping[str, Any]) -> object:
    request = _request_type(parameter)
    if request is None:
        return given[parameter.name]
    values = {}
    for field in fields_of(request):
        value = given[field.name]
        if value is None or value is False:
            continue
        if field.takes_several:
            value = field.read(_lines_in(value) if field.in_file else value)
        values[field.name] = value
    return request.model_validate(values) if parameter.annotation is request else values


def _lines_in(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_LIST_BYTES).decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from error
    if "\N{REPLACEMENT CHARACTER}" in text or not text.strip():
        raise BadInput(f"{path} must be UTF-8 text with one name on each line.")
    return [line.strip() for line in text.splitlines() if line.strip()]


def _require_text(name: str, value: object) -> None:
    """Python reads each byte that is not UTF-8 as a lone surrogate. A file's name may have any."""
    for text in value if isinstance(value, list | tuple) else [value]:
        if isinstance(text, str) and re.search("[\ud800-\udfff]", text):
            raise typer.BadParameter(f"The {name.replace('_', ' ')} {text!r} is not valid UTF-8.")
