"""Tells which decisions are an applicant's, and how two sets of values differ."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from statistics import pstdev

from scoretrail.ledger.formats.population import folded_value
from scoretrail.ledger.formats.values import is_numeral, plain_label
from scoretrail.ledger.records.erased_applicants import folded
from scoretrail.pipeline.services.reconciliation.book import Book, Decided, Values
from scoretrail.pipeline.services.reconciliation.figures import Difference

Key = tuple[str, ...]
_DAY_LENGTH = len("2026-03-31")


class Comparer:
    def __init__(self, book: Book) -> None:
        self._schema, self._decisions = book.schema, book.decisions
        self._unread = {*book.schema.names("key", "protected"), book.schema.origination}
        self._spread = cache(self._spread_of)

    def columns(self, made: Decided) -> list[str]:
        """Those that it rests on, even if they were blank, and any others that it has kept."""
        kept = (name for name in made.values if name not in self._unread)
        return list(dict.fromkeys((*made.terms.read, *kept)))

    def meant(self, name: str, value: str | None) -> str:
        """What all spellings of a value share. A model cannot tell those apart either."""
        kind = self._schema.column(name).type
        if not value:
            return ""
        if kind == "date":
            return value[:_DAY_LENGTH]
        return plain_label(value) if kind == "number" else folded_value(value)

    def differences(self, names: Iterable[str], old: Values, new: Values) -> tuple[Difference, ...]:
        found = [
            self.difference(name, old.get(name), new.get(name))
            for name in names
            if old.get(name) != new.get(name)
            if self.meant(name, old.get(name)) != self.meant(name, new.get(name))
        ]
        return tuple(sorted(found, key=lambda each: -each.size))

    def changes(self, before: Decided, after: Decided) -> tuple[Difference, ...]:
        """Another policy may read other columns, so only those that both have are compared."""
        later = self.columns(after)
        shared = [name for name in self.columns(before) if name in later]
        return self.differences(shared, before.values, after.values)

    def difference(self, name: str, old: str | None, new: str | None) -> Difference:
        one, other, size = self.number(name, old), self.number(name, new), 1.0
        if one is not None and other is not None and one != other:
            size = abs(one - other) / (self._spread(name) or max(abs(one), abs(other)))
        return Difference(column=name, decided=old, found=new, size=float(f"{size:.4g}"))

    def number(self, name: str, value: str | None) -> float | None:
        """None for a blank, a code or a category."""
        column = self._schema.column(name)
        if column.type != "number" or not value or value in column.special:
            return None
        return float(value) if is_numeral(value) and math.isfinite(float(value)) else None

    def _spread_of(self, name: str) -> float:
        numbers = (self.number(name, made.values.get(name)) for made in self._decisions)
        known = [each for each in numbers if each is not None]
        return pstdev(known) if known else 0


class Applicants:
    """The decisions that are not erased: by their key or, if they have none, by their values."""

    def __init__(self, book: Book, comparer: Comparer) -> None:
        self._names, self._comparer = book.schema.names("key"), comparer
        firsts = (versions[0].version.values() for versions in book.records.values())
        self._registered = {self.key(values) for values in firsts} if self._names else set()
        self._spellings = Counter(tuple(map(folded, key)) for key in self._registered)
        self.by_key = defaultdict[Key, list[Decided]](list)
        self.keyless: list[Decided] = []
        self._by_values: dict[Key, dict[Key, list[Decided]]] = {}
        """By the columns that were read, and then by the values in those."""
        for made in (each for each in book.decisions if not each.is_erased):
            if identity := self.identity(made.values):
                self.by_key[identity].append(made)
            else:
                self._add_keyless(made)

    def key(self, values: Values) -> Key:
        """Empty unless the values have all of it."""
        key = tuple(values.get(name, "") for name in self._names)
        return key if all(key) else ()

    def named_key(self, values: Values) -> dict[str, str]:
        return dict(zip(self._names, self.key(values), strict=False))

    def identity(self, values: Values) -> Key:
        """The key in any letter case and spacing, unless that would make two records one."""
        key = self.key(values)
        common = tuple(map(folded, key))
        return key if self._spellings[common] > 1 else common

    def keyed(self, values: Values) -> Sequence[Decided]:
        return self.by_key.get(self.identity(values), ())

    def alike(self, values: Values, taken: Collection[Decided] = ()) -> list[Decided]:
        """The decisions with no key that were made on these values, or that offered them."""
        found = (
            made
            for names, by_values in self._by_values.items()
            for made in by_values.get(self._signature(names, values), ())
        )
        return sorted((e for e in found if e not in taken), key=lambda e: e.steps[0].number)

    def _add_keyless(self, made: Decided) -> None:
        self.keyless.append(made)
        names, accepted = made.terms.read, [made.values]
        if (counter := made.counter_offer) and counter.value:
            accepted.append({**made.values, counter.column: counter.value})
        by_values = self._by_values.setdefault(names, {})
        for signature in {self._signature(names, each) for each in accepted}:
            by_values.setdefault(signature, []).append(made)

    def _signature(self, names: Key, values: Values) -> Key:
        return tuple(self._comparer.meant(name, values.get(name)) for name in names)
