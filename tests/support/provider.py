"""web3 over the embedded chain, for tests that call the contracts as any client would."""

import time

from eth_hash.auto import keccak
from eth_tester import EthereumTester, PyEVMBackend
from eth_tester.exceptions import TransactionFailed
from web3 import EthereumTesterProvider, Web3

from scoretrail.ledger.chain.machine import execute


def web3_of(chain):
    return Web3(_Provider(chain.machine), middleware=[])


class _Backend(PyEVMBackend):
    def __init__(self):
        self.account_keys = ()

    def call(self, transaction, block_number="latest"):
        """Free of charge, so that the caller needs no funded account."""
        header = self.chain.get_canonical_head()
        if isinstance(block_number, int):
            header = self.chain.get_canonical_block_header_by_number(block_number)
        result = execute(
            self.chain.get_vm(header), transaction["from"], transaction["to"], transaction["data"]
        )
        if result.is_error:
            raise TransactionFailed(result.output)
        return result.output


class _Provider(EthereumTesterProvider):
    def __init__(self, machine):
        self._machine, self._backend = machine, _Backend()
        super().__init__(EthereumTester(self._backend))

    def make_request(self, method, params):
        if method == "eth_chainId":
            return {"id": 0, "jsonrpc": "2.0", "result": self._machine.chain_id}
        if method == "eth_sendRawTransaction":
            signed = bytes.fromhex(params[0][2:])
            self._machine.mine([signed], int(time.time()))
            return {"id": 0, "jsonrpc": "2.0", "result": f"0x{keccak(signed).hex()}"}
        with self._machine.loaded() as self._backend.chain:
            return super().make_request(method, params)
