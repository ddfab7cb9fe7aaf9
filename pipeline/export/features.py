"""A model's features and its terms' effects as formulas, by "Models" in docs/formats.md."""

import math
import struct
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise

from scoretrail.ledger.formats.model_file import (
    FIRST_LEVEL,
    MISSING,
    OTHER,
    FeatureSpec,
    TermSpec,
    TreeInput,
)
from scoretrail.ledger.formats.reference_scorer import LARGEST, SMALLEST
from scoretrail.pipeline.export.exportable import Exportable
from scoretrail.pipeline.export.expressions import (
    Expression,
    Variable,
    Variables,
    bounded,
    call,
    case,
    joined,
    lookup,
    missing,
)
from scoretrail.pipeline.export.readings import Reading, read

_SPLITTER, _SMALLEST_NORMAL, _SUBNORMAL_SHIFT = 2.0**29 + 1, 2.0**-126, 1.5 * 2.0**-97


def single(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", min(max(number, -LARGEST), LARGEST)))[0])


def rounded(let: Variables, value: Expression) -> Variable:
    """To single precision by Veltkamp's splitting, since SQLite has no such type."""
    x = let.number("bounded", bounded(let.number("value", value), -LARGEST, LARGEST))
    scaled = call("*", x, _SPLITTER)
    tiny = call("-", call("+", x, _SUBNORMAL_SHIFT), _SUBNORMAL_SHIFT)
    found = case(
        (missing(x), None),
        (call("<", call("abs", x), _SMALLEST_NORMAL), tiny),
        otherwise=call("+", call("-", x, scaled), scaled),
    )
    return let.number("feature", found)


def edge(knot: float) -> float:
    """A short number that the same singles are below, also if it is parsed a little wrongly."""
    if Decimal(knot) == Decimal(f"{knot:.9g}") or not _SMALLEST_NORMAL < abs(knot) < LARGEST:
        return knot
    unit = 2.0 ** (math.frexp(math.nextafter(knot, -math.inf))[1] - 24)
    return float(f"{(math.ceil(knot / unit) - 0.5) * unit:.9g}")


def effect(term: TermSpec, value: Variable) -> Expression:
    if term.shape == "levels":
        return _by_code(value, term.effects)
    if term.shape == "steps":
        pieces: list[tuple[Expression, Expression]] = [
            (call("<", value, edge(knot)), each)
            for knot, each in zip(term.knots, term.effects, strict=False)
        ]
    else:
        pieces = [(call("<", value, term.knots[0]), term.effects[0])]
        for (x0, y0), (x1, y1) in pairwise(zip(term.knots, term.effects, strict=True)):
            rise = call("*", (y1 - y0) / (x1 - x0), call("-", value, x0))
            pieces.append((call("<", value, x1), call("+", rise, y0)))
    return case((missing(value), term.missing), *pieces, otherwise=term.effects[-1])


def tree_input(let: Variables, rule: TreeInput, value: Variable) -> Variable:
    fill, low, high = (n if n is None else single(n) for n in (rule.fill, rule.low, rule.high))
    if rule.lookup is not None:
        value = let.number("input", _by_code(value, map(single, rule.lookup)))
    else:
        if fill is not None:
            value = let.number("input", case((missing(value), fill), otherwise=value))
        value = let.number("input", bounded(value, low, high))
    is_zero = call("<=", call("abs", value), single(SMALLEST))
    return let.number("input", case((missing(value), None), (is_zero, 0.0), otherwise=value))


class Features:
    """Defines the variables of each feature that is asked for, and of the columns under it."""

    def __init__(self, model: Exportable, let: Variables) -> None:
        self.readings: dict[str, Reading] = {}
        self._let, self._schema = let, model.schema
        self._columns = {column.name: column for column in model.spec.columns}
        self._features = {feature.name: feature for feature in model.spec.features}

    def is_readable(self) -> Expression:
        """Whether all the columns so far could be read."""
        return joined("and", *(call("=", each.unreadable, 0.0) for each in self.readings.values()))

    def value(self, name: str) -> Variable:
        let, feature = self._let, self._features[name]
        value = let.number("value", self._computed(feature))
        value = let.number("value", bounded(value, feature.low, feature.high))
        if feature.worst is not None:
            sources = dict.fromkeys((*feature.of, *feature.against))
            flags = [self._unusual(source) for source in sources]
            is_unusual = joined("or", *(call("=", flag, 1.0) for flag in flags))
            value = let.number("value", case((is_unusual, feature.worst), otherwise=value))
        is_code = feature.kind in ("category", "code", "missing")
        return value if is_code else rounded(let, value)

    def _reading(self, name: str) -> Variable:
        if name not in self.readings:
            self.readings[name] = read(self._let, self._columns[name], self._schema.column(name))
        return self.readings[name].value

    def _unusual(self, name: str) -> Variable:
        column, value = self._columns[name], self._reading(name)
        blank, rare = (float(each not in column.usual) for each in ("missing", "other"))
        if column.kind == "category":
            return self._let.number("unusual", _by_code(value, (blank, rare), 0.0))
        branches: list[tuple[Expression, Expression]] = [(missing(value), blank)]
        if column.origin is not None:
            value = self._let.number("days", call("-", self._reading(column.origin), value))
            branches.append((missing(value), 0.0))
        branches += [(call("=", value, code), 0.0) for code in column.special]
        limits = (("<", column.low), (">", column.high))
        branches += [(call(test, value, at), 1.0) for test, at in limits if at is not None]
        return self._let.number("unusual", case(*branches, otherwise=0.0))

    def _quantity(self, name: str) -> Variable:
        value, special = self._reading(name), self._columns[name].special
        if not special:
            return value
        codes = [(call("=", value, code), None) for code in special]
        return self._let.number("quantity", case((missing(value), None), *codes, otherwise=value))

    def _gap_code(self, name: str) -> Variable:
        column, value = self._columns[name], self._reading(name)
        if column.kind == "category":
            return value
        special = enumerate(column.special, FIRST_LEVEL)
        codes = [(call("=", value, each), float(code)) for code, each in special]
        found = case((missing(value), float(MISSING)), *codes, otherwise=float(OTHER))
        return self._let.number("code", found)

    def _computed(self, feature: FeatureSpec) -> Expression:
        kind, first = feature.kind, self._reading(feature.of[0])
        if kind == "category":
            return first
        if kind == "missing":
            return case((missing(first), 1.0), otherwise=0.0)
        if kind == "code":
            return self._gap_code(feature.of[0])
        if kind == "joint":
            lacking = [
                joined("or", *(call("=", self._gap_code(name), float(code)) for code in gaps))
                for name, gaps in zip(feature.of, feature.gaps, strict=True)
            ]
            return case((joined("and", *lacking), None), otherwise=0.0)
        of, against = (list(map(self._quantity, names)) for names in (feature.of, feature.against))
        if kind == "value":
            return of[0]
        if kind == "days":
            return call("-", against[0], of[0])
        if kind == "ratio":
            return _divided(self._mean(of), self._mean(against))
        if kind == "quotient":
            top = bounded(self._mean(of), 0.0, None)
            return call("/", top, bounded(self._mean(against), 1 / LARGEST, None))
        return self._summary(kind, of)

    def _summary(self, kind: str, series: Sequence[Variable]) -> Expression:
        if kind == "peak":
            peak = series[0]
            for value in series[1:]:
                gaps = (missing(peak), value), (missing(value), peak)
                larger = case(*gaps, (call(">", value, peak), value), otherwise=peak)
                peak = self._let.number("peak", larger)
            return peak
        level = self._mean(series)
        if kind == "level":
            return level
        rises = [call("-", value, level) for value in series]
        if kind == "spread":
            return call("sqrt", self._mean([call("*", rise, rise) for rise in rises]))
        places = [case((missing(x), None), otherwise=float(n)) for n, x in enumerate(series)]
        middle = self._mean(places)
        runs = [self._let.number("run", call("-", place, middle)) for place in places]
        products = [call("*", run, rise) for run, rise in zip(runs, rises, strict=True)]
        return _divided(self._mean(products), self._mean([call("*", run, run) for run in runs]))

    def _mean(self, values: Sequence[Expression]) -> Variable:
        given = [self._let.number("term", value) for value in values]
        if len(given) < 2:
            return given[0]
        total = call("+", *(case((missing(x), 0.0), otherwise=x) for x in given))
        count = call("+", *(case((missing(x), 0.0), otherwise=1.0) for x in given))
        return self._let.number("mean", _divided(total, self._let.number("count", count)))


def _by_code(code: Variable, values: Iterable[float], default: float | None = None) -> Expression:
    return lookup(code, {float(n): value for n, value in enumerate(values)}, default)


def _divided(top: Expression, bottom: Variable) -> Expression:
    return case((missing(bottom), None), (call(">", bottom, 0.0), call("/", top, bottom)))
