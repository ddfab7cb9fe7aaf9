"""The rules by which `decision_function` finds an applicant's flags, shortfalls and reasons.

They need no numerical library, and ask a scorer for every PD. A policy is signed for one version of
these rules, so a change to them needs a new version, and the old one then moves to `legacy`.
"""

__all__: list[str] = []
