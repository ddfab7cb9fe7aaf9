"""A model with all that its exports need, and the words that head them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from scoretrail.ledger.formats.model_file import ModelSpec
from scoretrail.ledger.formats.scale import Scale
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.tapes.cells import MISSING_WORDS, NO_QUANTITY
from scoretrail.ledger.tapes.date_formats import width_of


@dataclass(frozen=True)
class Exportable:
    id: str
    spec: ModelSpec
    schema: Schema
    scale: Scale = field(default_factory=Scale)
    wording: Mapping[str, str] = field(default_factory=dict)
    typical: Mapping[str, float] | None = None
    """Each feature's value for the policy's profile, if there is a policy."""
    population: Sequence[str] = ()

    @property
    def is_additive(self) -> bool:
        kinds = {member.scorer.kind for member in self.spec.members}
        return self.spec.stack.meta is None and kinds == {"additive"}

    def inputs(self) -> Iterator[str]:
        """A line for each column. It escapes line ends, so that it can stand in a comment."""
        for name in (column.name for column in self.spec.columns):
            column = self.schema.column(name)
            facts = [repr(name), column.type]
            if column.percent or column.unit == "%":
                facts.append("as 13.5% or 0.135")
            elif column.unit:
                facts.append(f"in {column.unit!r}")
            if width_of(column.date_format or ""):
                facts.append(f"in which digits alone are {column.date_format}")
            facts += [f"{word!r} is a blank" for word in column.missing]
            yield "  " + ", ".join(facts)
        if self.population:
            yield "It is only for loans that meet these conditions, which it does not check:"
            yield from (f"  {condition!r}" for condition in self.population)

    def spellings(self) -> list[str]:
        """What `readings.py` reads."""
        gaps, dashes = (
            " ".join(sorted(filter(str.isascii, words))).strip()
            for words in (MISSING_WORDS, NO_QUANTITY - MISSING_WORDS)
        )
        return [
            "Each may be of its own type, or be text in any letter case and spacing:",
            "  number   1200.5, 1.2e3 or 1,200.50, with or without its unit. The decimal mark is a",
            "           point. 1,200 could be read in two ways, so it needs a $ or £ before it.",
            "  date     2011-12-01 with or without a time and zone, 2011-12, Dec-2011, 1 Dec 2011,",
            "           20111201, a spreadsheet's serial number, or a day in epoch milliseconds",
            "  boolean  true, yes, t, y, 1 and their opposites",
            f"  blank    null, empty text, or one of: {gaps}",
            f"           Outside text also: {dashes}",
        ]
