"""The compiled contracts that ship with the package."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal, get_args

Name = Literal["RecordRegistry", "ModelRegistry", "DecisionRegistry"]
# In the order of deployment: each is given the address of the one before it.
NAMES: tuple[Name, ...] = get_args(Name)


@dataclass(frozen=True)
class Artefact:
    abi: list[Any]
    bytecode: bytes


@cache
def artefact(name: Name) -> Artefact:
    path = files("scoretrail.contracts") / "compiled" / f"{name}.json"
    compiled = json.loads(path.read_bytes())
    return Artefact(compiled["abi"], bytes.fromhex(compiled["bytecode"]))
