"""PMML's elements as text, and formulas in its built-in functions."""

import re
from collections.abc import Iterable, Mapping
from functools import reduce
from xml.sax.saxutils import escape, quoteattr

from scoretrail.pipeline.export.expressions import Call, Expression, Lookup, Type, Variable, call

TYPES: dict[Type, dict[str, str]] = {
    "text": {"optype": "categorical", "dataType": "string"},
    "number": {"optype": "continuous", "dataType": "double"},
}
_FUNCTIONS = {
    "=": "equal",
    "<": "lessThan",
    "<=": "lessOrEqual",
    ">": "greaterThan",
    ">=": "greaterOrEqual",
    "in": "isIn",
    "missing": "isMissing",
    "lower": "lowercase",
}
# Each is the pattern to replace by its first group. `substring` fails past the end of a text.
_PATTERNS = {
    "ltrim": r"(?s)\A[{}]*(.*)",
    "rtrim": r"(?s)\A((?:.*[^{0}])?)[{0}]*\z",
    "lead": r"(?s)\A([{}]*).*",
    "trail": r"(?s)\A(?:.*[^{0}])?([{0}]*)\z",
    "first": r"(?s)\A(.{{0,{}}}).*",
    "after": r"(?s)\A.{{0,{}}}(.*)",
}


def element(tag: str, /, *children: str, **attributes: object) -> str:
    """The children are markup already. The attributes are escaped here."""
    opening = " ".join([tag, *(f"{key}={quoteattr(str(v))}" for key, v in attributes.items())])
    return f"<{opening}>{''.join(children)}</{tag}>" if children else f"<{opening}/>"


def block(tag: str, children: Iterable[str], /, **attributes: object) -> str:
    """An element with a line for each child."""
    return element(tag, *(f"\n{child}" for child in children), "\n", **attributes)


def formula(value: Expression, inputs: Mapping[str, str]) -> str:
    """`inputs` has the field of each column."""

    def apply(function: str, *arguments: Expression) -> str:
        return element("Apply", *(formula(each, inputs) for each in arguments), function=function)

    match value:
        case Variable():
            return element("FieldRef", field=value.name)
        case Lookup():
            return _lookup(value)
        case "":  # Some engines read an empty constant as a missing one.
            return apply("trimBlanks", " ")
        case str() if "]]>" in value:
            return apply("concat", *re.split(r"(?<=\]\])(?=>)", value))
        case str():
            return _constant(value, "string")
        case None:
            return apply("if", call("<", 0, 0), 0)
        case int() | float():
            return _constant(repr(value).removesuffix(".0"), "double")
    match value.operation, value.arguments:
        case "cell", [str(name)]:
            field = Variable(inputs[name])
            return apply("if", call("missing", field), "", field)
        case "number", [text, *_]:  # The field that holds it converts it.
            return formula(text, inputs)
        case "length", [text]:  # An integer is not equal to a double in every engine.
            return apply("*", call("stringLength", text), 1.0)
        case "floor" | "sqrt" | "exp" as function, [number]:  # JPMML fails if that is missing.
            given = formula(call("isNotMissing", number), inputs)
            return element("Apply", given, apply(function, number), function="if")
        case "case", [test, then, *rest]:
            other = Call("case", tuple(rest)) if len(rest) > 1 else rest[0]
            if then is None:
                return apply("if", call("not", test), other)
            return apply("if", test, then, *([] if other is None else [other]))
        case "+", [_, _, _, *_] as terms:
            return formula(reduce(lambda a, b: call("+", a, b), terms), inputs)
        case "like", [text, str(pattern)]:
            parts = ({"%": ".*", "_": "."}.get(each) or _literal(each) for each in pattern)
            return apply("matches", text, rf"(?s)\A{''.join(parts)}\z")
        case "replace", [text, str(old), str(new)]:
            return apply("replace", text, _literal(old), new)
        case operation, [text, given] if operation in _PATTERNS:
            return apply("replace", text, _PATTERNS[operation].format(_literal(str(given))), "$1")
    return apply(_FUNCTIONS.get(value.operation, value.operation), *value.arguments)


def _constant(text: str, type: str) -> str:
    """A parser may hand over plain text in pieces, of which pypmml keeps only the last."""
    content = f"<![CDATA[{text}]]>" if len(text) > 1 else escape(text)
    return element("Constant", content, dataType=type)


def _literal(text: str) -> str:
    """As a part of a regular expression."""
    return re.sub(r"[^0-9A-Za-z]", lambda found: rf"\x{{{ord(found[0]):x}}}", text)


def _lookup(lookup: Lookup) -> str:
    attributes = {"dataType": "double"}
    if lookup.default is not None:
        # A key is never missing, but pypmml takes the second for a number that is in no bin.
        attributes |= dict.fromkeys(("defaultValue", "mapMissingTo"), repr(lookup.default))
    if isinstance(lookup.table[0][0], str):
        rows = (
            element("row", element("key", escape(str(key))), element("value", repr(value)))
            for key, value in lookup.table
        )
        pair = element("FieldColumnPair", field=lookup.key.name, column="key")
        table = element("InlineTable", *rows)
        return element("MapValues", pair, table, outputColumn="value", **attributes)
    bins = (
        element(
            "DiscretizeBin",
            element("Interval", closure="closedClosed", leftMargin=key, rightMargin=key),
            binValue=value,
        )
        for key, value in lookup.table
    )
    return element("Discretize", *bins, field=lookup.key.name, **attributes)
