"""Each write refuses an account without its role, and every error is told and tested."""

import re
from pathlib import Path

import pytest
from web3 import Web3

from scoretrail.contracts.builds import COMPILED, NAMES, current_build

SOURCES = {path.stem: path.read_text() for path in COMPILED.parent.glob("*.sol")}
ADMINS = {"admitProvider", "admitModeller", "enrolValidator", "dismissValidator"}
WORKERS = dict(zip(NAMES, ("PROVIDER_ROLE", "MODELLER_ROLE", "OPERATOR_ROLE"), strict=True))
WRITES = [
    pytest.param(name, entry, id=f"{name}.{entry['name']}")
    for name in NAMES
    for entry in current_build(name).abi
    if entry.get("stateMutability") == "nonpayable"
    and entry.get("name") not in (None, "renounceRole")
]
ERRORS = [
    (name, error) for name in SOURCES for error in re.findall(r"error (\w+)\(", SOURCES[name])
]


def plain(type, address):
    if type.endswith("[]"):
        return []
    return {"address": address, "bool": False, "bytes": b"", "bytes32": bytes(32)}.get(type, 0)


@pytest.mark.parametrize(("name", "entry"), WRITES)
def test_a_write_needs_its_own_role_and_no_other_will_do(admin, stranger, name, entry):
    roles = {
        "admin": bytes(32),
        **{n: Web3.keccak(text=n) for n in (WORKERS[name], "VALIDATOR_ROLE")},
    }
    needed = "admin" if entry["name"] in {*ADMINS, "grantRole", "revokeRole"} else WORKERS[name]
    call = name, entry["name"], *(plain(each["type"], admin.address) for each in entry["inputs"])
    for role in roles.keys() - {needed}:
        assert admin.send(name, "grantRole", roles[role], stranger.address) is None
    assert stranger.send(*call) == "AccessControlUnauthorizedAccount"
    admin.send(name, "grantRole", roles[needed], stranger.address)
    assert stranger.send(*call) != "AccessControlUnauthorizedAccount"


@pytest.mark.parametrize(("name", "error"), ERRORS)
def test_an_error_says_when_it_is_raised_and_has_a_test(name, error):
    assert re.search(rf"/// @notice .+\n    error {error}\(", SOURCES[name])
    file = re.sub("(?=[A-Z])", "_", name).lower()
    assert f'"{error}"' in Path(__file__).with_name(f"test{file}.py").read_text()
