"""The rules of the source tree that import-linter has no contract for."""

import ast
import importlib
import re
import sys
import tomllib
from importlib import metadata
from string import Formatter

from support.tools import ROOT

FOLDERS = ("api", "contracts", "ledger", "pipeline")
SOURCES = {
    ".".join(("scoretrail", *path.relative_to(ROOT).with_suffix("").parts)): path
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*.py")
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCES else node.module for name in names)


def is_public(module):
    package, _, name = module.rpartition(".")
    return name in importlib.import_module(package).__all__


def test_the_ways_in_import_only_public_modules_and_touch_no_store():
    for name, path in SOURCES.items():
        if name.startswith("scoretrail.api."):
            own = ("scoretrail.api", name.rpartition(".")[0])
            others = [m for m in imported(path) if m in SOURCES and m.rpartition(".")[0] not in own]
            assert [module for module in others if not is_public(module)] == [], name
            assert not re.search(
                r"\.(database\.(reading|writing)|relay|artefacts)\b[.(]", path.read_text()
            ), name


def test_each_package_opens_with_its_rules_and_lists_names_that_exist():
    for name in (name.removesuffix(".__init__") for name in SOURCES if name.endswith("__init__")):
        package = importlib.import_module(name)
        assert "\n\n" in package.__doc__, name
        absent = [each for each in package.__all__ if f"{name}.{each}" not in SOURCES]
        assert all(hasattr(package, each) for each in absent), name


def test_no_string_below_the_ways_in_names_a_flag():
    """A `Message` refers to the field. Only other programs have their flags written out."""
    flag, programs = re.compile(r"(?<![\w-])--[a-z]"), ("createdb ", "scoretrail-verify ")
    found = [
        (name, node.value)
        for name, path in SOURCES.items()
        if name.startswith(("scoretrail.ledger.", "scoretrail.pipeline."))
        if not name.startswith("scoretrail.pipeline.export.")  # An export is a program too.
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and flag.search(str(node.value))
        if not any(program in node.value for program in programs)
    ]
    assert found == []


def test_a_messages_template_is_a_literal_whose_names_all_have_values():
    """A user's text in a template could hold braces, and a slip would show only in a refusal."""
    calls = [
        node
        for name, path in SOURCES.items()
        if name != "scoretrail.ledger.errors"  # It passes on the template of `BadInput.of`.
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("Message", "BadInput.of")
    ]
    assert len(calls) > 50
    for call in calls:
        names = {name for _, name, _, _ in Formatter().parse(ast.literal_eval(call.args[0]))}
        values = {name for name in names if name and not name.startswith(("option.", "switch."))}
        if ast.unparse(call.func) == "BadInput.of":
            call.keywords = [keyword for keyword in call.keywords if keyword.arg != "field"]
        assert values == {keyword.arg for keyword in call.keywords}, ast.unparse(call)


def test_every_library_that_is_imported_is_declared():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.match(r"[\w-]+", each)[0] for each in declared} | {"xgboost-cpu", "scoretrail"}
    lines = (
        re.findall(r"^ *(?:from|import) (\w+)(?=[. ]\S*.*import|$|\.| as)", p.read_text(), re.M)
        for p in SOURCES.values()
    )
    owners = metadata.packages_distributions()
    used = {module for found in lines for module in found} & owners.keys() - sys.stdlib_module_names
    assert len(used) > 40
    assert {owners[module][0].lower().replace("_", "-") for module in used} - names == set()


def test_the_verifier_has_the_products_version_and_its_bounds_on_libraries():
    whole, alone = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "scripts/verifier")
    )
    assert alone["version"] == whole["version"]
    assert {each for each in alone["dependencies"] if "[" not in each} < set(whole["dependencies"])
