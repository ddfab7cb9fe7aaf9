"""The lists of words in `words/`, which has a file for each language. Only detectors use them.

Names are compared as words, so `MaritalStatus`, `marital_status` and `MARITAL STATUS` agree,
and `Essex` is not `sex`.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """The name in lower case and without accents, with one space between its words."""
    folded = _CAMEL_CASE.sub(" ", _without_accents(name)).casefold()
    # Some scripts write their vowels as marks, which are no letters.
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded)
    return " ".join(re.findall(r"\d+|[^\d\s]+", kept))


def says(name: str, title: str) -> bool:
    """Whether the name has a word of the list with this title, in any language."""
    return pattern(title).search(words(name)) is not None


@cache
def pattern(title: str) -> re.Pattern[str]:
    """A list inside a table has a title such as `ground.sex`."""
    spaced, unspaced = list[str](), list[str]()
    for language in _languages():
        for entry in _entries(language, title):
            entry = _without_accents(entry).replace(" ", " ?")
            (unspaced if language.get("unspaced") else spaced).append(entry)
    whole_words = rf"(?<!\S)(?:{'|'.join(spaced) or '(?!)'})(?!\S)"
    return re.compile("|".join([whole_words, *unspaced]))


def entries(title: str) -> Iterator[str]:
    """Those of a list that holds plain words."""
    for language in _languages():
        yield from map(words, _entries(language, title))


def _entries(language: dict[str, Any], title: str) -> list[str]:
    table, _, name = title.rpartition(".")
    found: list[str] = (language.get(table, {}) if table else language).get(name, [])
    return found


@cache
def _languages() -> list[dict[str, Any]]:
    folder = files("scoretrail.ledger.tapes") / "words"
    listed = sorted(folder.iterdir(), key=lambda file: file.name)
    return [tomllib.loads(file.read_text("utf-8")) for file in listed]


def _without_accents(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
