"""Every check that an audit, or the verification of a bundle or a receipt, makes.

Nothing here opens a home, a database or a socket, and nothing writes. Beside this package, an
auditor need read only `formats` and the contracts' builds. Only what hashes up to the chain's head,
or to the root of the transparency log, is trusted. A verdict gives only what was computed, and
names what it did not check. Each module opens with what it proves and what it takes on trust.

Five words recur. A manifest is the JSON document that describes one change, and its hash is its ID.
An event is the chain's record that a manifest was committed. The store is the lender's database and
files, which hold the manifests and their rows. The log is the lender's transparency log, a Merkle
tree with a leaf for each event. A finding is one thing that is wrong or could not be checked.

Read the package in this order.

1. What a check concludes: `findings`, and then `verdict`.
2. An audit. `audit` runs these steps:
   - `history` reads the events out of the blocks, and `evidence` is what the store claims.
   - `transparency` computes the log from the events, and `log_check` compares the lender's with it.
   - `checkpoints` and `witnesses` show that nothing was rewritten since the auditor last looked.
   - `scope` finds the subject, and `entry_check` follows its links. `inspection` holds each
     manifest against its event.
3. What the manifests commit:
   - Loans: `records`, then `selection` and `snapshot_check`. `snapshots` hands them to training.
   - Related tables: `tables`, and `decision_rows` for what a decision took from them.
   - Models: `provenance`, and then `approvals`.
   - Decisions: `decision_batches` and `decisions`, then `policy` and `timing`. `replay` decides one
     again by `formats.decision_function`.
   - A period's decisions: `period`, and then `period_audit`. `signers` pins the validators' keys.
4. The offline check. `files` passes a file to `bundle` or `receipt`, which use:
   - `bundle_proofs`, which ties each event to its block and to the log;
   - `trust`, which ties that log to the verifier's own checkpoints or keys;
   - `bundle_records`, `bundle_decision` and `bundle_period`, which check a bundle's subject;
   - `expected`, which holds it to the period and the sample that the auditor asked for.
5. What a verdict leaves open: `limits` and `remarks`.

The rules for what only earlier releases wrote are in `formats.legacy`.
"""

__all__ = [
    "audit",
    "bundle",
    "evidence",
    "expected",
    "files",
    "findings",
    "history",
    "period_figures",
    "signers",
    "trust",
    "verdict",
    "witnesses",
]
