"""The embedded machine makes the very blocks that py-evm makes with none of our changes."""

import random
from contextlib import closing

import pytest
from eth.vm import opcode_values as op
from eth.vm.forks.cancun.state import CancunState

from scoretrail.ledger.chain.connection import Fees
from scoretrail.ledger.chain.embedded import EmbeddedChain
from scoretrail.ledger.chain.signing import signed_transaction
from scoretrail.ledger.chain.vm import EmbeddedVM
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.ethereum import contract_address, succeeded
from scoretrail.ledger.formats.signatures import address_of

KEY, CHAIN_ID, TIME = bytes(range(32)), 7, 1_700_000_000
COUNTER, DEPTH, TURNS = 1000, 8, 6


def push(number, size=None):
    size = (number.bit_length() + 7) // 8 if size is None else size
    return [op.PUSH0 + size, *number.to_bytes(size)]


TURN = [*push(COUNTER), op.MLOAD]
GIVEN = [*TURN, *push(5), op.SHL, op.CALLDATALOAD]
"""This turn's word of the call's data, which is 0, 1 or 2."""
KEEP = [op.SWAP1, *push(33), op.MUL, op.ADD]
"""Mixes the top of the stack into the word below it."""
LOG = (*push(COUNTER), op.PUSH0, op.LOG0)


def looped(body, ending=(op.STOP,), shown=LOG):
    """`body(place)` runs once a turn. Then the top of the stack and the memory are logged."""
    code = [*push(TURNS), *push(COUNTER), op.MSTORE]
    for number in range(DEPTH):
        code += push(7**number)
    start = len(code)
    code += [op.JUMPDEST, *body(start + 1)]
    code += [*push(1), *TURN, op.SUB, op.DUP1, *push(COUNTER), op.MSTORE, *push(start), op.JUMPI]
    for place in range(DEPTH):
        code += [*push(200 + 32 * place), op.MSTORE]
    return bytes([*code, *shown, *ending])


def calling_itself(call, ending):
    """The inner call has no data. It takes the same slots before the outer call does."""

    def body(place):
        arguments = [op.PUSH0] * (5 if call == op.CALL else 4)
        inner = [*arguments, op.ADDRESS, *push(400_000), call, *KEEP]
        skip = [op.CALLDATASIZE, op.ISZERO, *push(place + 6 + len(inner), 2), op.JUMPI]
        write = [*TURN, op.SLOAD, *push(1), op.ADD, *TURN, op.SSTORE]
        return [*skip, *inner, op.JUMPDEST, *write]

    outer = len(looped(body, (), ())) + 5 + len(ending)
    return looped(body, LOG, [op.CALLDATASIZE, *push(outer, 2), op.JUMPI, *ending, op.JUMPDEST])


def at_random(seed):
    """Reads and writes of four slots, some of which follow the call's data."""
    rng, body = random.Random(seed), []
    for _ in range(8):
        slot, value = (rng.choice([GIVEN, push(rng.randrange(4))]) for _ in range(2))
        large = [*push(rng.getrandbits(256)), *slot, op.SSTORE]
        body += rng.choice([[*slot, op.SLOAD, *KEEP], [*value, *slot, op.SSTORE], large])
    return looped(lambda _: body, rng.choice([[op.STOP], [op.CALLER, op.SELFDESTRUCT]]))


PROGRAMS = {
    "storage": [
        looped(lambda _, read=read, again=again: [*read, *GIVEN, *TURN, op.SSTORE, *again])
        for read in ([], [*TURN, op.SLOAD, *KEEP])
        for again in ([], [*push(1), *TURN, op.SSTORE], [op.PUSH0, *TURN, op.SSTORE])
    ],
    "inner calls": [
        calling_itself(op.CALL, [op.STOP]),
        calling_itself(op.CALL, [op.PUSH0, op.PUSH0, op.REVERT]),
        calling_itself(op.STATICCALL, [op.STOP]),
    ],
    "random": [at_random(seed) for seed in range(12)],
}


def deploying(code):
    opening = [*push(len(code), 2), op.DUP1, *push(10), op.PUSH0, op.CODECOPY, op.PUSH0, op.RETURN]
    return bytes(opening) + code


def started(path):
    replica = EmbeddedChain(path, CHAIN_ID)
    replica.machine.begin(address_of(KEY), TIME)
    return closing(replica)


def signed(nonce, to, data, gas=3_000_000):
    return signed_transaction(KEY, CHAIN_ID, nonce, Fees(0, 0), gas, to, data)


def blocks_of(path, programs):
    """Each program runs as creation code, and as a contract with much gas and with little."""
    rng, nonce = random.Random(0), 0
    with started(path) as replica:
        for code in programs:
            calls = [(b"", code), (b"", deploying(code))]
            to = bytes.fromhex(contract_address(address_of(KEY), nonce + 1))
            for gas in (3_000_000, 3_000_000, 3_000_000, rng.randrange(25_000, 60_000)):
                data = b"".join(rng.randrange(3).to_bytes(32) for _ in range(TURNS + 1))
                calls.append((to, data, gas))
            transactions = [signed(nonce + n, *call) for n, call in enumerate(calls)]
            for block in (transactions[:4], transactions[4:]):
                replica.machine.mine(block, TIME)
            nonce += len(calls)
        return [replica.block_hash(number) for number in range(replica.head()[0] + 1)]


@pytest.mark.filterwarnings("ignore:SELFDESTRUCT")
@pytest.mark.parametrize("kind", PROGRAMS)
def test_programs_leave_the_same_state_logs_and_gas(tmp_path, monkeypatch, kind):
    ours = blocks_of(tmp_path / "ours", PROGRAMS[kind])
    monkeypatch.setattr(EmbeddedVM, "_state_class", CancunState)
    assert ours == blocks_of(tmp_path / "theirs", PROGRAMS[kind])


def test_a_slot_whose_node_is_gone_does_not_read_as_empty(tmp_path):
    counting = bytes([op.PUSH0, op.SLOAD, *push(1), op.ADD, op.PUSH0, op.SSTORE])
    to = bytes.fromhex(contract_address(address_of(KEY), 0))
    with started(tmp_path / "chain") as replica:
        replica.machine.mine([signed(0, b"", deploying(counting))], TIME)
        replica.machine.mine([signed(1, to, b"")], TIME)
        assert all(map(succeeded, replica.raw_block(2).receipts))
        with replica.machine.loaded() as loaded:
            root = loaded.get_vm().state._account_db._get_storage_root(to)
        replica.execute("DELETE FROM kv WHERE key = ?", (root,))
        with pytest.raises(IntegrityFailure, match="chain-broken"):
            replica.machine.mine([signed(2, to, b"")], TIME)
        assert replica.head()[0] == 2
