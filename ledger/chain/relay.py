"""Carries the outbox to the chain, in order and exactly once.

A transaction is stored, signed, before it is sent, and keeps its nonce for good. After a crash or
a reorganisation the relay looks for the hash of each attempt, and sends only if none is there.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import replace

from eth_hash.auto import keccak
from sqlalchemy import Connection

from scoretrail.contracts.artefact import NAMES
from scoretrail.ledger.chain.connection import Chain, Receipt
from scoretrail.ledger.errors import Finding, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.abi import describe_error
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.ethereum import signed_transaction
from scoretrail.ledger.formats.membership import Rotation
from scoretrail.ledger.parts import Parts
from scoretrail.ledger.store import entries, outbox
from scoretrail.ledger.store.database import Database
from scoretrail.ledger.store.outbox import Call

# Gas is a bound and not an estimate: estimates are slow, and wrong behind a pending transaction.
_CALL_GAS, _GAS_PER_RECORD = 600_000, 26_000
_MAX_RECORDS = 1000
"""With their versions they take 64 KB, which is half of what geth allows a transaction."""
_IN_FLIGHT = 16


class Relay:
    def __init__(
        self,
        database: Database,
        chain: Chain,
        registry: Registry,
        key_of: Callable[[str], bytes],
        parts: Parts,
    ) -> None:
        self._database, self._chain, self._registry = database, chain, registry
        self._key_of, self._parts = key_of, parts

    def batch_size(self) -> int:
        """The most records that fit one transaction."""
        return max(1, min(_MAX_RECORDS, (self._chain.gas_limit() - _CALL_GAS) // _GAS_PER_RECORD))

    def address(self, db: Connection) -> str:
        """Of the key that signs now."""
        rotations = [entry for entry in entries.find(db, Rotation) if entry.anchor]
        return rotations[-1].manifest.key if rotations else self._registry.account

    def check(self) -> None:
        """Refuse to go on if the database and the chain are from different moments."""
        with self._database.reading() as db:
            address = self.address(db)
            before = self._next_nonce(db, address) - outbox.in_flight(db)
        sent = self._chain.nonce(address)
        with self._database.reading() as db:
            after = self._next_nonce(db, address)
        if not before <= sent <= after:
            older, newer = ("database", "chain") if sent > after else ("chain", "database")
            raise IntegrityFailure.of(
                f"{older}-behind",
                f"0x{address}",
                f"The {older} is older than the {newer}, so nothing is written. "
                f"Restore a newer {older}; `scoretrail audit` lists what it lacks.",
                f"{after} transactions",
                f"{sent} transactions",
            )

    def flush(
        self, expected: Collection[str] = (), waiting: Callable[[int], None] = lambda _: None
    ) -> None:
        """Return once all that is now in the outbox is final on chain, whoever sends it.

        `waiting` hears how many transactions are left. A contract's refusal of one of the
        `expected` manifests is an integrity failure, since the database allowed it.
        """
        last, before, deadline = None, None, 0.0
        while True:
            with self._database.reading() as db:
                last = outbox.newest(db) if last is None else last
                left = outbox.waiting(db, last)
                refusals = outbox.refusals(db) if expected and not left else {}
            waiting(left)
            if not left:
                break
            if left != before:
                before, deadline = left, time.monotonic() + self._parts.wait_seconds
            elif time.monotonic() > deadline:
                raise Unavailable(
                    f"The chain has not confirmed {left:,} stored transactions. They stay pending."
                )
            # A short wait, since whoever holds the lock may be sending ours.
            with self._database.lock("relay", wait=0.05) as held:
                if held and not self._advance():
                    time.sleep(0.05)
        advice = "The database and the chain disagree; `scoretrail audit` shows where."
        if refused := [id for id in expected if id in refusals]:
            raise IntegrityFailure(
                [
                    Finding(
                        code="transaction-refused",
                        subject=id,
                        message=f"The contract answered {refusals[id]}. {advice}",
                    )
                    for id in refused
                ]
            )

    def _advance(self) -> bool:
        """Send what is not on chain, and settle what is final. Whether anything was settled."""
        with self._database.reading() as db:
            address = self.address(db)
            calls = outbox.oldest(db, 1 if self._registry.embedded else _IN_FLIGHT)
        settled = 0
        for place, call in enumerate(calls):
            if not call.is_ours:  # Its rows stay, as evidence that fails every audit.
                with self._database.writing() as db:
                    outbox.close(db, call, "nothing: the call was not written by this installation")
                return True
            mined = self._mined(call)
            if mined is None:
                call = self._offer(call, address)
                mined = self._mined(call)
            if mined and mined[1].final and place == settled:
                self._settle(call, address, *mined)
                settled += 1
            if call.kind == Rotation.kind:
                break  # What follows is for the next key to sign.
        return settled > 0

    def _mined(self, call: Call) -> tuple[bytes, Receipt] | None:
        found = ((attempt, self._chain.receipt(attempt)) for attempt in reversed(call.attempts))
        return next(((attempt, receipt) for attempt, receipt in found if receipt), None)

    def _offer(self, call: Call, address: str) -> Call:
        """Send the call, signed anew if it never was or has been stuck."""
        signed = call.signed
        if signed is None or time.time() > call.signed_at + self._parts.replace_seconds:
            if signed is None:
                self.check()
            most, tip = self._chain.fees()
            if signed:  # Nodes take a replacement for a tenth more; fees never rise past tenfold.
                higher = min(call.fee * 5 // 4 + 1, 10 * most)
                most, tip = (
                    max(most, higher, call.fee),
                    max(tip, higher - (most - tip), call.tip * 5 // 4),
                )
            records = min(_MAX_RECORDS, len(call.data) // 32)
            gas = min(_CALL_GAS + _GAS_PER_RECORD * records, self._chain.gas_limit())
            to = bytes.fromhex(self._registry.addresses[call.contract])
            with self._database.writing() as db:
                nonce = self._next_nonce(db, address) if signed is None else call.nonce
                fields = [self._chain.chain_id, nonce, min(tip, most), most, gas, to, call.data]
                signed = signed_transaction(fields, self._key_of(address))
                attempts = tuple(dict.fromkeys((*call.attempts, keccak(signed))))
                call = replace(
                    call,
                    nonce=nonce,
                    signed=signed,
                    attempts=attempts,
                    signed_at=time.time(),
                    fee=most,
                    tip=min(tip, most),
                )
                outbox.keep_signed(db, call, address)
        try:
            self._chain.send(signed)
        except Unavailable:
            if self._mined(call) is None:  # An earlier attempt may have got in meanwhile.
                raise
        return call

    def _settle(self, call: Call, address: str, transaction: bytes, receipt: Receipt) -> None:
        refusal = None
        if not receipt.succeeded:
            data = self._chain.revert_data(
                address, self._registry.addresses[call.contract], call.data
            )
            refusal = describe_error(call.contract, data)
        with self._database.writing() as db:
            if refusal:
                outbox.withdraw(db, call, refusal)
            else:
                outbox.confirm(db, call, transaction.hex(), receipt.block, receipt.time)

    def _next_nonce(self, db: Connection, address: str) -> int:
        deployments = len(NAMES) if address == self._registry.admin else 0
        return outbox.next_nonce(db, address) or deployments
