"""What stands in for eth-account and for py_ecc, so that a writing command starts quickly."""

import subprocess
import sys

from eth_account import Account
from hypothesis import given, settings
from hypothesis import strategies as st

from scoretrail.ledger.chain.connection import Fees
from scoretrail.ledger.chain.signing import signed_transaction

_ADDS_TWO_POINTS = """
import pathlib, sys
from scoretrail.ledger.home import Home

with Home(pathlib.Path(sys.argv[1])) as home:
    machine = home.chain.machine
    assert not {"py_ecc", "web3", "eth_account"} & sys.modules.keys()
    generator = (1).to_bytes(32) + (2).to_bytes(32)
    with machine.loaded() as chain:
        curve, sender = (6).to_bytes(20), bytes(20)
        call = chain.get_vm().execute_bytecode(
            sender, 0, 100_000, curve, sender, 0, generator * 2, b""
        )
    from py_ecc import bn128

    assert call.output == b"".join(each.n.to_bytes(32) for each in bn128.double(bn128.G1))
"""
_numbers = st.integers(0, 2**60)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 2**255), st.tuples(*[_numbers] * 5), st.booleans(), st.binary())
def test_a_transaction_is_signed_as_eth_account_signs_it(secret, numbers, deploys, data):
    (chain_id, nonce, most, tip, gas), key = numbers, secret.to_bytes(32)
    to = b"" if deploys else bytes(range(20))
    fields = {"chainId": chain_id, "nonce": nonce, "gas": gas, "to": to, "data": data}
    fields |= {"maxFeePerGas": most, "maxPriorityFeePerGas": tip}
    expected = Account.sign_transaction(fields, key).raw_transaction
    assert signed_transaction(key, chain_id, nonce, Fees(most, tip), gas, to, data) == expected


def test_the_curves_are_imported_only_when_a_contract_calls_them(tmp_path):
    subprocess.run([sys.executable, "-c", _ADDS_TWO_POINTS, tmp_path / "home"], check=True)
