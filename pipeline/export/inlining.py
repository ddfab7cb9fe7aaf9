"""One function and all the definitions that it uses, as the source of a single module.

So a Python export reads a file with the very code that `predict` reads it with.
"""

import ast
import builtins
import inspect
import sys
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module

_OWN = "scoretrail."
Origin = tuple[str, str | None]
"""A module, and one of its names or None for the module itself."""


class _Module:
    def __init__(self, name: str) -> None:
        self.body = ast.parse(inspect.getsource(import_module(name))).body
        self.imports: dict[str, Origin] = {}
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        for statement in self.body:
            match statement:
                case ast.Import(names=names):
                    self.imports |= {each.asname or each.name: (each.name, None) for each in names}
                case ast.ImportFrom(module=str(module), names=names):
                    for each in names:
                        self.imports[each.asname or each.name] = _origin(module, each.name)
                case ast.FunctionDef(name=defined) | ast.ClassDef(name=defined):
                    self.definitions[defined].append(statement)
                case (
                    ast.Assign(targets=[target])
                    | ast.AnnAssign(target=target)
                    | ast.AugAssign(target=target)
                ):
                    for node in ast.walk(target):
                        if isinstance(node, ast.Name):
                            self.definitions[node.id].append(statement)


def _origin(module: str, name: str) -> Origin:
    is_module = module.startswith(_OWN) and f"{module}.{name}" in sys.modules
    return (f"{module}.{name}", None) if is_module else (module, name)


class _Inliner(ast.NodeTransformer):
    def __init__(self, stand_ins: str) -> None:
        self.names: dict[Origin, str] = {}
        self.modules = {stand_ins: _Module(stand_ins)}
        self.needs: dict[str, dict[str, None]] = defaultdict(dict)
        self.used: set[ast.stmt] = set()
        self._stand_ins, self._within = stand_ins, list[str]()

    def include(self, origin: Origin) -> str:
        """Returns its name in the single module."""
        module, name = origin
        if (name or module) in self.modules[self._stand_ins].definitions:
            module, name = origin = self._stand_ins, name or module
        is_own = module.startswith(_OWN)
        if is_own:
            if module not in self.modules:
                self.modules[module] = _Module(module)
            if name in self.modules[module].imports:
                return self.include(self.modules[module].imports[name])
            self.needs[module] |= {}
            if self._within and self._within[-1] != module:
                self.needs[self._within[-1]][module] = None
        elif module.partition(".")[0] not in sys.stdlib_module_names:
            raise LookupError(f"{self._within[-1]} uses {module}, which needs a stand-in.")
        if origin not in self.names:
            free = name or module
            while free in self.names.values() or hasattr(builtins, free):
                free += "_"
            self.names[origin] = free
            if is_own:
                self._define(module, str(name), free)
        return self.names[origin]

    def _define(self, module: str, name: str, renamed: str) -> None:
        self._within.append(module)
        for statement in self.modules[module].definitions[name]:
            if statement not in self.used:
                self.used.add(statement)
                self.visit(statement)
                if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                    statement.name = renamed
        self._within.pop()

    def _renamed(self, name: str) -> str:
        """A local name that hides one of its module's is renamed with it."""
        module = self.modules[self._within[-1]]
        is_global = name in module.imports or name in module.definitions
        return self.include((self._within[-1], name)) if is_global else name

    def visit_Name(self, node: ast.Name) -> ast.AST:
        node.id = self._renamed(node.id)
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.arg = self._renamed(node.arg)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name):
            module, name = self.modules[self._within[-1]].imports.get(node.value.id, ("", None))
            if module.startswith(_OWN) and name is None:
                return ast.Name(self.include((module, node.attr)))
        return self.generic_visit(node)


@cache
def inlined(module: str, function: str, stand_ins: str) -> str:
    """A name that the module `stand_ins` defines takes the place of any other of that name."""
    inliner = _Inliner(stand_ins)
    inliner.include((module, function))
    imports = (
        (f"from {source} import {name}" if name else f"import {source}")
        + f" as {renamed}" * (renamed != (name or source))
        for (source, name), renamed in inliner.names.items()
        if not source.startswith(_OWN)
    )
    parts = ["\n".join(sorted(imports))]
    for name in TopologicalSorter(inliner.needs).static_order():
        body = [each for each in inliner.modules[name].body if each in inliner.used]
        parts.append(f"# {name.removeprefix(_OWN)}\n" + ast.unparse(ast.Module(body, [])))
    return "\n\n\n".join(parts)
