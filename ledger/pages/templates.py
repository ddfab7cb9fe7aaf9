"""The templates that pages share, and the filters that format their figures."""

from pathlib import Path
from types import CodeType

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket, BytecodeCache

ABSENT = "\N{EN DASH}"


def figure(value: float | None, form: str) -> str:
    return ABSENT if value is None else format(value, form).replace("-", "\N{MINUS SIGN}")


def _p_value(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else figure(value, ".3f")


class _Compiled(BytecodeCache):
    """Each page makes its own environment, and compiling takes longer than most rendering."""

    _known: dict[tuple[str, str], CodeType | None] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self._known.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._known[bucket.key, bucket.checksum] = bucket.code


def environment(*folders: Path) -> Environment:
    """With the templates of these folders too."""
    templates = Environment(
        loader=FileSystemLoader([*folders, Path(__file__).parent]),
        bytecode_cache=_Compiled(),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        figure=figure,
        whole=lambda value: figure(value, ","),
        percent=lambda value: figure(value, ".1%"),
        score=lambda value: figure(value, "z.4f"),
        p_value=_p_value,
        moment=lambda time: ABSENT if time is None else f"{time:%Y-%m-%d %H:%M} UTC",
    )
    return templates
