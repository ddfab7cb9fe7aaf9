"""Runs a contract's loops as Python functions.

py-evm spends two microseconds on each instruction, and amending one record takes hundreds, most of
which only move words about the stack. So once a call has often come to one place, the instructions
from there on become one function, a *trace*, in which the stack is local variables.

A trace knows arithmetic, memory, jumps and the usual uses of storage, and nothing of what any
contract is for. The prices of gas and all else remain py-evm's. Tests run programs both ways.

A trace charges gas late, but always before storage is written or py-evm goes on. A call that runs
out loses all its gas and all its effects, so nothing shows at which instruction that happened.
"""

from collections import Counter
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from eth.constants import GAS_SHA3WORD, UINT_256_MAX
from eth.vm import opcode_values as op
from eth.vm.code_stream import CodeStream
from eth.vm.computation import memory_gas_cost
from eth.vm.forks.berlin.constants import COLD_SLOAD_COST, WARM_STORAGE_READ_COST
from eth.vm.forks.cancun.computation import CancunComputation
from eth.vm.forks.london.storage import GAS_SCHEDULE_EIP3529 as _GAS
from eth.vm.stack import to_int
from eth_hash.auto import keccak

OFTEN = 12
"""After so many visits in one call, a place has its trace."""
_LONGEST = 1000
_DEEPEST = 1024
_OPCODES: dict[int, Any] = CancunComputation.opcodes
_EXPRESSIONS = {
    op.ADD: "({0} + {1}) & WORD",
    op.SUB: "({0} - {1}) & WORD",
    op.MUL: "({0} * {1}) & WORD",
    op.LT: "1 if {0} < {1} else 0",
    op.GT: "1 if {0} > {1} else 0",
    op.EQ: "1 if {0} == {1} else 0",
    op.ISZERO: "0 if {0} else 1",
    op.AND: "{0} & {1}",
    op.OR: "{0} | {1}",
    op.XOR: "{0} ^ {1}",
    op.NOT: "{0} ^ WORD",
    op.SHL: "({1} << {0}) & WORD if {0} < 256 else 0",
    op.SHR: "{1} >> {0} if {0} < 256 else 0",
    op.CALLDATALOAD: "number(bytes(data[{0}:{0} + 32]).ljust(32, bytes(1)))",
    op.MLOAD: "number(memory(call, {0}, 32)[{0}:{0} + 32])",
    op.SHA3: "digest(call, {0}, {1})",
    op.SLOAD: "load(call, {0})",
}
"""The word that each instruction gives. {0} is the top of the stack."""

Trace = Callable[["Computation"], None]


def _memory(call: Any, start: int, size: int) -> bytearray:
    """The call's memory, once it reaches that far."""
    if size and start + size > (before := len(call._memory._bytes)):
        call.consume_gas(memory_gas_cost(start + size) - memory_gas_cost(before), "memory")
        call._memory.extend(start, size)
    memory: bytearray = call._memory._bytes
    return memory


