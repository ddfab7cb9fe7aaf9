"""Which of the target's values are bad or good, and which are open loans or no loans at all."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.facts import Source
from scoretrail.ledger.formats.schema import BLANK, Schema
from scoretrail.ledger.formats.values import fold_label, is_numeral, lookalike, plain_label
from scoretrail.ledger.messages import Message
from scoretrail.ledger.tapes.cells import MISSING_WORDS, fault_of, read_text
from scoretrail.ledger.tapes.headers import listing
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.tapes.survey import ColumnSurvey
from scoretrail.ledger.tapes.vocabulary import says

MAX_LABELS = 50
_DAYS_TO_DEFAULT = 90
_OPPOSITES = {"1": "0", "yes": "no", "y": "n", "bad": "good"}


class Outcomes(NamedTuple):
    bad: tuple[str, ...] = ()
    good: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    open_outcomes: bool = False
    open: tuple[str, ...] = ()
    not_booked: tuple[str, ...] = ()
    label_sources: Mapping[str, Source] = {}


def first_outcomes(target: str | None, survey: ColumnSurvey, roles: Roles) -> Outcomes:
    if target is None:
        if roles.bad or roles.good or roles.open or roles.not_booked:
            raise BadInput.of(
                "{option.bad}, {option.good}, {option.open} and {option.not_booked} are values "
                "of the target, so name it with {option.target}.",
                field="target",
            )
        return Outcomes()
    seen = labels_in(survey)
    if len(seen) > MAX_LABELS:
        raise BadInput(f"{target!r} has over {MAX_LABELS} different values, so it is no outcome.")
    holds = f"The target {target!r} holds {listing(seen.values(), MAX_LABELS) or 'no value yet'}."
    bad, good = _given(roles, seen)
    unsettled = _spelled((*roles.open, *roles.not_booked), seen)
    named = bad | good | unsettled
    rest = {folded: label for folded, label in seen.items() if folded not in named}
    for folded, label in named.items():
        # A label that is still to come is fine, but a slip would leave its loans unlabelled.
        if folded not in seen and (near := difflib.get_close_matches(folded, rest, 1, 0.85)):
            raise BadInput(f"{holds} Did you mean {rest[near[0]]!r} for {label!r}?")
    if not bad:
        evident = _evident_bad(target, {f: v for f, v in seen.items() if f not in unsettled})
        if len(good) == len(rest) == 1 and good.keys() <= seen.keys():
            evident = next(iter(rest))
        if evident is None or evident in good:
            raise BadInput.of(
                "{holds} Say which are bad with {option.bad}, and which are good with "
                "{option.good}.",
                holds=holds,
            )
        bad = {evident: rest.pop(evident, evident)}
    for label in rest.values():
        if known := lookalike(label, [*bad.values(), *good.values()]):
            raise BadInput.of(
                "{holds} {label!r} differs from {known!r} only in punctuation. Mend it, or "
                "list it too with {option.bad} or {option.good}.",
                holds=holds,
                label=label,
                known=known,
            )
    if roles.good:
        found = Outcomes(tuple(bad.values()), tuple(good.values()), tuple(rest.values()), True)
        return _with_standings(_proposed(found, [] if roles.bad else bad.values()), roles, seen)
    if not rest and len(bad) == 1:
        opposites = _OPPOSITES | {good: bad for bad, good in _OPPOSITES.items()}
        rest = {opposites[folded]: opposites[folded] for folded in bad if folded in opposites}
    if len(rest) != 1 or len(bad) != 1:
        advice = Message(" Say which are good with {option.good}; the rest have no outcome yet.")
        raise BadInput(holds + advice)
    found = Outcomes(tuple(bad.values()), tuple(rest.values()))
    inferred = found.good if roles.bad else found.good + found.bad
    return _with_standings(_proposed(found, inferred), roles, seen)


def revised_outcomes(schema: Schema, roles: Roles, seen: Iterable[str] = ()) -> Outcomes:
    """Labels that are named join their class, and the others stay where they are.

    Of the labels `seen` in a tape, a new one is listed if its words say what it means.
    """
    known = {fold_label(label): label for label in schema.labels}
    new = [plain_label(v) for v in seen if fold_label(v) not in known and standing_by_words(v)]
    if schema.open_outcomes:  # Records may already hold a label that is listed only now.
        given = (*roles.bad, *roles.good, *roles.open, *roles.not_booked)
        known = {fold_label(v): plain_label(v) for v in given} | known
    bad, good = (tuple(given.values()) for given in _given(roles, known))
    unsettled = tuple(_spelled((*roles.open, *roles.not_booked), known).values())
    settled = bad + good
    outcomes = Outcomes(
        _without(schema.bad + bad, good + unsettled),
        _without(schema.good + good, bad + unsettled),
        _without((*schema.pending, *new), settled),
        schema.open_outcomes or bool(good),
        _without(schema.open, settled),
        _without(schema.not_booked, settled),
        {label: by for label, by in schema.label_sources.items() if label not in settled},
    )
    if not outcomes.bad or (schema.good and not outcomes.good):
        raise BadInput(
            f"The portfolio has {listing(schema.bad)} as bad and {listing(schema.good)} as good. "
            + Message("To swap them, give both {option.bad} and {option.good}.")
        )
    return _with_standings(outcomes, roles, known)


def _without(labels: Iterable[str], others: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(label for label in labels if label not in others))


def _proposed(outcomes: Outcomes, labels: Iterable[str]) -> Outcomes:
    """Says that the classes of these labels followed from the target's values."""
    return outcomes._replace(label_sources=dict.fromkeys(labels, "values"))


