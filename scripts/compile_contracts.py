"""Compile the contracts into contracts/compiled, or check that the committed files are current.

Run `npm install --prefix scripts/solc` first.
"""

import argparse
import json
import posixpath
import re
import sys
from pathlib import Path

import solcx

TOOLS = Path(__file__).resolve().parent / "solc"
SOURCES = TOOLS.parent.parent / "contracts"
CONTRACTS = ("RecordRegistry", "ModelRegistry", "DecisionRegistry", "GeneralEntry")
SETTINGS = {
    "evmVersion": "cancun",  # The compiler's default is newer than py-evm.
    "metadata": {"bytecodeHash": "none"},  # Otherwise a comment changes the bytecode.
    "optimizer": {"enabled": True, "runs": 100_000},
    "viaIR": True,
    "outputSelection": {"*": {"*": ["abi", "evm.bytecode.object"]}},
}


def gather(name: str, own: Path, sources: dict[str, dict[str, str]]) -> None:
    """Add a file and all that it imports, so that the compiler needs no file system."""
    if name not in sources:
        folder = TOOLS / "node_modules" if name.startswith("@") else own
        sources[name] = {"content": (folder / name).read_text("utf-8")}
        for target in re.findall(r'^import .*"(.+)";', sources[name]["content"], re.MULTILINE):
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
            gather(beside if target.startswith(".") else target, own, sources)


def compiled(solc: Path, own: Path) -> dict[Path, str]:
    """The text of each artefact."""
    sources: dict[str, dict[str, str]] = {}
    for name in CONTRACTS:
        gather(f"{name}.sol", own, sources)
    output = solcx.compile_standard(
        {"language": "Solidity", "sources": sources, "settings": SETTINGS}, solc_binary=solc
    )
    artefacts = {}
    for name in CONTRACTS:
        contract = output["contracts"][f"{name}.sol"][name]
        artefact = {"abi": contract["abi"], "bytecode": contract["evm"]["bytecode"]["object"]}
        artefacts[own / "compiled" / f"{name}.json"] = json.dumps(artefact, indent=1) + "\n"
    return artefacts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail on a difference")
    parser.add_argument("--solc", type=Path, default=TOOLS / "solc", help="a native compiler")
    parser.add_argument("--sources", type=Path, default=SOURCES, help="the folder to compile")
    arguments = parser.parse_args()
    for path, text in compiled(arguments.solc, arguments.sources).items():
        if not arguments.check:
            path.write_text(text, "utf-8")
        elif path.read_text("utf-8") != text:
            sys.exit(f"{path.name} differs from its source. Run scripts/compile_contracts.py.")


if __name__ == "__main__":
    main()
