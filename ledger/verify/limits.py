"""Says in words what an audit did not check. Every verdict carries these limits.

It proves nothing. It keeps a verdict from being read as more than was proved.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from scoretrail.ledger.messages import Command, Message
from scoretrail.ledger.verify.history import History
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.remarks import counted
from scoretrail.ledger.verify.verdict import Newer, Resumption

_NO_CHECKPOINT = Message(
    "With no checkpoint, this cannot rule out that whoever runs the chain rewrote it, or rolled it "
    "back, together with the database. Keep one from {checkpoint}, and audit against it.",
    checkpoint=Command("checkpoint"),
)
_BEYOND_SUBJECT = {
    "portfolio": "Other portfolios were not checked.",
    "period": "Only the batches of decisions around the period, their approvals and what those "
    "were made from were checked.",
    "record": "Only this record was checked, and not what used it.",
    "decision": "Only this decision, its overrides and what it was made from were checked.",
    "model": "Only this model and what it was made from were checked. Whether it is approved, "
    "retired or live was not, and neither were its decisions.",
}


class Reach(NamedTuple):
    """How far an audit set out to go."""

    kind: str
    """The kind of its subject."""
    deep: bool
    is_excerpt: bool
    resumed: Resumption | None


def of_reach(
    history: History, reach: Reach, newer: Newer | None, *, has_keys: bool
) -> Iterator[str]:
    """The limits that follow from what this audit was given, and from how much it read."""
    if reach.resumed:
        yield from _of_resuming(reach.resumed, deep=reach.deep)
    if newer is None and not has_keys and not reach.resumed:
        yield _NO_CHECKPOINT
    if newer and newer.entries:
        yield (
            f"What is newer than the checkpoint could have been rewritten. That is "
            f"{counted(newer.entries, 'entry')}, with {counted(newer.records, 'record version')} "
            f"and {counted(newer.decisions, 'decision')}."
        )
    if reach.kind in _BEYOND_SUBJECT:
        yield _BEYOND_SUBJECT[reach.kind]
    elif reach.kind != "ledger":
        yield f"Only this {reach.kind} and what it was made from were checked."
    if reach.is_excerpt and reach.kind == "period":
        yield Message(
            "Only the blocks that concern it were read. They are those that the lender's log "
            "names, and nothing here shows that the log holds the whole chain. {switch.deep} "
            "reads every block."
        )
    elif reach.is_excerpt:
        yield Message(
            "Only the blocks that concern it were read. They are those that the lender's log "
            "names, and nothing here shows that they lead to the chain's head. The lender's index "
            "chose those that amend, override or erase it, and could hide one. {switch.deep} reads "
            "every block."
        )
    elif history.foreign:
        yield f"The other installations' entries ({len(history.foreign):,}) were not checked."
    yield from _of_execution(history, reach)


def _of_resuming(earlier: Resumption, *, deep: bool) -> Iterator[str]:
    if earlier.state.head:
        yield (
            f"Up to block {earlier.state.head.block:,} the chain is the one that your earlier "
            "result covers. The rows and files stored by then were not read again, and rows that "
            "no entry lists were not looked for. The lender's index chose the older amendments of "
            "a record that was erased since, and could hide one."
        )
    if deep and not earlier.deep:
        yield Message(
            "{switch.deep} replayed only the newer decisions. Leave {option.resume} out to "
            "replay all."
        )


def _of_execution(history: History, reach: Reach) -> Iterator[str]:
    not_executed = (
        "The blocks were not executed again, so the operator could have written one that the "
        "contracts would refuse. "
    )
    if not history.registry.embedded:
        yield "The blocks were not executed again: on an external chain, its nodes do that."
    elif reach.resumed:
        yield not_executed + Message("{switch.deep} with no {option.resume} executes them.")
    elif not reach.deep:
        yield not_executed + Message("{switch.deep} executes them.")


def of_entries(inspection: Inspection, reach: Reach) -> Iterator[str]:
    """The limits of the checks of each entry. They still hold when a later audit resumes."""
    history, checked = inspection.history, inspection.checked
    yield from _of_replay(checked, was_asked=reach.deep or reach.kind == "decision")
    if checked["erased"] and checked["snapshot"]:
        yield (
            "A snapshot's rule cannot be applied to an erased record, so its own word on whether "
            "it held one was taken."
        )
    if checked["record"] or checked["decision"]:
        yield (
            "UIDs were not computed again from the loans' keys, since that needs the lender's "
            "secret. So one loan could stand under several UIDs, or under another loan's."
        )
    if checked["model"]:
        yield Message(
            "No model was trained again, so its file and report are only known to be "
            "unchanged. {reproduce} shows that its records give them.",
            reproduce=Command("reproduce", "MODEL"),
        )
    yield from history.times.remarks()
    yield from inspection.remarks


def _of_replay(checked: Counter[str], *, was_asked: bool) -> Iterator[str]:
    """The decisions that were not scored again. An override has no score of its own."""
    left = checked["decision"] - checked["override"] - checked["rescored"]
    if left <= 0:
        return
    if checked["rescored"] and not was_asked:
        limit = f"{counted(left, 'other decision')} had no replay"
    elif was_asked:
        limit = f"{counted(left, 'decision')} could not be replayed"
    else:
        limit = "No decision was replayed through its model"
    limit += ", so nothing shows that the model gave those PDs, reasons and flags."
    if not was_asked:
        limit += Message(" {switch.deep} replays them.")
    elif checked["erased-decision"]:
        limit += " An erased one has no inputs."
    yield limit
