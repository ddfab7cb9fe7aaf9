"""A model as one Python file that needs only the standard library.

The file is scoretrail's own source files, one after another, and then the model and its schema as
JSON. So it reads a CSV with the very code that `predict` reads it with, and scores it with the
reference scorer. Only those files' imports of each other and of chardet are left out.
"""

import inspect
import json
import re
from importlib import import_module

from scoretrail.pipeline.export import aggregates
from scoretrail.pipeline.export.exportable import Exportable

_MODULES = (
    "pipeline.export.stand_ins",
    "ledger.formats.reference_scorer",
    "ledger.messages",
    "ledger.errors",
    "ledger.formats.values",
    "ledger.tapes.limits",
    "ledger.tapes.cells",
    "ledger.tapes.numbers",
    "ledger.tapes.plain",
    "ledger.tapes.dates",
    "ledger.tapes.date_formats",
    "ledger.tapes.headers",
    "ledger.tapes.survey",
    "ledger.tapes.sums",
    "ledger.tapes.packing",
    "ledger.tapes.text",
    "ledger.tapes.layout",
    "ledger.tapes.tape",
    "ledger.tapes.columns",
    "ledger.tapes.rows",
    "ledger.tapes.writer",
    "pipeline.export.program",
)
"""Each comes after those that it uses. They share one namespace, so no two may define one name."""
_IMPORTED_WHOLE = ("limits", "plain")
_LEFT_OUT = re.compile(
    r"^(from scoretrail\S+ import (\([^)]*\)|.*)| *import chardet\b.*)\n", re.MULTILINE
)
_READING = {
    "name",
    "type",
    "role",
    "aliases",
    "special",
    "missing",
    "unit",
    "percent",
    "date_format",
    "dates_as",
    "last_century",
}
_WIDTH = 4000
_SQL_OPTION = "--aggregates-sql"


def write(model: Exportable) -> str:
    schema = {
        "columns": [
            {name: getattr(column, name) for name in sorted(_READING)}
            | (
                {"aliases": [given]}
                if (given := model.given_as(column.name)) != column.name
                else {}
            )
            for column in model.schema.columns
        ],
        "keys": model.schema.names("key"),
        "encoding": model.schema.encoding,
    }
    header = [
        f"scoretrail model {model.id}",
        *model.notes,
        "",
        "    python THIS_FILE applicants.csv > pds.csv",
        "",
        "It needs Python 3.11 or later, and no other library. It reads a CSV as `scoretrail",
        "predict` does, and prints each row's number, its key and pd, the probability of default.",
        "If a value cannot be read, it names the row and the column, prints no PD, and exits with",
        "2. Its options are under --help. The file needs these columns:",
        *model.inputs(),
        *model.about_aggregates(f"printed by `python THIS_FILE {_SQL_OPTION}`"),
        "",
        "The part reference_scorer.py computes the PD from MODEL, which is at the end. The other",
        "parts read the CSV.",
    ]
    parts = [
        "\n".join(f"# {line}".rstrip() for line in header),
        *map(_source, _MODULES),
        f"MODEL_ID = {model.id!r}",
        f"SCHEMA = {_literal(schema)}",
        f"MODEL = {_literal(model.spec.model_dump(mode='json'))}",
        _ending(model),
    ]
    return "\n\n\n".join(parts)


def _ending(model: Exportable) -> str:
    if not model.spec.aggregates:
        return 'if __name__ == "__main__":\n    main(MODEL, SCHEMA)\n'
    lines = aggregates.carried(model).splitlines(keepends=True)
    query = "".join(f"    {line!r}\n" for line in lines)
    return (
        f"AGGREGATES_SQL = (\n{query})\n\n\n"
        'if __name__ == "__main__":\n'
        f"    if sys.argv[1:] == [{_SQL_OPTION!r}]:\n"
        "        sys.stdout.buffer.write(AGGREGATES_SQL.encode())\n"
        "    else:\n"
        "        main(MODEL, SCHEMA)\n"
    )


def _source(module: str) -> str:
    source = _LEFT_OUT.sub("", inspect.getsource(import_module(f"scoretrail.{module}")))
    if (name := module.rpartition(".")[2]) in _IMPORTED_WHOLE:
        source += f"\n\n{name} = SimpleNamespace(**globals())"
    return f"# {'=' * 20} {module.replace('.', '/')}.py {'=' * 20}\n{source.rstrip()}"


def _literal(document: object) -> str:
    """JSON in a string, because Python takes long to compile a forest's numbers."""
    text = json.dumps(document, separators=(",", ":"))
    lines = (f"    {text[start : start + _WIDTH]!r}\n" for start in range(0, len(text), _WIDTH))
    return f"(\n{''.join(lines)})"
