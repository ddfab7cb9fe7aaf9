"""Which records a snapshot holds: one bit for each position of each batch.

The bits outlive erasure, after which the snapshot's rule can no longer be applied to a record.
"""

from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import StringConstraints

from scoretrail.ledger.formats.encoding import canonical
from scoretrail.ledger.frozen import Frozen

FORMAT = "scoretrail/members/1"


class _Listed(Frozen):
    format: str
    batches: list[tuple[str, Annotated[str, StringConstraints(pattern="^[0-9a-f]+$")]]]


@dataclass
class Members:
    _bits: dict[str, int] = field(default_factory=dict)

    def add(self, batch_id: str, position: int) -> None:
        self._bits[batch_id] = self._bits.get(batch_id, 0) | 1 << position

    def holds(self, batch_id: str, position: int) -> bool:
        return bool(self._bits.get(batch_id, 0) >> position & 1)

    def differences(self, other: Self, batch_id: str) -> list[int]:
        """The positions of a batch that only one of the two holds."""
        bits = self._bits.get(batch_id, 0) ^ other._bits.get(batch_id, 0)
        return [position for position in range(bits.bit_length()) if bits >> position & 1]

    def counts(self) -> dict[str, int]:
        """How many records each batch gave."""
        return {batch_id: bits.bit_count() for batch_id, bits in self._bits.items()}

    def encode(self) -> bytes:
        batches = [[batch_id, f"{bits:x}"] for batch_id, bits in self._bits.items()]
        return canonical({"format": FORMAT, "batches": batches})

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises ValueError unless it is exactly what `encode` gives."""
        listed = _Listed.model_validate_json(data)
        members = cls({batch_id: int(bits, 16) for batch_id, bits in listed.batches})
        if members.encode() != data:
            raise ValueError("the list of members is not in its one form")
        return members
