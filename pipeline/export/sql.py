"""An additive model as one SELECT that SQLite and PostgreSQL both run.

Each characteristic is a subquery, so that the steps of its reading do not show in the result.

It reads a table named `applicants`, and needs PostgreSQL, or SQLite 3.35 with its maths functions.
Run it with its comments and line ends, which choose between the two databases. PostgreSQL refuses a
column of type `money` or `interval`.
"""

from collections import defaultdict
from collections.abc import Iterator

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.messages import Message, Option
from scoretrail.pipeline.export import sql_cells
from scoretrail.pipeline.export.exportable import Exportable
from scoretrail.pipeline.export.expressions import (
    Call,
    Expression,
    Lookup,
    Variable,
    Variables,
    call,
    case,
)
from scoretrail.pipeline.export.features import Features, effect
from scoretrail.pipeline.export.scorecard import Characteristic, Scorecard

# Without an OFFSET, a planner copies each step into every place that uses it.
_ONE_ROW, _ALL_ROWS = "LIMIT 1 OFFSET 0", f"LIMIT {2**63 - 1} OFFSET 0"
_INFIX = {each: each for each in ("+", "-", "*", "/", "=", "<", "<=", ">", ">=")}
_INFIX |= {"and": "AND", "or": "OR", "concat": "||"}
_TEMPLATES = {
    "not": "(NOT {0})",
    "missing": "({0} IS NULL)",
    "like": "({0} LIKE {1})",
    "lead": "substr({0}, 1, length({0}) - length(ltrim({0}, {1})))",
    "trail": "substr({0}, length(rtrim({0}, {1})) + 1)",
    "first": "substr({0}, 1, {1})",
    "after": "substr({0}, {1} + 1)",
}
_NEGLIGIBLE = 1e-9
# Between these quotes PostgreSQL sees one backslash or two, by `standard_conforming_strings`.
_BACKSLASH = r"substr('\\', 1, 1)"


def write(model: Exportable) -> str:
    if not model.is_additive:
        raise BadInput(
            Message(
                "SQL is only for a scorecard or another model that adds up points, and this model "
                "has trees. Export it as pmml or python, or train with {scorecard}.",
                scorecard=Option("recipe", "scorecard"),
            ),
            field="format",
        )
    card, sql = Scorecard.of(model), _Writer(model.schema)
    points = [
        f"    -- {each.feature!r}\n{sql.points(model, each)} AS {_name(each.output)}"
        for each in card.characteristics
    ]
    own = (Variable(f"scored.{_name(each.output)}") for each in card.characteristics)
    total, score = sql.of(call("+", card.base_points, *own)), card.score(Variable("total"))
    summed, carried = f"FROM (SELECT {total} AS total) AS summed", ["applicants.*"]
    if any(name.casefold() == "pd" for name in model.schema.names()):
        names = (*model.schema.names("key"), *(column.name for column in model.spec.columns))
        carried = [_cell(name) for name in names if name.casefold() != "pd"]
    header = [
        f"scoretrail model {model.id}",
        "",
        "For SQLite 3.35 or later with its maths functions, and for PostgreSQL, in UTF-8.",
        *sql_cells.NOTE,
        "The table applicants needs these columns:",
        *model.inputs(),
        *model.spellings(),
        "",
        "The result has pd, the probability of default, and ends with the applicants' columns.",
        *card.outputs(),
        "If a value cannot be read, its points are NULL, and so are pd, the score and the reasons.",
    ]
    lines = [
        *(f"-- {line}".rstrip() for line in header),
        "SELECT",
        f"  (SELECT {sql.of(card.pd(score))}\n    {summed}) AS pd,",
        f"  (SELECT {sql.of(score)}\n    {summed}) AS {_name(card.score_output)},",
        *_reasons(card),
        "  scored.*",
        "FROM (",
        "  SELECT",
        # Where two columns have one name, SQLite takes the first.
        ",\n".join([*points, f"    {', '.join(carried)}"]),
        f"  FROM applicants, ({sql.constants()}) AS constants",
        f"  {_ALL_ROWS}",
        ") AS scored\n",
    ]
    if "\0" in (text := "\n".join(lines)):
        raise BadInput("A name or a reason holds a NUL character, which SQL cannot.")
    return text


