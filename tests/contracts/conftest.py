"""The compiled contracts on the embedded EVM, called straight and not through the store."""

import hashlib

import pytest
from eth_account import Account
from eth_hash.auto import keccak
from web3 import Web3

from scoretrail.contracts.builds import current_build
from scoretrail.ledger.chain.signing import signed_transaction
from scoretrail.ledger.formats.abi import describe_error
from support.provider import web3_of


class Caller:
    def __init__(self, home, key):
        self._home = home
        self.key, self.address = key, Account.from_key(key).address

    def contract(self, name):
        address = Web3.to_checksum_address(self._home.registry.addresses[name])
        return web3_of(self._home.chain).eth.contract(address, abi=current_build(name).abi)

    def send(self, name, function, *arguments):
        """None, or the name of the error that the transaction reverted with."""
        chain, contract = self._home.chain, self.contract(name)
        data = bytes.fromhex(contract.encode_abi(function, arguments)[2:])
        sender, to = self.address[2:], contract.address[2:]
        nonce = chain.nonce(sender)
        signed = signed_transaction(
            self.key, chain.chain_id, nonce, chain.fees(), 10**7, bytes.fromhex(to), data
        )
        chain.send(signed)
        [receipt] = chain.receipts([keccak(signed)]).values()
        if receipt.succeeded:
            return None
        return describe_error(current_build(name), chain.revert_data(sender, to, data)).partition(
            "("
        )[0]

    def read(self, name, function, *arguments):
        return self.contract(name).functions[function](*arguments).call({"from": self.address})


@pytest.fixture
def admin(home):
    return Caller(home, bytes.fromhex(home.keys.signing_keys[0]))


@pytest.fixture
def stranger(home):
    """An account with no role."""
    return Caller(home, hashlib.sha256(b"stranger").digest())
