"""Every code that a finding can have, what it means, and the verdict that it gives.

Codes are stable: scripts match on them, and homes store them. The reference of findings in the docs
is generated from this table, and a test fails if the source reports a code that it lacks.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

Verdict = Literal["verified", "failed", "incomplete"]


class Meaning(NamedTuple):
    verdict: Verdict
    explanation: str
    """What happened, and what to do about it."""


def _failed(explanation: str) -> Meaning:
    """The evidence contradicts the chain, or the chain contradicts itself."""
    return Meaning("failed", explanation)


def _incomplete(explanation: str) -> Meaning:
    """Something could not be checked. That says nothing about tampering."""
    return Meaning("incomplete", explanation)


_RESTORE = "Restore it from a backup, and find out who could write to the database."

FINDINGS: dict[str, Meaning] = {
    # Records
    "record-altered": _failed(f"A record's content or salt is not what was committed. {_RESTORE}"),
    "record-malformed": _failed(
        "A record was committed in a form that is not a canonical object of strings. scoretrail "
        "writes no such record, so ask the lender what did."
    ),
    "record-missing": _failed(
        f"A committed record was deleted, or an old version is served in its place. {_RESTORE}"
    ),
    "record-unregistered": _failed(
        "The database holds a record that was never committed. Find out who inserted it."
    ),
    "record-destroyed": _failed(
        f"A record's content is gone, although the chain has no erasure of it. {_RESTORE}"
    ),
    "batch-altered": _failed(
        "A batch's rows do not give its committed root. A row was replaced together with its "
        f"commitment, so only the batch can be named. {_RESTORE}"
    ),
    "erasure-unfulfilled": _failed(
        "The chain says that a record or a decision is erased, but its content is still stored. "
        "Find out who put it back, and have it removed."
    ),
    "snapshot-mismatch": _failed(
        "A snapshot holds other records than its rule selects. Do not rely on a model that was "
        "trained on it."
    ),
    # Related tables
    "rows-altered": _failed(
        f"Rows of a related table were changed, deleted or added since their batch. {_RESTORE}"
    ),
    "rows-destroyed": _failed(
        f"Rows of a related table are gone, although the chain has no erasure of them. {_RESTORE}"
    ),
    "rows-malformed": _failed(
        "A related table's committed rows repeat a key, are filed under two UIDs or do not fit "
        "its columns. scoretrail writes no such rows, so ask the lender what did."
    ),
    # Approvals and decisions
    "approval-invalid": _failed(
        "An approval is forged, used twice, signed by the model's trainer or made for another "
        "population, or a validator has two keys. Ask the validator what they signed."
    ),
    "validator-unpinned": _failed(
        "An approval is signed by a key that is not among the validators' addresses that you "
        "gave. Check your list, and then ask the lender who holds that key."
    ),
    "period-incomplete": _failed(
        "The evidence leaves out decisions or entries that could belong to the period. Do not "
        "rely on its counts or its sample, and audit the whole portfolio."
    ),
    "period-mismatch": _failed(
        "A bundle is not of the period that you named. Ask for the one that you wanted."
    ),
    "sample-mismatch": _failed(
        "A bundle's sample is not the one that your size and seed draw, so the lender may have "
        "chosen it. Ask for it again, with a new seed."
    ),
    "draft-altered": _failed(
        "A server's draft of an approval is not what you asked for, so nothing was signed. Find "
        "out why before you sign anything from that server."
    ),
    "decision-altered": _failed(
        "A decision's content or filing is not what was committed, or it has a field that is "
        f"unknown, repeated or of the wrong type. {_RESTORE}"
    ),
    "decision-missing": _failed(
        f"A committed decision or override was deleted, swapped or withheld. {_RESTORE}"
    ),
    "decision-gap": _failed(
        "The numbers of a portfolio's decisions skip or repeat. Ask the lender what became of the "
        "decisions with the missing numbers."
    ),
    "decision-unregistered": _failed(
        "The database holds a decision that was never committed. Find out who inserted it."
    ),
    "decision-destroyed": _failed(
        f"A decision's inputs are gone, although the chain has no erasure of it. {_RESTORE}"
    ),
    "decision-unapproved": _failed(
        "A decision was not made by the live model under a live approval, or an override is by no "
        "user or of an erased decision. Treat the decision as made outside the policy."
    ),
    "decision-mismatch": _failed(
        "The signed policy or the model does not give the recorded PD, outcome, reasons or flags. "
        "Treat the decision as made outside the policy."
    ),
    "decision-mislinked": _failed(
        "A decision leaves out or misstates the earlier decisions of its loan. Whoever asked for "
        "it was misled, so look at all the decisions on that key."
    ),
    "decision-misdated": _failed(
        "A decision is dated before its approval, before the decision that it follows, or after "
        "its own block. Rely on the block's time, and have the lender check its clock."
    ),
    "notice-altered": _failed(
        "A receipt's text is not the notice that was recorded. Ask the lender for a new receipt."
    ),
    # Manifests and the files that they name
    "manifest-altered": _failed(
        f"A schema, snapshot, run, approval or other entry is not what was committed. {_RESTORE}"
    ),
    "manifest-missing": _failed(
        "The chain commits an entry that the database or the bundle lacks. It was deleted, or the "
        "database was rolled back, so restore a newer one."
    ),
    "manifest-unanchored": _failed(
        "The database holds an entry that the chain does not. It was invented, or the chain was "
        "rolled back, so restore a newer chain if there is one."
    ),
    "manifest-contradicted": _failed(
        "An entry disagrees with its own transaction or with the files that it names, as when a "
        "model reads other columns than it lists. Do not rely on it."
    ),
    "link-broken": _failed(
        "An entry does not fit what it says it follows from, such as a run of another portfolio's "
        "snapshot. Do not rely on it, or on what was made from it."
    ),
    "event-repeated": _failed(
        "The chain commits one ID twice. Ask the chain's operator how that came about."
    ),
    "artefact-altered": _failed(
        "A model file, a report or another artefact does not have its committed hash. Restore the "
        "file from a backup."
    ),
    "artefact-missing": _failed(
        "A model file, a report or another artefact is gone. Restore the file from a backup."
    ),
    "artefact-malformed": _failed(
        "An artefact has its committed hash, but cannot be read. Do not rely on its model."
    ),
    "derivation-mismatch": _failed(
        "The records do not give what an entry says was derived from them, such as a population "
        "or a validation's results. Do not rely on that entry."
    ),
    "reproduction-mismatch": _failed(
        "Training again from the committed inputs gives another model, report or figure. Ask the "
        "modeller how the model was made."
    ),
    # The database's other tables
    "index-altered": _failed(
        "An index is not what the ledger gives. `scoretrail repair` derives it again."
    ),
    "table-altered": _failed(
        "A table, such as the users', was edited without the home's keys. Restore a backup, or "
        "look at what the table holds and accept it with `scoretrail repair`."
    ),
    # The chain
    "chain-broken": _failed(
        "A block, a transaction or a receipt does not hash up to the chain's head. Restore the "
        "chain from a backup, or read it from another node."
    ),
    "chain-replaced": _failed(
        "This is another chain or registry than the home or your checkpoint names. Check that you "
        "have the right node and checkpoint, and if so, treat the history as replaced."
    ),
    "contract-substituted": _failed(
        "A contract is not the one that was deployed, or its code is that of no release. Do not "
        "rely on the rules that the contracts enforce."
    ),
    "execution-differs": _failed(
        "Executing the embedded chain's transactions again gives other blocks. Its operator wrote "
        "something that the contracts would not have. Only a deep audit finds this."
    ),
    "state-altered": _failed(
        "The embedded chain's stored state is not what its blocks give, so restore the chain from "
        "a backup. Only a deep audit in the home itself finds this."
    ),
    "database-behind": _failed(
        "The database is older than the chain, so nothing is written. Restore a newer database."
    ),
    "chain-behind": _failed(
        "The chain is older than the database, so nothing is written. Restore a newer chain."
    ),
    "transaction-refused": _failed(
        "A contract refused what the database had accepted. Run an audit to see where they "
        "disagree. If it verifies on a shared chain, another installation was first, so try again."
    ),
    # Checkpoints and the transparency log
    "checkpoint-fork": _failed(
        "The history was rewritten after a checkpoint was taken. Keep the checkpoint, which is "
        "your proof."
    ),
    "checkpoint-rollback": _failed(
        "The history is shorter than it was at a checkpoint, as after the restore of an old "
        "backup. Keep the checkpoint, and ask the lender what was lost."
    ),
    "checkpoint-invalid": _failed(
        "A checkpoint in a bundle or from a server is not as it was signed. Ask for it again."
    ),
    "checkpoint-refused": _failed(
        "A witness that you named refused the log's last checkpoint, because it has seen another "
        "history. Ask the witness's operator for both sides of the conflict."
    ),
    "log-altered": _failed(
        "The stored transparency log does not match the chain. `scoretrail chain reindex` builds "
        "it again."
    ),
    "log-replaced": _failed(
        "The evidence is not signed by the log's key that you gave. If the log was restarted under "
        "a new key, ask the lender why before you trust that key."
    ),
    # Evidence that was handed over
    "bundle-altered": _failed(
        "A bundle or a receipt was changed after it was made, or does not hold together. Ask for "
        "it again."
    ),
    "bundle-surplus": _failed(
        "A bundle holds something that its proof does not use, and that nothing therefore vouches "
        "for. Ask for it again."
    ),
    "evidence-malformed": _failed(
        "A server's answer cannot be read as evidence. Check the server's address and release."
    ),
    # What could not be checked
    "pending": _incomplete("An entry is stored, but is not yet on chain. Try again later."),
    "unavailable": _incomplete(
        "The chain, the database or the server could not be reached. Try again later."
    ),
    "checkpoint-too-old": _incomplete(
        "Your checkpoint was taken before the subject was recorded, or nothing ties it to the "
        "bundle. Give a later checkpoint, or a link from `scoretrail link`."
    ),
    "checkpoint-too-new": _incomplete(
        "Your checkpoint was taken too long after the bundle was packed. Give a link between the "
        "two, from `scoretrail link`."
    ),
    "time-unproved": _incomplete(
        "The chain can neither confirm nor refute a decision's date, as when it was recorded after "
        "its approval expired. Ask the lender for evidence of an outage."
    ),
    "period-unproved": _incomplete(
        "Your checkpoint has entries that a period's bundle lacks, and no later decision closes "
        "the period. Ask for a bundle that is packed after your checkpoint."
    ),
    "sample-erased": _incomplete(
        "The whole sample of a period has been erased. Ask the lender why, and find the erasures "
        "with `scoretrail activity`. Without a sample, the rest can still pass."
    ),
    "signer-unproved": _incomplete(
        "You gave validators' addresses, but a receipt does not show who signed its approval. "
        "Check the decision's bundle instead."
    ),
    "not-witnessed": _incomplete(
        "A witness that you named has not cosigned a checkpoint that holds the subject, or its "
        "last cosignature is too old. Try again once the witness answers the lender."
    ),
    "not-replayed": _incomplete(
        "The bundle was packed without its model, so the decision was not scored again. Ask for "
        "the model, or tell `scoretrail verify` that you accept the bundle without it."
    ),
    "kind-unknown": _incomplete(
        "The chain holds a general entry of a kind that a later release added. Audit it with that "
        "release."
    ),
    "not-derived": _incomplete(
        "Records were erased after an entry was derived from them, and those that remain give too "
        "different a result to confirm it. Ask the lender about the erasures."
    ),
    "reproduction-records-erased": _incomplete(
        "Training again gives another model, but some of its records have been erased since. Ask "
        "the lender about the erasures."
    ),
    "reproduction-libraries-differ": _incomplete(
        "Training again gives another model, but with other versions of the libraries. Install "
        "those that the run names, and try again."
    ),
}

INCOMPLETE_CODES = frozenset(
    code for code, meaning in FINDINGS.items() if meaning.verdict == "incomplete"
)


def verdict_of(codes: Collection[str]) -> Verdict:
    """A code from a later release, which this table lacks, fails the verdict."""
    if not codes:
        return "verified"
    if INCOMPLETE_CODES.issuperset(codes):
        return "incomplete"
    return "failed"
