"""Every check that an audit or the verification of a bundle makes.

Nothing here opens a home, a database or a socket, and nothing writes. Beside this package, an
auditor need read only `formats` and the contracts' builds. Evidence arrives through
`evidence.Source` or in a bundle, and only what hashes up to the chain's head is trusted. A verdict
prints only what was computed, and names what it did not check.

To read an audit, start at `audit`. It builds a `history` from the blocks, and `scope` then has an
`inspection` check manifests, `records`, `snapshots`, `approvals` and `decisions`. To read the check
of a bundle or a receipt, start at `files`. Both judge a decision by `policy` and `timing`, and tie
their blocks to the log of `transparency`.
"""

__all__ = [
    "audit",
    "bundle",
    "evidence",
    "files",
    "findings",
    "history",
    "trust",
    "verdict",
    "witnesses",
]
