"""Formulas that read a number from text in lower case. They give none for any other text."""

from string import digits

from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.tapes.numbers import PERIODS, spellings_of
from scoretrail.pipeline.export.expressions import (
    Expression,
    Variable,
    Variables,
    call,
    case,
    joined,
    missing,
)

_LONGEST = 40
"""With an exponent of two digits no square then overflows, which PostgreSQL would raise."""
_LARGEST_FRACTION = 2.0
"""In a column of percentages, a larger number has more likely lost its sign: 13.5 for 13.5%."""


def quantity(let: Variables, text: Variable, column: Column) -> Variable:
    is_percent = column.percent or column.unit == "%"
    unit = "%" if is_percent or (column.percent is None and not column.unit) else column.unit
    words = spellings_of(unit) if unit else []
    body, fits = text, list[Expression]()
    is_customary: list[Expression] = []
    if words:
        letters = "".join(sorted({*"".join(words), " "}))
        inner = let.text("text", call("rtrim", text, letters))
        after = let.text("unit", call("ltrim", call("trail", text, letters), " "))
        body, fits = inner, [call("in", after, "", *words)]
        if unit not in (*PERIODS, "%"):
            before = let.text("unit", call("rtrim", call("lead", inner, letters), " "))
            body = let.text("text", call("ltrim", inner, letters))
            fits += [call("in", before, "", *words), call("in", "", before, after)]
            if unit in ("$", "gbp"):
                is_customary.append(call("not", call("=", before, "")))
    plain = _ungrouped(let, body, *is_customary)
    if unit == "%":
        # Dividing by 100 would round a second time.
        plain = let.text(
            "text", case((call("=", after, "%"), call("concat", plain, "e-2")), otherwise=plain)
        )
    value = numeral(let, plain, *fits, column=column.name)
    if not is_percent:
        return value
    doubtful = [call("=", after, ""), call(">", call("abs", value), _LARGEST_FRACTION)]
    doubtful += [call("not", call("=", value, float(code))) for code in column.special]
    checked = case((missing(value), None), (call("and", *doubtful), None), otherwise=value)
    return let.number("number", checked)


def _ungrouped(let: Variables, text: Variable, *is_customary: Expression) -> Variable:
    """Without the commas between thousands, where they cannot be a decimal mark."""
    whole = let.text("whole", call("lead", call("ltrim", text, "+-"), digits + ","))
    plain = call("replace", text, ",", "")
    commas = let.number("commas", call("-", call("length", text), call("length", plain)))
    is_grouped = [
        call(
            "and",
            call("=", commas, count),
            call("like", whole, "%_" + ",___" * count),
            call("<", call("length", whole), 4 * count + 4),
            *([joined("or", call("like", text, "%.%"), *is_customary)] if count == 1 else []),
        )
        for count in (1, 2, 3)
    ]
    is_thousands = call("and", call("not", call("like", whole, "0%")), call("or", *is_grouped))
    return let.text("text", case((is_thousands, plain), otherwise=text))


def numeral(
    let: Variables, text: Variable, *fits: Expression, column: str | None = None
) -> Variable:
    """As programs write numbers. `column` is where the text came from, if it may hold floats."""
    mantissa = let.text("mantissa", call("lead", call("ltrim", text, "+-"), digits + "."))
    exponent = let.text("exponent", call("ltrim", call("ltrim", text, "+-"), digits + "."))
    is_exponent = call(
        "and",
        call("in", call("rtrim", exponent, digits), "e", "e+", "e-"),
        call("in", call("length", call("trail", exponent, digits)), 1, 2),
    )
    is_numeral = call(
        "and",
        *fits,
        call("<=", call("length", text), _LONGEST),
        call("in", call("lead", text, "+-"), "", "+", "-"),
        call("not", call("in", mantissa, "", ".")),
        call("not", call("like", mantissa, "%.%.%")),
        call("or", call("=", exponent, ""), is_exponent),
    )
    number = call("number", text, column) if column else call("number", text)
    return let.number("number", case((is_numeral, number)))
