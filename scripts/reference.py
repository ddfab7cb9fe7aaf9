"""Write docs/reference from the code, or check that the committed pages are current.

The pages hold the code's own help and docstrings. To change what a page says, change those.
"""

import argparse
import ast
import inspect
import json
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel

from scoretrail.api.cli.main import SECTIONS, app
from scoretrail.api.client.client import Client
from scoretrail.api.client.model import Model
from scoretrail.api.client.pages import AlternativesReport, Page, Profile, ValidationPack
from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings as Environment
from scoretrail.ledger.decisions.choices import Choices
from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.facts import Facts
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import described
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.verify.findings import FINDINGS
from scoretrail.pipeline.automl.plan import CATALOGUE, make_plan
from scoretrail.pipeline.core.settings import BUDGETS, COMMON
from scoretrail.pipeline.core.settings import Settings as Training
from scoretrail.pipeline.estimator import CreditClassifier

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "reference"
NOTICE = "<!-- Written by scripts/reference.py from the code. Do not edit it by hand. -->"

# For each heading, the module whose docstring explains that subject after its first line.
READING = {
    "Files": "ledger.tapes.opening",
    "Rows that are no loans": "ledger.tapes.layout",
    "Numbers": "ledger.tapes.numbers",
    "Dates": "ledger.tapes.dates",
    "Other values": "ledger.tapes.cells",
}
METHODS = {
    "The data profile": "pipeline.exploration.binning",
    "The test": "pipeline.evaluation.protocol",
    "The test of bins that were set by hand": "pipeline.automl.rebinning",
    "The leak screen": "pipeline.leaks.screen",
    "Leaks that show without outcomes": "pipeline.leaks.without_outcomes",
    "Features": "pipeline.features.derivation",
    "Directions": "pipeline.features.directions",
    "Free columns": "pipeline.automl.free_columns",
    "Special codes and unusual values": "pipeline.features.special_values",
    "Blanks in a monotone model": "pipeline.features.gaps",
    "Thin files": "pipeline.features.joint_gaps",
    "Small leaves": "pipeline.learners.leaves",
    "Weights of evidence and the PSI": "pipeline.core.bin_statistics",
    "Recalibration": "pipeline.recalibration",
    "Cut-offs": "pipeline.services.committee.money",
    "Monitoring": "pipeline.services.monitoring.assessment",
    "Monitoring by segment": "pipeline.services.monitoring.routing",
    "Shadow models": "pipeline.services.monitoring.shadows",
    "The conclusion of a validation": "pipeline.services.validation.conclusion",
    "Approval ratios and their drivers": "pipeline.evaluation.disparity",
    "The search for alternatives": "pipeline.services.alternatives.search",
    "What an export can read": "pipeline.export.readings",
    "The SQL export": "pipeline.export.sql",
    "The SQL of the aggregates": "pipeline.export.aggregates",
    "The outputs of an exported scorecard": "pipeline.export.scorecard",
}

# Request bodies hold these types too, but only the page on tapes describes them.
SCHEMA_TYPES = ("Schema", "Column", "Facts")

Json = dict[str, Any]
Blocks = Iterator[str]
"""Headings, paragraphs and tables, which a page sets apart with empty lines."""


