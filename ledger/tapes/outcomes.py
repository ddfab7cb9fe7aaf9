"""Which of the target's values are bad, which are good, and which are no outcome yet."""

import difflib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.values import fold_label, is_numeral, plain_label
from scoretrail.ledger.tapes import vocabulary
from scoretrail.ledger.tapes.cells import MISSING, fault_of, read_text
from scoretrail.ledger.tapes.column_profile import ColumnProfile
from scoretrail.ledger.tapes.headers import listing
from scoretrail.ledger.tapes.options import Roles

MAX_LABELS = 50
_OPPOSITES = {"1": "0", "yes": "no", "y": "n", "bad": "good"}
_NAMED_FOR_GOOD = {"good", "paid", "repaid", "approved", "accepted", "creditworthy", "performing"}
_NAMED_FOR_GOOD |= {"creditability", "approval", "not", "non", "no"}
_NAMED_FOR_BAD = {"bad", "default", "defaulted", "delinquent", "chargeoff", "charged"}


class Outcomes(NamedTuple):
    bad: tuple[str, ...] = ()
    good: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    open_outcomes: bool = False


def first_outcomes(target: str | None, profile: ColumnProfile, roles: Roles) -> Outcomes:
    if target is None:
        if roles.bad or roles.good:
            raise BadInput("--bad and --good are values of the target, so name it with --target.")
        return Outcomes()
    seen = labels_in(profile)
    if len(seen) > MAX_LABELS:
        raise BadInput(f"{target!r} has over {MAX_LABELS} different values, so it is no outcome.")
    holds = f"The target {target!r} holds {listing(seen.values(), MAX_LABELS) or 'no value yet'}."
    bad, good = _given(roles, seen)
    rest = {folded: label for folded, label in seen.items() if folded not in bad | good}
    for folded, label in (bad | good).items():
        # A label that is still to come is fine, but a slip would leave its loans unlabelled.
        if folded not in seen and (near := difflib.get_close_matches(folded, rest, 1, 0.85)):
            raise BadInput(f"{holds} Did you mean {rest[near[0]]!r} for {label!r}?")
    if not bad:
        evident = _evident_bad(target, seen)
        if len(good) == len(rest) == 1 and good.keys() <= seen.keys():
            evident = next(iter(rest))
        if evident is None or evident in good:
            raise BadInput(f"{holds} Say which are bad with --bad, and which are good with --good.")
        bad = {evident: rest.pop(evident, evident)}
    for label in rest.values():
        if known := lookalike(label, [*bad.values(), *good.values()]):
            raise BadInput(
                f"{holds} {label!r} differs from {known!r} only in punctuation. Mend it, or list "
                "it too with --bad or --good."
            )
    if roles.good:
        return Outcomes(tuple(bad.values()), tuple(good.values()), tuple(rest.values()), True)
    if not rest and len(bad) == 1:
        opposites = _OPPOSITES | {good: bad for bad, good in _OPPOSITES.items()}
        rest = {opposites[folded]: opposites[folded] for folded in bad if folded in opposites}
    if len(rest) != 1 or len(bad) != 1:
        raise BadInput(f"{holds} Say which are good with --good; the rest have no outcome yet.")
    return Outcomes(tuple(bad.values()), tuple(rest.values()))


def revised_outcomes(schema: Schema, roles: Roles) -> Outcomes:
    """Labels that are named join their class, and the others stay where they are."""
    known = {fold_label(label): label for label in schema.labels}
    if schema.open_outcomes:  # Records may already hold a label that is listed only now.
        known = {fold_label(v): plain_label(v) for v in (*roles.bad, *roles.good)} | known
    bad, good = (tuple(given.values()) for given in _given(roles, known))
    outcomes = Outcomes(
        tuple(dict.fromkeys(label for label in schema.bad + bad if label not in good)),
        tuple(dict.fromkeys(label for label in schema.good + good if label not in bad)),
        tuple(label for label in schema.pending if label not in bad + good),
        schema.open_outcomes or bool(good),
    )
    if not outcomes.bad or (schema.good and not outcomes.good):
        raise BadInput(
            f"The portfolio has {listing(schema.bad)} as bad and {listing(schema.good)} as good. "
            "To swap them, give both --bad and --good."
        )
    return outcomes


def lookalike(label: str, known: Sequence[str]) -> str | None:
    """The known label that has the same letters and digits. A number's marks are its meaning."""

    def bare(text: str) -> str:
        return "".join(filter(str.isalnum, plain_label(text)))

    has_words = sum(map(str.isalpha, label)) > 2
    return next((each for each in known if has_words and bare(each) == bare(label)), None)


def _spell(value: str) -> str:
    return plain_label(value) if is_numeral(value) else " ".join(value.split())


def labels_in(profile: ColumnProfile) -> dict[str, str]:
    """The commonest spelling of each label, by its folded form."""
    counts: Counter[str] = Counter()
    for cell, count in profile.sample.items():
        with suppress(ValueError):  # Reading the rows reports such a cell.
            if (text := read_text(cell)).casefold() not in MISSING and not fault_of(cell):
                counts[_spell(text)] += count
    labels: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        labels.setdefault(fold_label(label), label)
    return dict(sorted(labels.items()))


def _given(roles: Roles, known: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    try:
        bad, good = (
            {fold_label(v): known.get(fold_label(v), _spell(v)) for v in map(read_text, values)}
            for values in (roles.bad, roles.good)
        )
    except ValueError as error:
        raise BadInput(f"A value of --bad or --good {error}.") from None
    if "" in bad | good:
        raise BadInput("--bad and --good need a value. An empty target means no outcome yet.")
    if both := bad.keys() & good.keys():
        raise BadInput(f"{listing(bad[folded] for folded in both)} cannot be both bad and good.")
    return bad, good


def _evident_bad(target: str, seen: dict[str, str]) -> str | None:
    named = set(vocabulary.words(target).split())
    if seen and seen.keys() <= {"bad", "good"}:
        return "bad"
    if named & _NAMED_FOR_GOOD:
        return None
    for bad, good in _OPPOSITES.items():
        if seen and seen.keys() <= {bad, good} and (bad == "1" or named & _NAMED_FOR_BAD):
            return bad
    return None
