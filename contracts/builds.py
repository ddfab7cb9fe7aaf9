"""The compiled contracts that ship with the package.

A new home deploys the builds in `compiled`. Each of its subfolders keeps those of a release, since
a home goes on using the code that it deployed.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, get_args

ContractName = Literal["RecordRegistry", "ModelRegistry", "DecisionRegistry"]
# In the order of deployment: each is given the address of the one before it.
NAMES: tuple[ContractName, ...] = get_args(ContractName)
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
    builds = map(_read, COMPILED.rglob(f"{name}.json"))
    return next((build for build in builds if build.code == code), None)


@cache
def _read(path: Path) -> Build:
    compiled = json.loads(path.read_bytes())
    return Build(compiled["abi"], bytes.fromhex(compiled["bytecode"]))
