"""Carries the outbox to the chain, in order and exactly once.

A transaction is stored, signed, before it is sent, and keeps its nonce for good. After a crash or
a reorganisation the relay looks for the hash of each attempt, and sends only if none is there.
"""

import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from scoretrail.contracts.builds import NAMES
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.chain import signing
from scoretrail.ledger.chain.connection import Chain, NoAnswer, Receipt
from scoretrail.ledger.errors import Conflict, Finding, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.abi import describe_error
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.membership import Rotation
from scoretrail.ledger.store import entries, outbox, settled
from scoretrail.ledger.store.database import Database
from scoretrail.ledger.store.outbox import Call

_IN_FLIGHT = 16
_RESEND_SECONDS = 5
"""A node may drop a transaction from its pool, and says nothing of it."""
_UNREPEATED, _OUT_OF_GAS = "a refusal that it would not repeat now", "out of gas"


class Relay:
    def __init__(
        self,
        database: Database,
        chain: Chain,
        registry: Registry,
        key_of: Callable[[str], bytes],
        committed_by: Callable[[str], bytes | None],
        backends: Backends,
    ) -> None:
        """`committed_by` gives the hash of the transaction that has a manifest's event."""
        self._database, self._chain, self._registry = database, chain, registry
        self._key_of, self._committed_by, self._backends = key_of, committed_by, backends
        # One thread of a process relays, and the others sleep until it has settled something.
        self._turn, self._news, self._rounds = threading.Lock(), threading.Condition(), 0
        self._unmined: tuple[int, float] | None = None
        """The call that is next, and since when it has been in no block."""

    def is_stuck(self) -> bool:
        """Whether the chain has taken no transaction for as long as one waits to be replaced."""
        unmined = self._unmined
        return bool(unmined and time.monotonic() > unmined[1] + self._backends.replace_seconds)

    def batch_size(self) -> int:
        """The most records that fit one transaction."""
        return signing.records_within(self._chain)

    def address(self, db: Connection) -> str:
        """The address of the key that signs now."""
        rotations = [entry for entry in entries.find(db, Rotation) if entry.anchor]
        return rotations[-1].manifest.key if rotations else self._registry.account

    def check(self) -> None:
        """Refuse to go on if the database and the chain are from different moments."""
        self._reopen_undone()
        with self._database.reading() as db:
            address = self.address(db)
            before = self._next_nonce(db, address) - outbox.in_flight(db)
        sent = self._chain.nonce(address)
        with self._database.reading() as db:
            after = self._next_nonce(db, address)
        if not before <= sent <= after:
            older, newer = ("database", "chain") if sent > after else ("chain", "database")
            raise IntegrityFailure.of(
                "database-behind" if sent > after else "chain-behind",
                f"0x{address}",
                f"The {older} is older than the {newer}, so nothing is written. "
                f"Restore a newer {older}; `scoretrail audit` lists what it lacks.",
                f"{after} transactions",
                f"{sent} transactions",
            )

    def flush(
        self,
        expected: Collection[str] = (),
        waiting: Callable[[int], None] = lambda _: None,
        patience: float = math.inf,
    ) -> None:
        """Return once all that is now in the outbox is final on chain, whoever sends it.

        `waiting` hears how many transactions are left. A contract's refusal of one of the
        `expected` manifests is an integrity failure, since the database allowed it.
        After `patience` seconds it gives up, although the chain may be making progress.
        """
        self._reopen_undone()
        last, before, since = None, None, 0.0
        offered: dict[bytes, float] = {}
        deadline = time.monotonic() + patience
        while True:
            rounds = self._rounds
            with self._database.reading() as db:
                last = outbox.newest(db) if last is None else last
                left = outbox.waiting(db, last)
                refusals = outbox.refusals(db) if expected and not left else {}
            waiting(left)
            if not left:
                self._unmined = None
                break
            if left != before:
                before, since = left, time.monotonic()
            if time.monotonic() > min(deadline, since + self._backends.wait_seconds):
                raise Unavailable(
                    f"The chain has not confirmed {left:,} stored transactions. They stay pending."
                )
            self._take_turn(offered, rounds, min(0.5, 0.01 + (time.monotonic() - since) / 10))
        if refused := {id: refusals[id] for id in expected if id in refusals}:
            raise self._failure(refused)

    def _take_turn(self, offered: dict[bytes, float], rounds: int, pause: float) -> None:
        if not self._turn.acquire(blocking=False):
            with self._news:
                self._news.wait_for(lambda: self._rounds != rounds, 0.25)
            return
        idle = False
        try:
            # A short wait, since whoever holds the lock may be sending ours.
            with self._database.lock("relay", wait=0.05) as held:
                idle = held and not self._advance(offered)
                if idle:
                    time.sleep(pause)
        except NoAnswer:  # A busy node may answer again, so `flush` goes on until its deadline.
            time.sleep(pause)
        finally:
            self._turn.release()
            with self._news:
                if not idle:
                    self._rounds += 1
                self._news.notify_all()

    def _failure(self, refused: dict[str, str]) -> Exception:
        if _OUT_OF_GAS in refused.values():
            return Unavailable("The chain raised its prices of gas meanwhile. Run this again.")
        if all(why.startswith("Expired") for why in refused.values()):
            return Conflict(
                "The contract refused the approval, because by the chain's clock it has expired. "
                "Check this machine's clock, or give a later expiry."
            )
        member = self._registry.account != self._registry.admin
        if member and all(why.startswith("StaleSchema") for why in refused.values()):
            return Conflict(
                "The contract refused records, because the portfolio's owner has revised its "
                "schema. Ask for a new invitation, run `scoretrail chain attach`, and import again."
            )
        advice = "The database and the chain disagree; `scoretrail audit` shows where."
        if not self._registry.embedded:
            advice += " If it verifies, another installation was first: try again."
        return IntegrityFailure(
            [
                Finding.of("transaction-refused", id, f"The contract answered {why}. {advice}")
                for id, why in refused.items()
            ]
        )

    def _advance(self, offered: dict[bytes, float]) -> bool:
        """Send what is not on chain, and settle what is final. Whether anything was settled."""
        with self._database.reading() as db:
            address = self.address(db)
            calls = outbox.oldest(db, 1 if self._registry.embedded else _IN_FLIGHT)
        if forged := next((call for call in calls if not call.is_ours), None):
            with self._database.writing() as db:  # Its rows stay, and fail every audit.
                outbox.close(db, forged, "nothing: the call was not written by this installation")
            return True
        # What follows a rotation is for the next key to sign.
        ends = (place for place, call in enumerate(calls, 1) if call.kind == Rotation.kind)
        calls = calls[: next(ends, None)]
        # An undone call may fail and be queued again. Nothing new passes it, and it is tried out.
        if any(call.acknowledged for call in calls):
            calls = [call for call in calls if call.signed is not None] or calls[:1]
            if calls[0].signed is None:
                self._require_success(calls[0], address)
        receipts = self._receipts(calls)
        if not all(receipts):
            calls = self._signed(calls, receipts, address)
            for call, receipt in zip(calls, receipts, strict=False):
                if receipt is None:
                    self._offer(call, offered, address)
            receipts = self._receipts(calls)
        if not calls or any(receipts):
            self._unmined = None
        elif not self._unmined or self._unmined[0] != calls[0].number:
            self._unmined = calls[0].number, time.monotonic()
        final = []
        for call, receipt in zip(calls, receipts, strict=True):
            if not (receipt and receipt.final):
                break
            final.append((call, receipt))
        # Settled on top of an undone call, these would hide it.
        if final and not self._reopen_undone():
            self._settle(final, address, is_alone=len(calls) == 1)
        return bool(final)

    def _receipts(self, calls: Sequence[Call]) -> list[Receipt | None]:
        found = self._chain.receipts([attempt for call in calls for attempt in call.attempts])
        return [next(filter(None, map(found.get, call.attempts)), None) for call in calls]

    def _signed(
        self, calls: list[Call], receipts: Sequence[Receipt | None], address: str
    ) -> list[Call]:
        """The calls, each signed anew and stored if it never was, or has been stuck."""
        clock, term = time.time(), self._backends.replace_seconds  # The clock may have gone back.
        due = {
            call.number
            for call, receipt in zip(calls, receipts, strict=True)
            if receipt is None and (call.signed is None or abs(clock - call.signed_at) > term)
        }
        if not due:
            return calls
        if any(call.signed is None for call in calls):
            self.check()
        terms = self._registry, self._key_of(address), self._chain.fees()
        limit, price = self._chain.gas_limit(), self._chain.gas_per_record()
        signed = []
        with self._database.writing() as db:
            if outbox.oldest(db, len(calls)) != calls:
                return []  # A reorganisation, or a relay that took over after a lost connection.
            for call in calls:
                if call.signed is None:
                    call = replace(call, nonce=self._next_nonce(db, address))
                if call.number in due:
                    call = signing.sign(call, *terms, min(limit, signing.gas_for(call, price)))
                    outbox.keep_signed(db, call, address)
                signed.append(call)
        return signed

    def _offer(self, call: Call, offered: dict[bytes, float], address: str) -> None:
        if call.signed and time.monotonic() >= offered.get(call.attempts[-1], 0):
            try:
                self._chain.send(call.signed)
            except Unavailable:
                # An earlier attempt may have got in meanwhile, or one that a restore has forgotten.
                if not any(self._receipts([call])):
                    if (found := self._committed_by(call.manifest_id)) is None:
                        raise
                    with self._database.writing() as db:
                        known = replace(call, attempts=(found, *call.attempts))
                        outbox.keep_signed(db, known, address)
            offered[call.attempts[-1]] = time.monotonic() + _RESEND_SECONDS

    def _settle(self, final: Sequence[tuple[Call, Receipt]], address: str, is_alone: bool) -> None:
        failed = [call for call, receipt in final if not (receipt.succeeded or call.acknowledged)]
        refusals = {call.number: self._why_failed(call, address) for call in failed}
        # With others behind it, a second try could change the order of the calls.
        again = (
            is_alone
            and _OUT_OF_GAS in refusals.values()
            and signing.gas_of(failed[0].signed or b"") < self._chain.gas_limit() / 1.1
        )
        with self._database.writing() as db:
            for call, (transaction, succeeded, block, block_hash, moment, _) in final:
                if not succeeded and (call.acknowledged or again):
                    outbox.requeue(db, call)
                    continue
                if not self._registry.embedded:
                    settled.keep(db, call, block, block_hash, succeeded=succeeded)
                if succeeded:
                    outbox.confirm(db, call, transaction.hex(), block, moment)
                else:
                    outbox.withdraw(db, call, refusals[call.number])

    def _why_failed(self, call: Call, address: str) -> str:
        """A fork may have raised the price of storage since the call was signed."""
        refusal = self._refusal(call, address)
        needed = signing.gas_for(call, self._chain.gas_per_record())
        is_dearer = call.signed and needed > 1.1 * signing.gas_of(call.signed)
        has_no_reason = refusal is None or refusal.endswith(" 0x")
        return _OUT_OF_GAS if is_dearer and has_no_reason else refusal or _UNREPEATED

    def _refusal(self, call: Call, address: str) -> str | None:
        data = self._chain.revert_data(address, self._registry.recipient(call.contract), call.data)
        return None if data is None else describe_error(self._registry.build(call.contract), data)

    def _require_success(self, call: Call, address: str) -> None:
        if refusal := self._refusal(call, address):
            raise Unavailable(
                f"A reorganisation undid the {call.kind} {call.manifest_id}, and the contract now "
                f"answers {refusal}. It stays pending, with all that follows. If the registry is "
                "shared, have the other installations run `scoretrail relay` first."
            )

    def _reopen_undone(self) -> bool:
        """Make calls pending again if their block, which had passed for final, is gone."""
        if self._registry.embedded:  # It never reorganises: an older one was put in its place.
            return False
        undone = []
        with self._database.reading() as db:
            for block in settled.blocks(db):
                if self._chain.holds(*block):
                    break
                undone.append(block)
        if undone:
            with self._database.writing() as db:
                settled.reopen(db, undone)
        return bool(undone)

    def _next_nonce(self, db: Connection, address: str) -> int:
        deployments = len(NAMES) if address == self._registry.admin else 0
        return outbox.next_nonce(db, address) or deployments
