"""The one decision function: from a policy, a PD and values to an outcome, reasons and flags.

The service, what-ifs, audits and the offline verifier all call it, and differ only in the scorer
that gives the PDs. It follows "Replaying a decision" in docs/formats.md, and needs no numerical
library. A policy is signed for one version of these rules, so a change to them needs a new version.

Start at `function`.
"""

__all__: list[str] = []
