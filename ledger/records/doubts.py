"""What must be asked before a book's bad rate can be trusted, since its tape does not say."""

import shlex
from collections import Counter

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.maturity import Maturity, Window
from scoretrail.ledger.records.maturity import LoanAges

MAX_UNDATED = 0.02
"""The share of the defaults that may count as within a window without a date to show it."""
_REVISE = "scoretrail portfolios revise PORTFOLIO"


def require_no_doubt(ages: LoanAges, maturity: Maturity | None) -> None:
    if found := doubts(ages, maturity):
        raise BadInput("\n".join(found))


def doubts(ages: LoanAges, maturity: Maturity | None) -> list[str]:
    """Each names the option that settles it."""
    found = [_about_cures(ages, name) for name in ages.schema.meaning("default-date")]
    if maturity:
        until = str(maturity.until)
        if window := maturity.window:
            found.append(_about_labels(ages, until))
            found.append(_about_cures(ages, window.outcome_date))
            found.append(_about_undated(ages, window, until))
        elif all(day > until for day, _, _ in ages.loans):
            # Applications that pass for open loans can make every vintage look young.
            found.append(_about_labels(ages, "9999-12-31"))
    return list(dict.fromkeys(filter(None, found)))


def _about_labels(ages: LoanAges, until: str) -> str | None:
    labels = Counter[str]()
    for (day, label, standing), count in ages.loans.items():
        if standing == "unsaid" and day <= until:
            labels[label[:80]] += count
    if not labels:
        return None
    counts = ", ".join(f"{count:,} are {label!r}" for label, count in labels.most_common(10))
    first = shlex.quote(labels.most_common(1)[0][0])
    return (
        f"Of the rows with no outcome, {counts}. Those may be loans that are still open, or "
        "applications that were never booked, and the bad rate depends on which. Say it for each "
        f"label, with `{_REVISE} --open {first}` or `--not-booked {first}`."
    )


def _about_cures(ages: LoanAges, name: str) -> str | None:
    """A loan that has a date here and is not labelled bad was cured, or else it was repaid."""
    meaning, dated = ages.schema.column(name).known.meaning, ages.dated[name]
    others = dated.total() - dated["bad"]
    if meaning.value == "default-date":
        are_most = 2 * others > ages.loans.total() - ages.labelled("bad")
        is_in_doubt = are_most and meaning.source != "user"
    else:
        closes_loans = 2 * dated["good"] > ages.labelled("good")
        is_in_doubt = others > 0 and meaning.source is None and not closes_loans
    if not is_in_doubt:
        return None
    as_default, as_end = (shlex.quote(f"{name}.meaning={x}-date") for x in ("default", "end"))
    return (
        f"{others:,} loans that are not labelled bad have a date in {name!r}. If they defaulted "
        f"on it and were cured, they are bad: say so with `{_REVISE} --fact {as_default}`. If "
        f"good loans have such a date too, give `--fact {as_end}`."
    )


def _about_undated(ages: LoanAges, window: Window, until: str) -> str | None:
    undated, dates = ages.undated_defaults(window.outcome_date, until), ages.defaults
    defaults = sum(n for (made, _), n in dates[window.outcome_date].items() if made <= until)
    if ages.schema.undated_as_bad or undated <= MAX_UNDATED * defaults:
        return None
    return (
        f"{undated:,} of the {defaults:,} defaults that are old enough have no date in "
        f"{window.outcome_date!r}, so nothing shows whether they came within {window.months} "
        "months. Import their dates with --amend, or train with no window. To count them all as "
        f"within it, which errs toward a high PD, give `{_REVISE} --undated-as-bad`."
    )
