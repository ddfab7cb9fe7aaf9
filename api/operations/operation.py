"""An operation, and the kinds of answer that one can give."""

import inspect
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import (
    Any,
    BinaryIO,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Self,
    TextIO,
    TypeVar,
)

from pydantic import BaseModel, Field

from scoretrail.api.operations.call import Call
from scoretrail.ledger.admin.users import Permission
from scoretrail.ledger.frozen import Frozen

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Facts = TypeVar("Facts", bound=BaseModel)
Queue = Literal["reads", "writes", "decisions", "withdrawals"]
MAX_PAGE, MAX_ITEMS = 1000, 2**30


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST", "PUT"]
    path: str
    permission: Permission
    queue: Queue | None = None
    """By default, the one that goes with the permission."""
    narrows: bool = False
    """It names no portfolio or ID in its path, and itself keeps to the caller's portfolios."""
    status: int = 200


@dataclass(frozen=True)
class Operation(Generic[P, R]):
    """Its function takes the call, each name in the route's path, and perhaps a `request`.

    The request is the route's query for a GET, and otherwise its body.
    """

    route: Route
    function: Callable[Concatenate[Call, P], R]

    def __call__(self, call: Call, *arguments: P.args, **named: P.kwargs) -> R:
        return self.function(call, *arguments, **named)

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)[1:]

    @property
    def request_type(self) -> type[BaseModel] | None:
        return self.function.__annotations__.get("request")

    @property
    def answer_type(self) -> Any:
        return self.function.__annotations__["return"]


def operation(
    method: Literal["GET", "POST", "PUT"],
    path: str,
    permission: Permission,
    queue: Queue | None = None,
    *,
    narrows: bool = False,
    status: int = 200,
) -> Callable[[Callable[Concatenate[Call, P], R]], Operation[P, R]]:
    route = Route(method, path, permission, queue, narrows, status)
    return lambda function: Operation(route, function)


class Page(Frozen, Generic[T]):
    items: list[T]
    next_offset: int | None = Field(description="The offset of the next page; null on the last.")


@dataclass(frozen=True)
class Listing(Generic[T]):
    """An answer that is read in parts. A server gives it page by page."""

    fetch: Callable[[int, int], Sequence[T]]
    """Takes a limit and an offset."""
    note: Callable[[Sequence[T]], None] = lambda _: None
    """Hears of the items that are handed over."""

    @classmethod
    def of(cls, items: Sequence[T]) -> Self:
        return cls(lambda limit, offset: items[offset : offset + limit])

    def read(self, limit: int = MAX_ITEMS, offset: int = 0) -> Sequence[T]:
        items = self.fetch(limit, offset)
        self.note(items)
        return items

    def page(self, limit: int, offset: int = 0) -> Page[T]:
        found = list(self.fetch(limit + 1, offset))
        items, has_more = found[:limit], len(found) > limit
        self.note(items)
        return Page(items=items, next_offset=offset + limit if has_more else None)


@dataclass(frozen=True)
class Download(Generic[Facts]):
    """An answer that is a file. A server gives the facts about it as headers."""

    name: str
    media_type: str
    save: Callable[[BinaryIO], Facts]


def csv_download(name: str, write: Callable[[TextIO], Facts]) -> Download[Facts]:
    def save(file: BinaryIO) -> Facts:
        with as_text(file) as text:
            return write(text)

    return Download(name, "text/csv", save)


def header_of(fact: str) -> str:
    return f"Scoretrail-{fact.replace('_', '-').title()}"


@contextmanager
def as_text(file: BinaryIO) -> Iterator[TextIO]:
    """The file stays open afterwards."""
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    try:
        yield text
    finally:
        text.detach()
