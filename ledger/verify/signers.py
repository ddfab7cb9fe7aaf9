"""Holds the signers of approvals against the validators' addresses that the auditor was given.

The chain shows only that an enrolled key signed, and the operator can enrol any key. So this takes
the auditor's addresses on trust, and nothing about who is enrolled.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from scoretrail.ledger.errors import BadInput, Finding
from scoretrail.ledger.messages import Message

UNPINNED = "validator-unpinned"
_NAMED = 10


def parse_addresses(typed: str | Iterable[str]) -> tuple[str, ...]:
    """Each once, as 0x and 40 digits in lower case."""
    addresses = []
    for text in [typed] if isinstance(typed, str) else typed:
        digits = str(text).strip().lower().removeprefix("0x")
        if not re.fullmatch("[0-9a-f]{40}", digits):
            # It is not quoted, since what is mistaken for an address is often the private key.
            raise BadInput(
                "A validator's address is 0x and 40 hexadecimal digits, but one that was given is "
                f"not. It has {len(str(text)):,} characters.",
                field="validators",
            )
        addresses.append(f"0x{digits}")
    return tuple(dict.fromkeys(addresses))


class Signers(NamedTuple):
    pinned: tuple[str, ...]
    by_approval: Mapping[str, str]
    """For each approval that the subject rests on, its signer, spelled like those."""

    @property
    def addresses(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.by_approval.values()))

    def findings(self) -> Iterator[Finding]:
        message = "The approval is signed by a key that is not among those that you gave."
        for id, signer in self.by_approval.items():
            if self.pinned and signer not in self.pinned:
                yield Finding.of(UNPINNED, id, message, ", ".join(self.pinned), signer)

    def limits(self) -> Iterator[str]:
        addresses = self.addresses
        if self.pinned and not addresses:
            yield "No approval was among what was checked, so the validators' keys played no part."
        elif addresses and not self.pinned:
            others = len(addresses) - _NAMED
            yield Message(
                "Whose key signed an approval was not checked, and the operator can enrol any "
                "key. Signed by: {signers}. Get each validator's address from that validator, "
                "and give it as {option.validators}.",
                signers=", ".join(addresses[:_NAMED])
                + (f" and {others} more" if others > 0 else ""),
            )
