"""What an audit did not check, in words. Every verdict carries them."""

from collections.abc import Iterator
from typing import NamedTuple

from scoretrail.ledger.messages import Message, Operation, Option
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.remarks import counted
from scoretrail.ledger.verify.verdict import Newer, Resumption

_NO_CHECKPOINT = Message(
    "With no checkpoint, this cannot rule out that whoever runs the chain rewrote it, or rolled it "
    "back, together with the database. Keep one from {checkpoint}, and audit against it.",
    checkpoint=Operation("checkpoint"),
)
_BEYOND = {
    "portfolio": "Other portfolios were not checked.",
    "record": "Only this record was checked, and not what used it.",
    "decision": "Only this decision, its overrides and what it was made from were checked.",
    "model": "Only this model and what it was made from were checked. Whether it is approved, "
    "retired or live was not, and neither were its decisions.",
}


class Reach(NamedTuple):
    """How far an audit set out to go."""

    kind: str
    """That of its subject."""
    deep: bool
    is_excerpt: bool
    resumed: Resumption | None


def limits_of_reach(
    inspection: Inspection, reach: Reach, newer: Newer | None, *, has_keys: bool
) -> Iterator[str]:
    history, (kind, deep, _, resumed) = inspection.history, reach
    if resumed and resumed.state.head:
        yield (
            f"Up to block {resumed.state.head.block:,} the chain is the one that your earlier "
            "result covers. The rows and files stored by then were not read again, and rows that "
            "no entry lists were not looked for. The lender's index chose the older amendments of "
            "a record that was erased since, and could hide one."
        )
        if deep and not resumed.deep:
            yield Message(
                "{switch.deep} replayed only the newer decisions. Leave {option.resume} out to "
                "replay all."
            )
    if newer is None:
        yield from [_NO_CHECKPOINT] * (not has_keys and not resumed)
    elif newer.entries:
        yield (
            f"What is newer than the checkpoint could have been rewritten. That is "
            f"{counted(newer.entries, 'entry')}, with {counted(newer.records, 'record version')} "
            f"and {counted(newer.decisions, 'decision')}."
        )
    if kind != "ledger":
        yield _BEYOND.get(kind, f"Only this {kind} and what it was made from were checked.")
    if reach.is_excerpt:
        yield Message(
            "Only the blocks that concern it were read. They are those that the lender's log "
            "names, and nothing here shows that they lead to the chain's head. The lender's index "
            "chose those that amend, override or erase it, and could hide one. {switch.deep} reads "
            "every block."
        )
    if history.foreign and not reach.is_excerpt:
        yield f"The other installations' entries ({len(history.foreign):,}) were not checked."
    if not history.registry.embedded:
        yield "The blocks were not executed again: on an external chain, its nodes do that."
    elif not deep or resumed:
        way = Message("{switch.deep} with no {option.resume}") if resumed else Option("deep", True)
        yield Message(
            "The blocks were not executed again, so the operator could have written one that the "
            "contracts would refuse. {way} executes them.",
            way=way,
        )


def limits_of_entries(inspection: Inspection, reach: Reach) -> Iterator[str]:
    """These still hold when a later audit resumes from this one."""
    history, checked = inspection.history, inspection.checked
    yield from _unreplayed(inspection, deep=reach.deep or reach.kind == "decision")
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
            reproduce=Operation("reproduce", "MODEL"),
        )
    if checked["review"]:
        yield Message(
            "Whose key signed a review was not checked. Compare its address in "
            "{lineage} with the one that the validator gives you.",
            lineage=Operation("lineage"),
        )
    yield from history.times.remarks()
    yield from inspection.remarks


def _unreplayed(inspection: Inspection, *, deep: bool) -> Iterator[str]:
    checked = inspection.checked
    left = checked["decision"] - checked["override"] - checked["rescored"]
    if left <= 0:
        return
    unchecked = "so nothing shows that the model gave those PDs, reasons and flags"
    opening = f"No decision was replayed through its model, {unchecked}."
    if checked["rescored"] or deep:
        opening = f"{counted(left, 'decision')} could not be replayed, {unchecked}."
    if not deep:
        yield opening + Message(" {switch.deep} replays them.")
    else:
        yield opening + (" An erased one has no inputs." if checked["erased-decision"] else "")