def _with_standings(outcomes: Outcomes, roles: Roles, known: Mapping[str, str]) -> Outcomes:
    """Tells open loans from applications, as the user says, and otherwise as a label's words do."""
    open = tuple(_spelled(roles.open, known).values())
    not_booked = tuple(_spelled(roles.not_booked, known).values())
    stated = open + not_booked
    if twice := [x for x in stated if x in outcomes.bad + outcomes.good or stated.count(x) > 1]:
        raise BadInput(f"{twice[0]!r} is given two meanings.")
    open, not_booked = (
        _without(outcomes.open + open, not_booked),
        _without(outcomes.not_booked + not_booked, open),
    )
    sources = {label: by for label, by in outcomes.label_sources.items() if label not in stated}
    unsaid = _without(outcomes.pending, open + not_booked)
    proposed = {label: found for label in unsaid if (found := standing_by_words(label))}
    return outcomes._replace(
        pending=_without(outcomes.pending + open + not_booked, [BLANK]),
        open=(*open, *(label for label in proposed if proposed[label] == "open")),
        not_booked=(*not_booked, *(label for label in proposed if proposed[label] != "open")),
        label_sources=sources | dict.fromkeys(proposed, "name"),
    )


def standing_by_words(label: str) -> str | None:
    days = re.search("[0-9]{1,4}", label)
    if days and int(days[0]) >= _DAYS_TO_DEFAULT:
        return None  # A loan that is so late may be one that the user forgot to call bad.
    found = [standing for standing in ("open", "not-booked") if says(label, standing)]
    return found[0] if len(found) == 1 else None


def _spelled(given: Iterable[str], known: Mapping[str, str]) -> dict[str, str]:
    """The labels that a user gave, by their folded forms, and as the target spells them."""
    try:
        labels = [read_text(label) or BLANK for label in given]
    except ValueError as error:
        raise BadInput(f"An outcome's label {error}.") from None
    return {fold_label(label): known.get(fold_label(label), _spell(label)) for label in labels}


def _spell(value: str) -> str:
    return plain_label(value) if is_numeral(value) else " ".join(value.split())


def labels_in(survey: ColumnSurvey) -> dict[str, str]:
    """The commonest spelling of each label, by its folded form."""
    counts: Counter[str] = Counter()
    for cell, count in survey.sample.items():
        with suppress(ValueError):  # Reading the rows reports such a cell.
            if (text := read_text(cell)).casefold() not in MISSING_WORDS and not fault_of(cell):
                counts[_spell(text)] += count
    labels: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        labels.setdefault(fold_label(label), label)
    return dict(sorted(labels.items()))


def _given(roles: Roles, known: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    bad, good = _spelled(roles.bad, known), _spelled(roles.good, known)
    if BLANK in bad | good:
        raise BadInput.of(
            "{option.bad} and {option.good} need a value. An empty target means no outcome yet."
        )
    if both := bad.keys() & good.keys():
        raise BadInput(f"{listing(bad[folded] for folded in both)} cannot be both bad and good.")
    return bad, good


def _evident_bad(target: str, seen: dict[str, str]) -> str | None:
    if seen and seen.keys() <= {"bad", "good"}:
        return "bad"
    if says(target, "named-for-good"):
        return None
    for bad, good in _OPPOSITES.items():
        if seen and seen.keys() <= {bad, good} and (bad == "1" or says(target, "named-for-bad")):
            return bad
    return None
