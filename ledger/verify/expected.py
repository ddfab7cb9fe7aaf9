"""What an auditor asked for: a period, a sample and the validators' keys.

The lender packs a bundle, and so could pick its period or its seed. This holds a bundle to the
auditor's own, and says which of them was left to the lender.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from scoretrail.ledger.errors import BadInput, Finding
from scoretrail.ledger.formats.bundle import MAX_SAMPLE, Sample
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.messages import COMMAND_LINE, Message, Option
from scoretrail.ledger.verify.signers import parse_addresses
from scoretrail.ledger.verify.witnesses import TrustedKeys


class Expected(NamedTuple):
    period: DecisionPeriod | None = None
    sample: Sample | None = None
    validators: tuple[str, ...] = ()

    @classmethod
    def parse(
        cls,
        since: str | None = None,
        until: str | None = None,
        sample: int | None = None,
        seed: int | None = None,
        validators: Sequence[str] = (),
    ) -> Self:
        if (sample is None) != (seed is None):
            raise BadInput.of("Give both {option.sample} and {option.seed}, as you asked for them.")
        drawn = None
        if sample is not None and seed is not None:
            if not (1 <= sample <= MAX_SAMPLE and 0 <= seed < 2**53):
                raise BadInput(
                    f"A sample has 1 to {MAX_SAMPLE:,} items, and its seed is from 0 to 2^53 - 1."
                )
            drawn = Sample(size=sample, seed=seed)
        period = None if since is None and until is None else DecisionPeriod.parse(since, until)
        return cls(period, drawn, parse_addresses(validators))

    def findings(
        self, subject_id: str, period: DecisionPeriod | None, sample: Sample | None
    ) -> Iterator[Finding]:
        """For evidence that is of this period and has this sample."""
        if self.period and self.period != period:
            message = "The evidence is not of the period that you gave."
            yield Finding.of("period-mismatch", subject_id, message, self.period, period or "none")
        if self.sample and self.sample != sample:
            message = "The evidence does not have the sample that you gave."
            wanted, found = (
                f"{each.size} by the seed {each.seed}" if each else "none"
                for each in (self.sample, sample)
            )
            yield Finding.of("sample-mismatch", subject_id, message, wanted, found)

    def limits(self, period: DecisionPeriod | None, sample: Sample | None) -> Iterator[str]:
        if period and not self.period:
            yield Message(
                "Whoever packed the bundle chose its period, {period}. Give yours as "
                "{option.since} and {option.until}.",
                period=period,
            )
        if sample and not self.sample:
            yield Message(
                "Whoever packed the bundle chose its sample of {size:,} by the seed {seed}, and "
                "could have tried many seeds. Give yours as {option.sample} and {option.seed}.",
                size=sample.size,
                seed=sample.seed,
            )

    def options(self) -> list[str]:
        """As the words of a command."""
        since, until = self.period.typed() if self.period else (None, None)
        if self.period and not (since or until):
            since = self.period.since.date().isoformat()
        given: list[tuple[str, object]] = [("since", since), ("until", until)]
        if self.sample:
            given += [("sample", self.sample.size), ("seed", self.sample.seed)]
        given += [("validators", each) for each in self.validators]
        return _words(given)


def trust_options(checkpoints: Sequence[object], keys: TrustedKeys | None) -> list[str]:
    """As the words of a command, in which CHECKPOINT stands for each file."""
    given: list[tuple[str, object]] = [("checkpoints", "CHECKPOINT") for _ in checkpoints]
    if keys:
        given += [("log", keys.log), *(("witnesses", each) for each in keys.witnesses)]
    return _words(given)


def flag(field: str) -> str:
    return COMMAND_LINE.option(Option(field))


def _words(given: Sequence[tuple[str, object]]) -> list[str]:
    pairs = ((flag(field), str(value)) for field, value in given if value is not None)
    return [word for pair in pairs for word in pair]