def _reasons(card: Scorecard) -> Iterator[str]:
    losses = defaultdict(list)
    for each in card.characteristics:
        losses[each.reason].append(f"({each.baseline!r} - scored.{_name(each.output)})")
    rows = ",\n".join(
        f"      ({_text(reason)}, {' + '.join(parts)}, {place})"
        for place, (reason, parts) in enumerate(losses.items())
    )
    for rank, output in enumerate(card.reason_outputs):
        yield (
            f"  (WITH losses (reason, lost, place) AS (VALUES\n{rows})\n"
            f"    SELECT reason FROM losses WHERE lost > {_NEGLIGIBLE}\n"
            "      AND NOT EXISTS (SELECT 1 FROM losses WHERE lost IS NULL)\n"
            f"    ORDER BY lost DESC, place LIMIT 1 OFFSET {rank}) AS {_name(output)},"
        )


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _cell(name: str) -> str:
    """Unless it is qualified, SQLite takes the name of an absent column for a text."""
    return f"applicants.{_name(name)}"


def _text(text: str) -> str:
    parts = ["'" + part.replace("'", "''") + "'" for part in text.split("\\")]
    if len(parts) == 1:
        return parts[0]
    return "(" + f" || {_BACKSLASH} || ".join(parts) + ")"


def _uses(value: Expression) -> Iterator[Variable]:
    if isinstance(value, Call):
        for argument in value.arguments:
            yield from _uses(argument)
    elif isinstance(value, Variable | Lookup):
        yield value if isinstance(value, Variable) else value.key


class _Writer:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._unprintable: dict[str, str] = {}

    def constants(self) -> str:
        """The two databases share no way to escape a character, so each is spelled out once."""
        texts = (f"{_text(text)} AS {name}" for text, name in self._unprintable.items())
        is_sqlite = "CAST(CAST(1 AS REAL) AS TEXT) = '1.0' AS is_sqlite"
        return "SELECT " + ",\n      ".join([is_sqlite, *texts])

    def points(self, model: Exportable, characteristic: Characteristic) -> str:
        let = Variables()
        features = Features(model, let)
        points = effect(characteristic.points, features.value(characteristic.feature))
        depths: dict[Variable, int] = {}
        steps = defaultdict(list)
        for variable, (type, value) in let.defined.items():
            depths[variable] = max((depths[used] + 1 for used in _uses(value)), default=1)
            spelled = self.of(value) if type == "text" else self._double(value)
            steps[depths[variable]].append(f"{spelled} AS {variable.name}")
        cells = ", ".join(f"{_cell(name)} AS {self._alias(name)}" for name in features.readings)
        tables = [f"step_0 AS (SELECT {cells} {_ONE_ROW})"]
        for n in sorted(steps):
            defined = ",\n        ".join(steps[n])
            tables.append(f"step_{n} AS (SELECT *, {defined} FROM step_{n - 1} {_ONE_ROW})")
        result = self._double(case((features.is_readable(), points)))
        listed = ",\n      ".join(tables)
        return f"    (WITH {listed}\n      SELECT {result} FROM step_{len(steps)})"

    def of(self, value: Expression) -> str:
        match value:
            case None:
                return "NULL"
            case Variable():
                return value.name
            case str() if not value.isprintable():
                name = self._unprintable.setdefault(value, f"text_{len(self._unprintable) + 1}")
                return f"constants.{name}"
            case str():
                return _text(value)
            case Lookup():
                rows = (f"WHEN {self.of(key)} THEN {found!r}" for key, found in value.table)
                return f"CASE {value.key.name} {' '.join(rows)} ELSE {self.of(value.default)} END"
            case Call():
                return self._call(value)
        return repr(value)

    def _alias(self, name: str) -> str:
        return f"cell_{list(self._schema.names()).index(name) + 1}"

    def _double(self, value: Expression) -> str:
        return f"CAST({self.of(value)} AS DOUBLE PRECISION)"

    def _call(self, value: Call) -> str:
        match value.operation, value.arguments:
            case "cell", [str(name)]:
                return sql_cells.text_of(self._alias(name), self._schema.column(name))
            case "number", [text]:
                return self._double(text)
            case "number", [text, str(name)]:
                # SQLite spells a float with only 15 digits, so there its own value is taken.
                is_own = f"constants.is_sqlite AND {self.of(text)} = CAST({_cell(name)} AS TEXT)"
                own = self._double(Variable(_cell(name)))
                return f"CASE WHEN {is_own} THEN {own} ELSE {self._double(text)} END"
        operation, parts = value.operation, list(map(self.of, value.arguments))
        if operation == "case":
            pairs = zip(parts[:-1:2], parts[1::2], strict=True)
            branches = " ".join(f"WHEN {test} THEN {then}" for test, then in pairs)
            return f"CASE {branches} ELSE {parts[-1]} END"
        if operation == "in":
            return f"({parts[0]} IN ({', '.join(parts[1:])}))"
        if operation in _INFIX:
            return "(" + f" {_INFIX[operation]} ".join(parts) + ")"
        if operation in _TEMPLATES:
            return _TEMPLATES[operation].format(*parts)
        return f"{operation}({', '.join(parts)})"
