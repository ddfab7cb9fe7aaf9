"""The compiled contracts on the embedded EVM, called straight and not through the store."""

import hashlib

import pytest
from eth_account import Account
from web3 import Web3

from scoretrail.contracts.artefact import artefact
from scoretrail.ledger.chain.signer import Signer
from scoretrail.ledger.formats.abi import describe_error


class Caller:
    def __init__(self, home, key):
        self._home, self._signer = home, Signer(home.chain, key)
        self.key, self.address = key, Account.from_key(key).address

    def contract(self, name):
        address = Web3.to_checksum_address(self._home.registry.addresses[name])
        return self._home.chain.web3.eth.contract(address, abi=artefact(name).abi)

    def send(self, name, function, *arguments):
        """None, or the name of the error that the transaction reverted with."""
        chain, contract = self._home.chain, self.contract(name)
        data = bytes.fromhex(contract.encode_abi(function, arguments)[2:])
        signed = self._signer.sign(contract.address, data)
        if chain.receipt(chain.web3.eth.send_raw_transaction(signed)).succeeded:
            return None
        return describe_error(name, chain.revert_data(signed)).partition("(")[0]

    def read(self, name, function, *arguments):
        return self.contract(name).functions[function](*arguments).call({"from": self.address})


@pytest.fixture
def admin(home):
    return Caller(home, bytes.fromhex(home.keys.signing_key))


@pytest.fixture
def stranger(home, admin):
    """A funded account with no role."""
    caller = Caller(home, hashlib.sha256(b"stranger").digest())
    transfer = {
        "chainId": home.chain.chain_id,
        "nonce": home.chain.web3.eth.get_transaction_count(admin.address),
        "to": caller.address,
        "value": 10**24,
        "gas": 21_000,
        "maxFeePerGas": 10**10,
        "maxPriorityFeePerGas": 0,
    }
    home.chain.web3.eth.send_raw_transaction(
        Account.sign_transaction(transfer, admin.key).raw_transaction
    )
    return caller