def _digest(call: Any, start: int, size: int) -> int:
    call.consume_gas(GAS_SHA3WORD * ((size + 31) // 32), "SHA3")
    return int.from_bytes(keccak.hasher(_memory(call, start, size)[start : start + size]))


def _load(call: Any, slot: int) -> int:
    accounts, address = call.state._account_db, call.msg.storage_address
    is_warm = accounts.is_storage_warm(address, slot)
    call.consume_gas(WARM_STORAGE_READ_COST if is_warm else COLD_SLOAD_COST, "SLOAD")
    accounts.mark_storage_warm(address, slot)
    value: int = accounts.get_storage(address, slot)
    return value


def _store(call: Any, slot: int, value: int) -> None:
    """A loop reads a slot and then gives it a new value. Any other write has rules of its own."""
    accounts, address = call.state._account_db, call.msg.storage_address
    original = accounts.get_storage(address, slot, from_journal=False)
    is_first_change = accounts.get_storage(address, slot) == original != value != 0
    if is_first_change and accounts.is_storage_warm(address, slot) and not call.msg.is_static:
        call.consume_gas(_GAS.sstore_reset_gas if original else _GAS.sstore_set_gas, "SSTORE")
        accounts.set_storage(address, slot, value)
    else:
        call._stack.values += value, slot
        _OPCODES[op.SSTORE](call)


_NAMES = {
    "WORD": UINT_256_MAX,
    "number": int.from_bytes,
    "to_int": to_int,
    "memory": _memory,
    "digest": _digest,
    "load": _load,
    "store": _store,
}


class _Translation:
    """Of the code, only numbers ever reach the text that is written."""

    def __init__(self, code: bytes, start: int, usual: frozenset[int]) -> None:
        """Of a branch, it follows the jump if that leads to one of the `usual` places."""
        self._code, self._start, self._usual = CodeStream(code), start, usual
        self._lines: list[str] = []
        self._words: list[int | str] = []
        """The top of the stack: constants, and the names of variables."""
        self._taken = 0
        """How many words of the call's own stack those stand for."""
        self._growth = self._gas = 0
        place = start + 1
        for _ in range(_LONGEST):
            if (following := self._translate(place)) is None:
                break
            place, self._growth = following, max(self._growth, len(self._words) - self._taken)
        self._lines += self._leaving(place)

    def text(self) -> str:
        """If the stack could run empty or over, the function leaves all to py-evm."""
        opening = [
            "stack, data = call._stack.values, call.msg.data",
            "height = len(stack)",
            f"if not {self._taken} <= height <= {_DEEPEST - self._growth}: return",
        ]
        return "\n    ".join(["def trace(call):", *opening, *self._lines])

    def _translate(self, place: int) -> int | None:
        """Returns the next instruction's place, or None if the trace ends before this one."""
        opcode, following = self._code[place] if place < len(self._code) else op.STOP, place + 1
        if opcode == op.SSTORE:
            self._lines.append(f"call.consume_gas({self._gas}, 'loop')")
            self._lines.append("store(call, {}, {})".format(*self._pop(2)))
            self._gas = 0
            return following
        if op.PUSH0 <= opcode <= op.PUSH32:
            size, self._code.program_counter = opcode - op.PUSH0, following
            self._words.append(int.from_bytes(self._code.read(size).ljust(size, b"\0")))
            following += size
        elif op.DUP1 <= opcode <= op.DUP16:
            self._words.append(self._top(opcode - op.DUP1 + 1)[0])
        elif op.SWAP1 <= opcode <= op.SWAP16:
            deep, *between, top = self._top(depth := opcode - op.SWAP1 + 2)
            self._words[-depth:] = top, *between, deep
        elif opcode == op.POP:
            self._pop(1)
        elif expression := _EXPRESSIONS.get(opcode):
            self._push(expression.format(*self._pop(2 if "{1}" in expression else 1)))
        elif opcode == op.MSTORE:
            at, word = self._pop(2)
            self._lines.append(f"memory(call, {at}, 32)[{at}:{at} + 32] = ({word}).to_bytes(32)")
        elif opcode in (op.JUMP, op.JUMPI) and (target := self._target()) is not None:
            return self._jump(opcode, target, following)
        elif opcode != op.JUMPDEST or place == self._start:
            return None
        self._gas += _OPCODES[opcode].gas_cost
        return following

    def _target(self) -> int | None:
        """Where a jump leads, if that is known now and allowed."""
        [word] = self._top(1)
        is_allowed = isinstance(word, int) and self._code.is_valid_opcode(word)
        return int(word) if is_allowed and self._code[int(word)] == op.JUMPDEST else None

    def _jump(self, opcode: int, target: int, following: int) -> int:
        self._gas += _OPCODES[opcode].gas_cost
        if opcode == op.JUMP:
            self._pop(1)
            return target
        _, condition = self._pop(2)
        if target in self._usual:
            self._lines.append(f"if not {condition}: " + "; ".join(self._leaving(following)))
            return target
        self._lines.append(f"if {condition}: " + "; ".join(self._leaving(target)))
        return following

    def _leaving(self, place: int) -> list[str]:
        return [
            f"call.consume_gas({self._gas}, 'loop')",
            f"stack[height - {self._taken}:] = [{', '.join(map(str, self._words))}]",
            f"call.code.program_counter = {place}",
            "return",
        ]

    def _top(self, count: int) -> list[int | str]:
        """The deepest comes first."""
        while len(self._words) < count:
            self._taken += 1
            self._words.insert(0, self._variable(f"to_int(stack[height - {self._taken}])"))
        return self._words[-count:]

    def _pop(self, count: int) -> list[int | str]:
        self._top(count)
        return [self._words.pop() for _ in range(count)]

    def _push(self, expression: str) -> None:
        self._words.append(self._variable(expression))

    def _variable(self, expression: str) -> str:
        name = f"word{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name


@lru_cache(maxsize=512)
def _trace(code: bytes, start: int, usual: frozenset[int]) -> Trace:
    names: dict[str, Any] = dict(_NAMES)
    exec(_Translation(code, start, usual).text(), names)
    trace: Trace = names["trace"]
    return trace


def _arrive(computation: "Computation") -> None:
    """JUMPDEST, at which every turn of a loop starts."""
    _OPCODES[op.JUMPDEST](computation)
    place, visits = computation.code.program_counter - 1, computation.visits
    if trace := computation.traces.get(place):
        trace(computation)
        return
    visits[place] += 1
    if visits[place] >= OFTEN:
        usual = frozenset(each for each, count in visits.items() if count > 1)
        computation.traces[place] = _trace(computation.msg.code, place, usual)


class Computation(CancunComputation):
    opcodes: dict[int, Any] = _OPCODES | {op.JUMPDEST: _arrive}

    @cached_property
    def visits(self) -> Counter[int]:
        return Counter()

    @cached_property
    def traces(self) -> dict[int, Trace]:
        return {}
