"""The installation's account, which deploys the registries and signs every transaction."""

import rlp
from eth_account import Account
from eth_hash.auto import keccak
from web3 import Web3

from scoretrail.contracts.artefact import NAMES
from scoretrail.ledger.chain.embedded import EmbeddedChain
from scoretrail.ledger.formats.blocks import Registry

# Enough for the largest batch. Only used gas is paid for, and an estimate costs eight executions.
_GAS = 30_000_000


class Signer:
    def __init__(self, chain: EmbeddedChain, private_key: bytes) -> None:
        self._chain = chain
        self._account = Account.from_key(private_key)

    def nonce(self) -> int:
        return self._chain.web3.eth.get_transaction_count(self._account.address)

    def sign(self, to: str | None, data: bytes) -> bytes:
        """The account's next transaction; with no address it deploys `data`."""
        transaction = {
            "chainId": self._chain.chain_id,
            "nonce": self.nonce(),
            "to": Web3.to_checksum_address(to) if to else b"",
            "data": data,
            "gas": _GAS,
            "maxFeePerGas": 2 * self._chain.base_fee(),
            "maxPriorityFeePerGas": 0,
        }
        return bytes(self._account.sign_transaction(transaction).raw_transaction)

    def deploy(self) -> Registry:
        """Start the chain and deploy the registries, or finish doing so after a crash."""
        admin = bytes.fromhex(self._account.address[2:])
        registry = Registry(
            chain_id=self._chain.chain_id,
            genesis=self._chain.begin(admin).hex(),
            admin=admin.hex(),
            addresses={
                name: keccak(rlp.encode([admin, nonce]))[12:].hex()
                for nonce, name in enumerate(NAMES)
            },
        )
        for name in NAMES[self.nonce() :]:
            self._chain.web3.eth.send_raw_transaction(self.sign(None, registry.creation_code(name)))
        return registry
