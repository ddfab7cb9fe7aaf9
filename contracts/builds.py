"""The compiled contracts that ship with the package.

A new home deploys the builds in `compiled`. Each of its subfolders keeps those of a release, since
a home goes on using the registries that it deployed, and its chain keeps the code that ran.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Final, Literal, get_args

RegistryName = Literal["RecordRegistry", "ModelRegistry", "DecisionRegistry"]
# In the order of deployment: each is given the address of the one before it.
NAMES: tuple[RegistryName, ...] = get_args(RegistryName)
GENERAL: Final = "GeneralEntry"
"""It is never deployed. Its creation code runs once for each general entry."""
ContractName = Literal[RegistryName, "GeneralEntry"]
COMPILED = Path(__file__).parent / "compiled"


@dataclass(frozen=True, eq=False)
class Build:
    abi: list[Any]
    bytecode: bytes

    @cached_property
    def code(self) -> str:
        """The hash by which a registry names this build."""
        return sha256(self.bytecode).hexdigest()


def current_build(name: ContractName) -> Build:
    return _read(COMPILED / f"{name}.json")


@cache
def build_with_code(name: ContractName, code: str) -> Build | None:
    return next((build for build in released_builds(name) if build.code == code), None)


def released_builds(name: ContractName) -> list[Build]:
    """The current one is among them."""
    return _builds_in(COMPILED, name)


@cache
def _builds_in(folder: Path, name: ContractName) -> list[Build]:
    return [_read(path) for path in folder.rglob(f"{name}.json")]


@cache
def _read(path: Path) -> Build:
    compiled = json.loads(path.read_bytes())
    return Build(compiled["abi"], bytes.fromhex(compiled["bytecode"]))
