"""Evidence: what a store claims, beside the history that it is checked against.

It may come from a home or from someone else's server. The checks trust neither.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple, Protocol

from pydantic import Field

from scoretrail.ledger.formats.blocks import Count, RawBlock, Registry
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.formats.decisions import StoredDecision
from scoretrail.ledger.formats.kinds import StoredManifest
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.formats.transparency import Consistency, Leaf, ProvedLeaf
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.verify.history import History
from scoretrail.ledger.verify.transparency import LogState


class Wanted(Frozen):
    """What an auditor asks a store's index for."""

    subject: str | None = None
    excerpt: bool = False
    """Only the entries that the subject needs, if the store can tell which those are."""
    resume: Count | None = None
    """Only what is newer than this size of the log, with the entries that it needs."""
    sizes: Annotated[tuple[Count, ...], Field(max_length=1000)] = ()
    """The log's sizes in the auditor's checkpoints, for the proofs that it extends those."""
    notes: bool = False
    """Also the log's signed checkpoints, for an auditor who trusts keys."""
    period: DecisionPeriod | None = None
    """Only the decisions of the subject, a portfolio, that are dated in it."""
    sample: Sample | None = None


class LogEvidence(NamedTuple):
    """What a store claims about its transparency log."""

    state: LogState = LogState()
    undone: Sequence[Leaf] = ()
    """The leaves whose blocks a reorganisation has dropped."""
    leaves: Sequence[ProvedLeaf] | None = None
    """Those of an excerpt. None if the index is of the whole ledger."""
    earlier: Sequence[Consistency] = ()
    """For an excerpt, the roots at the sizes of checkpoints and notes."""
    notes: Sequence[str] = ()
    """The log's own checkpoint, and some that witnesses cosigned."""
    refusals: Sequence[str] = ()
    """The keys of the witnesses that refused its last checkpoint."""
    origin: str = ""
    """The name of its key, which says whether it has replaced another log."""


class Index(NamedTuple):
    """A store's table of contents at one moment."""

    registry: Registry
    settled: int
    """The store has every manifest up to this block."""
    head: tuple[int, bytes]
    """The chain up to here has every manifest that the store calls confirmed."""
    manifests: list[StoredManifest]
    pending: set[str]
    """The IDs of the manifests that wait in its outbox."""
    issued: dict[str, int]
    """How many decisions each portfolio has numbered."""
    due: dict[str, int]
    """How many decisions each portfolio had as the audit began. Later ones are out of its scope."""
    log: LogEvidence = LogEvidence()
    users: list[str] | None = None
    """The names of all who have or had a token. A server of format 2 does not say."""


class Strays(NamedTuple):
    """What shows rows that the store holds outside any entry."""

    batches: set[int]
    """Every batch number that a stored record claims."""
    decisions: list[str]
    """Decisions under numbers that were never given out."""


class Matches(NamedTuple):
    """Up to two records and two decisions whose IDs start alike."""

    records: dict[str, set[int]]
    """The stored batches of each."""
    decisions: dict[str, StoredDecision]
    overrides: tuple[StoredDecision, ...] = ()
    """The overrides of those decisions."""

    def decision(self, id: str) -> StoredDecision | None:
        """A server could file any row under the ID that was asked for."""
        return next((row for row in self.decisions.values() if row.id == id), None)


class Source(Protocol):
    """Gives blocks, rows and files on request, since they are too many for an index."""

    def blocks(self, first: int, last: int) -> Iterator[RawBlock]: ...

    def records(self, batch: int) -> list[StoredRecord]: ...

    def decisions(self, portfolio_id: str, first: int, size: int) -> list[StoredDecision]: ...

    def strays(self) -> Strays: ...

    def matches(self, prefix: str) -> Matches: ...

    def artefact(self, name: str) -> bytes | None: ...

    def link_uid(self, table_id: str, link: str) -> str | None:
        """None for an auditor who lacks the lender's secret."""


class Evidence:
    def __init__(self, index: Index, source: Source, history: History, covered: int = 0) -> None:
        """`history` reaches the index's head. The store must hold all up to the block `covered`."""
        self.registry, self.source = index.registry, source
        self.pending, self.issued, self.due = index.pending, index.issued, index.due
        self.users = index.users
        self.manifests = {row.id: row for row in index.manifests}
        self.history = self._as_far_as_stored(history, max(index.settled, covered))
        self.leaves: dict[str, Leaf] | None = None
        """The log's leaves by their manifests' IDs, if the history is only an excerpt."""
        self.excerpt_size = 0
        """The size of the log that an excerpt is of. All that came later is in the history."""

    @property
    def is_excerpt(self) -> bool:
        return self.leaves is not None

    def _as_far_as_stored(self, history: History, due: int) -> History:
        """The store may have been read before the chain, and so lack the newest entries.

        The history is cut before the first such entry after the block `due`, so that nothing which
        is left out can pass for checked. An earlier entry that the store lacks is a finding.
        """
        unstored = (e.anchor.block for id, e in history.events.items() if id not in self.manifests)
        end = next((block for block in unstored if block > due), history.head + 1)
        # Of other installations' manifests, the store holds only the schemas that it shares.
        shared = [event for id, event in history.foreign.items() if id in self.manifests]
        events = sorted([*shared, *history.events.values()], key=lambda event: event.order)
        return replace(
            history,
            events={event.id: event for event in events if event.anchor.block < end},
            hashes={block: hash for block, hash in history.hashes.items() if block < end},
        )
