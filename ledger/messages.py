"""Messages that refer to a request's options and to operations, for each way in to word.

The same advice names a flag on the command line, `all_vintages=True` in Python and a checkbox's
label in the console. So a `Message` keeps its parts, and a `Wording` turns them into
text. No finished text is ever parsed, so a user's value that looks like a flag stays as it is.

A message is also a string, in the command line's wording. That is what is left of it in an
f-string, in a model's plain `str` field, and in whatever is stored for good. So a report's own
sentences are no messages, and name an option in plain words.
"""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from string import Formatter
from typing import Annotated, Any, Self


@dataclass(frozen=True)
class Option:
    """A field of a request, perhaps with the value to give it."""

    field: str
    value: str | bool | None = None
    placeholder: str | None = None
    """What stands for a value that the user must choose, such as MONTHS."""


@dataclass(frozen=True)
class Command:
    """An operation, named as the command line names it."""

    name: str
    subject: str | None = None
    """What stands for the thing that it acts on, such as PORTFOLIO."""
    options: tuple[Option, ...] = ()


@dataclass(frozen=True)
class Location:
    """Where a request's type found a fault: a field's name, or the path to a nested one."""

    path: tuple[str | int, ...]


Part = str | Option | Command | Location
_FLAGS = {
    "borrowers": "borrower",
    "challengers": "challenger",
    "checkpoints": "checkpoint",
    "decisions": "decision",
    "definition": "schema",
    "directions": "direction",
    "keys": "key",
    "uids": "uid",
    "validators": "validator",
    "witnesses": "witness",
}
"""The few fields whose flag has another name."""


class Wording:
    """The command line's words for each part. The other ways in override them."""

    def option(self, option: Option) -> str:
        flag = "--" + _FLAGS.get(option.field, option.field).replace("_", "-")
        if isinstance(option.value, str):
            return f"{flag} {shlex.quote(option.value)}"
        return f"{flag} {option.placeholder}" if option.placeholder else flag

    def command(self, command: Command) -> str:
        options = map(COMMAND_LINE.option, command.options)
        words = filter(None, ["scoretrail", command.name, command.subject, *options])
        return f"`{' '.join(words)}`"

    def location(self, location: Location) -> str:
        return ".".join(map(str, location.path))

    def text(self, message: object) -> str:
        """A message, an error or a row's problem, as a plain string in this wording."""
        return "".join(map(self._part, parts_of(message)))

    def _part(self, part: Part) -> str:
        if isinstance(part, Option):
            return self.option(part)
        if isinstance(part, Command):
            return self.command(part)
        return self.location(part) if isinstance(part, Location) else part


COMMAND_LINE = Wording()


class Message(str):
    """A template for `str.format` and its values, which may be parts or other messages.

        Message("{n:,} are young. Give {option.window:MONTHS} or {switch.all_vintages}.", n=12)
        Message("If it means no value, give {missing}.", missing=Option("missing", word))

    `{option.NAME}` refers to a field, with a placeholder after the colon if any, and
    `{switch.NAME}` to one that is to be turned on. A user's text is always passed as a value, and
    never written into the template. `+`, `joined` and `str` all keep a message's parts.
    `BadInput.of` makes a refusal from a template in one step.
    """

    parts: tuple[Part, ...]

    def __new__(cls, template: str, /, **values: object) -> Self:
        return cls.of(_parts_from(template, values))

    @classmethod
    def of(cls, parts: Iterable[Part]) -> Self:
        kept = tuple(part for part in parts if part != "")
        message = str.__new__(cls, "".join(map(COMMAND_LINE._part, kept)))
        message.parts = kept
        return message

    def __str__(self) -> Self:
        return self

    def __add__(self, other: str) -> "Message":
        return Message.of([*self.parts, *parts_of(other)])

    def __radd__(self, other: str) -> "Message":
        return Message.of([*parts_of(other), *self.parts])

    def __reduce__(self) -> tuple[object, ...]:
        return Message.of, (self.parts,)


def _parts_from(template: str, values: dict[str, object]) -> Iterator[Part]:
    formatter = Formatter()
    for literal, name, spec, conversion in formatter.parse(template):
        yield literal
        if name is None:
            continue
        kind, _, field = name.partition(".")
        if field and kind == "option":
            yield Option(field, placeholder=spec or None)
        elif field and kind == "switch":
            yield Option(field, True)
        elif spec or conversion:
            yield format(formatter.convert_field(values[name], conversion), spec or "")
        else:
            yield from parts_of(values[name])


def parts_of(value: object) -> tuple[Part, ...]:
    if isinstance(value, Option | Command | Location):
        return (value,)
    text = str(value)
    return text.parts if isinstance(text, Message) else (text,)


def joined(separator: str, items: Iterable[object]) -> Message:
    """As `separator.join`, which would lose the parts."""
    parts = [part for item in items for part in (separator, *parts_of(item))]
    return Message.of(parts[1:])


def listed(names: Iterable[str], most: int = 4) -> str:
    """As a sentence has them: "a, b and c", or "a, b, c and 5 more"."""
    names = list(names)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def fields_in(message: object) -> tuple[str, ...]:
    """The fields that a message refers to, each once."""
    options: list[Option] = []
    for part in parts_of(message):
        if isinstance(part, Option):
            options.append(part)
        elif isinstance(part, Command):
            options += part.options
    return tuple(dict.fromkeys(option.field for option in options))


def revision(*options: Option) -> Command:
    """The operation that most advice asks for."""
    return Command("portfolios revise", "PORTFOLIO", options)


def to_json(text: str) -> Any:
    """For `from_json` in another process: a list of the parts, or a plain string as it is."""
    if isinstance(text, Message):
        return _parts_adapter().dump_python(text.parts, mode="json", exclude_none=True)
    return text


def from_json(value: object) -> str:
    """Raises ValueError for anything that `to_json` does not give."""
    return value if isinstance(value, str) else Message.of(_parts_adapter().validate_python(value))


@cache
def _parts_adapter() -> Any:
    from pydantic import TypeAdapter  # A model's Python export has this module, but no pydantic.

    return TypeAdapter(tuple[Part, ...])


KEEP_PARTS = "keep the parts of messages"
"""As the `context` of a model's dump, this writes its messages as `to_json` does."""


class _KeepsParts:
    def __get_pydantic_core_schema__(self, *_: object) -> Any:
        from pydantic_core import core_schema

        def validate(value: object, as_plain: Any) -> Any:
            return from_json(value) if isinstance(value, Message | list) else as_plain(value)

        def dump(text: str, info: Any) -> Any:
            if isinstance(info.context, Wording):
                return info.context.text(text)
            return to_json(text) if info.context == KEEP_PARTS else text

        return core_schema.no_info_wrap_validator_function(
            validate,
            core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(dump, info_arg=True),
        )


MessageText = Annotated[str, _KeepsParts()]
"""The type of a model's field that may hold a `Message`. Its JSON is a string.

With a `Wording` as the `context` of the model's dump, the string is in that wording.
"""