def table(heads: list[str], rows: Iterable[Iterable[str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        escaped = (" ".join(cell.split()).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join([line(heads), line("---" for _ in heads), *map(line, rows)])


def code(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def link(heading: str, page: str = "") -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}]({page}#{anchor})"


def docstrings(subjects: dict[str, str], level: str) -> Blocks:
    for heading, module in subjects.items():
        _, explanation = inspect.getdoc(import_module(f"scoretrail.{module}")).split("\n\n", 1)
        yield f"{level} {heading}"
        yield explanation


def values(schema: Json) -> str:
    """What a JSON schema accepts, in a few words."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return link(name, "tapes.md" if name in SCHEMA_TYPES else "")
    if "anyOf" in schema:
        choices = [each for each in schema["anyOf"] if each.get("type") != "null"]
        return " or ".join(dict.fromkeys(map(values, choices)))
    if "enum" in schema:
        return ", ".join(map(code, schema["enum"]))
    if schema.get("type") == "array":
        return f"list of {values(schema.get('items', {}))}"
    bounds = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to"}
    stated = [f"{word} {schema[name]:,.10g}" for name, word in bounds.items() if name in schema]
    return " ".join([schema.get("type", "any value"), *stated])


def default(schema: Json) -> str:
    value = schema.get("default")
    return "" if value in (None, "", []) or isinstance(value, dict) else code(value)


def fields(schema: Json) -> str:
    """A table of an object's fields, from its JSON schema."""
    rows = [
        (
            code(name),
            values(field),
            "required" if name in schema.get("required", ()) else default(field),
            field.get("description", ""),
        )
        for name, field in schema["properties"].items()
    ]
    return table(["Field", "Takes", "Default", "Meaning"], rows)


def schema_of(model: type[BaseModel]) -> Json:
    return model.model_json_schema()


def options(command: Any, leaving_out: Iterable[str] = ()) -> list[tuple[str, str]]:
    """The rows of a command's `--help`."""
    context = command.context_class(command)
    shown = [each for each in command.get_params(context) if each.name not in leaving_out]
    records = filter(None, (each.get_help_record(context) for each in shown))
    return [(code(usage), meaning) for usage, meaning in records]


def subcommands(group: Any, words: str = "") -> Iterator[tuple[str, Any]]:
    context = group.context_class(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if hasattr(command, "list_commands"):
            yield from subcommands(command, f"{words}{name} ")
        else:
            yield words + name, command


def commands() -> Blocks:
    root = typer.main.get_command(app)
    shared = [each.name for each in root.get_params(root.context_class(root))]
    found = dict(subcommands(root))
    yield "## Commands"
    for reader, section in SECTIONS.items():
        own = [name for name in found if name.split()[0] in section]
        yield f"**{reader}:** {', '.join(map(link, own))}."
    yield "### Shared options"
    yield table(["Option", "Meaning"], options(root))
    for name, command in found.items():
        yield f"### {name}"
        yield inspect.cleandoc(command.help)
        if rows := options(command, shared):
            yield table(["Argument or option", "Meaning"], rows)


def openapi() -> Json:
    with tempfile.TemporaryDirectory() as folder, Home(Path(folder)) as home:
        return create_app(home, Environment()).openapi()


def types_in(part: Json, known: Json, found: Json) -> Json:
    """Add to `found` each type that a part of the OpenAPI document names, directly or not."""
    for name in re.findall(r"#/components/schemas/([\w-]+)", json.dumps(part)):
        if name not in found and name not in SCHEMA_TYPES:
            found[name] = known[name]
            types_in(known[name], known, found)
    return found


def route(name: str, operation: Json) -> Blocks:
    yield f"### {name}"
    yield operation.get("description", f"{operation['summary'].capitalize()}.")
    for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
        yield f"The body is {values(body['schema'])}, as `{media_type}`."
    if given := [each for each in operation.get("parameters", ()) if each["in"] != "path"]:
        properties = {each["name"]: each["schema"] for each in given}
        required = [each["name"] for each in given if each.get("required")]
        yield fields({"properties": properties, "required": required})


def routes() -> Blocks:
    document = openapi()
    operations = {
        f"{method.upper()} {path}": operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    by_roles = defaultdict(list)
    for name, operation in operations.items():
        by_roles[", ".join(operation.get("x-roles", ["No token"]))].append(link(name))
    yield "## Roles"
    yield table(["Roles", "May call"], ((who, ", ".join(may)) for who, may in by_roles.items()))
    yield "## Routes"
    yield "A server's `/openapi.json` also describes each answer."
    for name, operation in operations.items():
        yield from route(name, operation)
    yield "## Request bodies"
    bodies = {name: operation.get("requestBody") for name, operation in operations.items()}
    for name, schema in sorted(types_in(bodies, document["components"]["schemas"], {}).items()):
        yield f"### {name}"
        yield schema.get("description", "")
        yield fields(schema) if "properties" in schema else f"It takes {values(schema)}."


def commands_and_routes() -> Blocks:
    yield "The [commands](#commands) come first, then the [roles](#roles) and [routes](#routes)."
    yield from commands()
    yield from routes()


def signature(name: str, function: Any) -> str:
    """A call as a user would write it. A request's fields are listed under its command."""
    _, *given = inspect.signature(inspect.unwrap(function)).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given]
    if bare and bare[-1].name == "request":
        bare[-1] = inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)
    return code(f"{name}{inspect.Signature(bare)}")


def is_own(member: object) -> bool:
    """Whether it is one of our methods or properties. scikit-learn adds others to a class."""
    function = member.func if isinstance(member, cached_property) else member
    return getattr(function, "__module__", "").startswith("scoretrail.")


def members_of(cls: type) -> dict[str, object]:
    """`Client` is made of several classes. The other pages inherit only what `Page` lists."""
    owners = cls.__mro__ if cls is Client else [cls]
    return {name: member for owner in owners for name, member in vars(owner).items()}


def python() -> Blocks:
    yield "Import `Client` from `scoretrail.api`. Its methods return the classes that follow it."
    yield f"Import `CreditClassifier` from `{CreditClassifier.__module__}`."
    yield (
        "`**options` are the fields of the matching [route](commands.md#routes), as in "
        "`tape_date=...`. Most are named like the command's options."
    )
    for cls in (Client, Model, Page, Profile, ValidationPack, AlternativesReport, CreditClassifier):
        yield f"## {cls.__name__}"
        if cls in (Client, CreditClassifier):
            yield signature(cls.__name__, cls.__init__)
        yield inspect.cleandoc(cls.__doc__ or "")
        rows = [
            (signature(name, member) if callable(member) else code(name), member.__doc__ or "")
            for name, member in members_of(cls).items()
            if not name.startswith("_") and is_own(member)
        ]
        yield table(["Member", "Meaning"], rows)


def recipe_defaults(recipe: str) -> str:
    """The recipe's own settings, and the common ones whose default it changes."""
    plans = [make_plan(recipe, effort, 0, {}).settings for effort in BUDGETS]
    own = CATALOGUE[recipe].settings.keys() | set().union(*CATALOGUE[recipe].budgets.values())
    rows = [(code(name), *(code(plan[name]) for plan in plans)) for name in sorted(own)]
    return table(["Setting", *BUDGETS], rows)


def settings() -> Blocks:
    yield "## Environment"
    variables = schema_of(Environment)["properties"]
    yield fields({"properties": {f"SCORETRAIL_{n.upper()}": v for n, v in variables.items()}})
    yield "## Policy"
    yield "These are the keys of the TOML file that `approve --policy` takes."
    yield fields(policy := schema_of(Choices))
    for name, part in policy["$defs"].items():
        yield f"### {name}"
        yield fields(part)
    yield "## Training"
    yield "These are the keys of the TOML file that `train --settings` takes. Every recipe has:"
    training = schema_of(Training)["properties"]
    yield fields({"properties": {name: training[name] for name in COMMON}})
    yield "The defaults are those of `standard` effort. The other efforts change these:"
    changes = [
        (effort, ", ".join(code(f"{name} = {value}") for name, value in budget.items()))
        for effort, budget in BUDGETS.items()
        if budget
    ]
    yield table(["Effort", "Changes"], changes)
    yield "A recipe has one of the following only if its own table, further down, lists it."
    rows = [
        (code(name), values(field), field.get("description", ""))
        for name, field in training.items()
        if name not in COMMON
    ]
    yield table(["Field", "Takes", "Meaning"], rows)
    for recipe in CATALOGUE:
        yield f"### The defaults of {recipe}"
        yield recipe_defaults(recipe)


def constants(module: Any) -> Iterator[tuple[str, str]]:
    """Each constant of a module that has a docstring, as that docstring and its value."""
    for first, second in pairwise(ast.parse(inspect.getsource(module)).body):
        if isinstance(first, ast.Assign) and isinstance(second, ast.Expr):
            yield second.value.value, f"{getattr(module, first.targets[0].id):,}"


def facts() -> Iterator[tuple[str, str, str]]:
    for name, field in described(Facts).items():
        value = schema_of(field.annotation)["properties"]["value"]
        yield code(name), values(value), field.description or ""


def tapes() -> Blocks:
    yield "## Reading a tape"
    yield from docstrings(READING, "###")
    yield "## Limits"
    yield table(["What", "Limit"], constants(limits))
    yield "## Schema"
    yield "`portfolios schema` prints a schema as JSON, and `--schema FILE` takes it back."
    yield fields(schema_of(Schema))
    yield "### Column"
    yield fields(schema_of(Column))
    yield "### Facts"
    yield "State a fact with `--fact COLUMN.FACT=VALUE`. The value `none` takes it away."
    yield table(["Fact", "Takes", "Meaning"], facts())


def methods() -> Blocks:
    yield "## Recipes"
    for name, recipe in CATALOGUE.items():
        yield f"### {name}"
        yield inspect.getdoc(inspect.getmodule(recipe.design))
    yield from docstrings(METHODS, "##")


def findings() -> Blocks:
    yield "A check reports each problem under one of these codes, and gives the worst verdict."
    rows = [(code(name), each.verdict, each.explanation) for name, each in FINDINGS.items()]
    yield table(["Code", "Verdict", "Meaning"], rows)


PAGES = {
    "commands.md": ("Commands and routes", commands_and_routes),
    "python.md": ("The Python client", python),
    "settings.md": ("Settings", settings),
    "tapes.md": ("Tapes, schemas and facts", tapes),
    "methods.md": ("Methods", methods),
    "findings.md": ("Findings", findings),
}


def contents() -> Blocks:
    yield "\n".join(f"- [{title}]({file})" for file, (title, _) in PAGES.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if stale")
    check = parser.parse_args().check
    for file, (title, blocks) in {"README.md": ("Reference", contents), **PAGES}.items():
        text = "\n\n".join([NOTICE, f"# {title}", *filter(None, blocks())]) + "\n"
        path = FOLDER / file
        if not check:
            path.write_text(text, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != text:
            sys.exit(f"docs/reference/{file} is out of date. Run python scripts/reference.py.")


if __name__ == "__main__":
    main()
