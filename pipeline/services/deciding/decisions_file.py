"""Decisions as a CSV, in the order of the applicants."""

from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from scoretrail.ledger.formats.decisions import MAX_REASONS
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.ledger.tapes.writer import write_csv
from scoretrail.pipeline.services.deciding.decision_service import DecisionService


def write_decisions(
    decision_service: DecisionService,
    portfolio: str,
    tape: Tape,
    by: str,
    retry_key: str | None,
    out: TextIO,
) -> Counter[str]:
    """Decide the tape's rows and write them. Returns how many had each outcome, and flags."""
    keys = decision_service.scorer(portfolio, retry=True).predictor.present(tape)
    counts = Counter({"approve": 0, "refer": 0, "decline": 0, "flagged": 0})

    def lines() -> Iterator[list[object]]:
        for row, made in decision_service.decide(portfolio, tape, by, retry_key):
            counts[made.decision] += 1
            counts["flagged"] += bool(made.flags)
            none = [""] * (MAX_REASONS - len(made.reasons))
            yield [
                *(row.number, *map(row.values.get, keys), made.decision_id),
                *(made.pd, made.score, made.grade, made.decision),
                *(reason.text for reason in made.reasons),
                *none,
                "; ".join(f"{column}: {flag}" for column, flag in made.flags.items()),
                *(reason.value for reason in made.reasons),
                *none,
            ]

    reasons, values = (
        [f"{name}_{n + 1}" for n in range(MAX_REASONS)] for name in ("reason", "value")
    )
    headers = [
        "row",
        *keys,
        "decision_id",
        "pd",
        "score",
        "grade",
        "decision",
        *reasons,
        "flags",
        *values,
    ]
    write_csv(out, headers, lines())
    return counts
