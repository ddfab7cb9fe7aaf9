"""Compile the contracts into contracts/compiled, or check that the committed files are current.

Run `npm install --prefix scripts/solc` first.
"""

import argparse
import json
import sys
from pathlib import Path

import solcx

TOOLS = Path(__file__).resolve().parent / "solc"
SOURCES = TOOLS.parent.parent / "contracts"
CONTRACTS = ("RecordRegistry", "ModelRegistry")
LIBRARY = (
    "access/AccessControl.sol",
    "access/IAccessControl.sol",
    "utils/Context.sol",
    "utils/introspection/ERC165.sol",
    "utils/introspection/IERC165.sol",
)
SETTINGS = {
    "evmVersion": "cancun",  # The compiler's default is newer than py-evm.
    "metadata": {"bytecodeHash": "none"},  # Otherwise a comment changes the bytecode.
    "optimizer": {"enabled": True, "runs": 100_000},
    "viaIR": True,
    "outputSelection": {"*": {"*": ["abi", "evm.bytecode.object"]}},
}


def compiled(solc: Path) -> dict[Path, str]:
    """The text of each artefact."""
    files = {path.name: path for path in SOURCES.glob("*.sol")}
    for name in (f"@openzeppelin/contracts/{name}" for name in LIBRARY):
        files[name] = TOOLS / "node_modules" / name
    sources = {name: {"content": files[name].read_text("utf-8")} for name in sorted(files)}
    output = solcx.compile_standard(
        {"language": "Solidity", "sources": sources, "settings": SETTINGS}, solc_binary=solc
    )
    artefacts = {}
    for name in CONTRACTS:
        contract = output["contracts"][f"{name}.sol"][name]
        artefact = {"abi": contract["abi"], "bytecode": contract["evm"]["bytecode"]["object"]}
        artefacts[SOURCES / "compiled" / f"{name}.json"] = json.dumps(artefact, indent=1) + "\n"
    return artefacts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail on a difference")
    parser.add_argument("--solc", type=Path, default=TOOLS / "solc", help="a native compiler")
    arguments = parser.parse_args()
    for path, text in compiled(arguments.solc).items():
        if not arguments.check:
            path.write_text(text, "utf-8")
        elif path.read_text("utf-8") != text:
            sys.exit(f"{path.name} differs from its source. Run scripts/compile_contracts.py.")


if __name__ == "__main__":
    main()
