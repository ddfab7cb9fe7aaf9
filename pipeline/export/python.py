"""A model as one Python file that needs only the standard library."""

import json

from scoretrail.pipeline.export import program, stand_ins
from scoretrail.pipeline.export.exportable import Exportable
from scoretrail.pipeline.export.inlining import inlined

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


def write(model: Exportable) -> str:
    schema = {
        "columns": [
            {name: getattr(column, name) for name in sorted(_READING)}
            for column in model.schema.columns
        ],
        "keys": model.schema.names("key"),
        "encoding": model.schema.encoding,
    }
    header = [
        f"scoretrail model {model.id}",
        "",
        "    python THIS_FILE applicants.csv > pds.csv",
        "",
        "It needs Python 3.11 or later, and no other library. It reads a CSV as `scoretrail",
        "predict` does, and prints each row's number, its key and pd, the probability of default.",
        "If a value cannot be read, it names the row and the column, prints no PD, and exits with",
        "2. Its options are under --help. The file needs these columns:",
        *model.inputs(),
    ]
    parts = [
        "\n".join(f"# {line}".rstrip() for line in header),
        inlined(program.__name__, program.main.__name__, stand_ins.__name__),
        f"MODEL_ID = {model.id!r}",
        f"SCHEMA = {_literal(schema)}",
        f"MODEL = {_literal(model.spec.model_dump(mode='json'))}",
        'if __name__ == "__main__":\n    main(MODEL, SCHEMA)\n',
    ]
    return "\n\n\n".join(parts)


def _literal(document: object) -> str:
    """JSON in a string, because Python takes long to compile a forest's numbers."""
    text = json.dumps(document, separators=(",", ":"))
    lines = (f"    {text[start : start + _WIDTH]!r}\n" for start in range(0, len(text), _WIDTH))
    return f"(\n{''.join(lines)})"
