"""A snapshot's loans by period of origination, and the horizon that its outcomes speak of."""

from collections import Counter, defaultdict
from itertools import accumulate
from typing import Any

import orjson

from scoretrail.ledger.formats.maturity import default_day
from scoretrail.ledger.formats.moments import days_after
from scoretrail.ledger.formats.values import is_numeral
from scoretrail.ledger.messages import Message, Option
from scoretrail.ledger.records.maturity import LoanAges, month_of
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.maturity import MaturityReport, VintageCounts

MAX_PERIODS, MAX_MONTHS = 12, 120


def vintages_of(snapshot: VerifiedSnapshot, ages: LoanAges, weight: str | None) -> MaturityReport:
    """A loan that has no positive number in the column `weight` counts once."""
    schema = snapshot.schema
    dated, maturity = _outcome_date(snapshot, ages), snapshot.manifest.rule.maturity
    lag = maturity.window.lag if maturity and maturity.window else 0
    months: dict[int, Counter[Any]] = defaultdict(Counter)
    for used, records in ((True, snapshot.records), (False, snapshot.context.immature)):
        for values in (orjson.loads(record.content or b"{}") for record in records):
            if ages.origination and (day := schema.column(ages.origination).day_in(values)):
                counts, is_bad = months[month_of(day)], schema.is_bad(values)
                counts.update(loans=1, bad=bool(is_bad), open=is_bad is None, used=used)
                given = values.get(weight, "")
                size: Any = max(0, float(given)) or 1 if is_numeral(given) else 1
                counts.update({"all": size, ("is", is_bad): size})
                if is_bad and dated and (defaulted := default_day(schema, values, dated, lag)):
                    counts[max(0, month_of(defaulted) - month_of(day))] += size
    width = next(
        w for w in (1, 3, 12, 24, 60, 120_000) if len({m // w for m in months}) <= MAX_PERIODS
    )
    periods, last = [], month_of(str(days_after(ages.observed_until(dated), -max(lag, 0))))
    for first in sorted({month // width * width for month in months}):
        own = [month for month in months if first <= month < first + width]
        counts = sum((months[month] for month in own), Counter())
        # A curve ends where its youngest loans were last seen.
        age = min(MAX_MONTHS, last - max(own)) if dated else -1
        curve = [round(n / counts["all"], 4) for n in accumulate(counts[m] for m in range(age + 1))]
        totals = {name: counts[name] for name in ("loans", "bad", "open", "used")}
        weights = counts["all"], counts["is", True], counts["is", None]
        periods.append(
            VintageCounts(label=_label(first, width), curve=curve, weights=weights, **totals)
        )
    return MaturityReport(horizon=_horizon(snapshot, ages), periods=periods)


def cautions_on_dates(snapshot: VerifiedSnapshot, ages: LoanAges) -> list[str]:
    """About the dates that the snapshot's rule could not take as they stand."""
    maturity, dated = snapshot.manifest.rule.maturity, _outcome_date(snapshot, ages)
    if maturity is None or dated is None:
        return []
    cautions = ages.dates_beyond(dated)
    if maturity.undated_as_bad and (undated := ages.undated_defaults(dated, str(maturity.until))):
        cautions.append(f"{undated:,} defaults have no {dated}, and count as within the window.")
    known = snapshot.schema.column(dated).known
    if (
        maturity.window
        and known.meaning.value in ("end-date", "last-payment")
        and not known.lag.source
    ):
        cautions.append(
            Message(
                "{dated} is taken for the day of default itself. If it comes later or earlier, "
                "say by how many days with {lag}.",
                dated=dated,
                lag=Option("fact", f"{dated}.lag=DAYS"),
            )
        )
    return cautions


def _outcome_date(snapshot: VerifiedSnapshot, ages: LoanAges) -> str | None:
    maturity = snapshot.manifest.rule.maturity
    return maturity.window.outcome_date if maturity and maturity.window else ages.outcome_date()


def _label(first: int, width: int) -> str:
    year, month = divmod(first, 12)
    short = {1: f"{year}-{month + 1:02}", 3: f"{year} Q{month // 3 + 1}", 12: str(year)}
    return short.get(width, f"{year} to {year + width // 12 - 1}")


def _horizon(snapshot: VerifiedSnapshot, ages: LoanAges) -> str:
    maturity, whole_life = (
        snapshot.manifest.rule.maturity,
        "The PD is that of a default at any time in a loan's life.",
    )
    if maturity and maturity.window:
        return (
            f"The PD is that of a default within {maturity.window.months} months of origination, "
            f"dated by {maturity.window.dated_by}. Loans made up to {maturity.until} had "
            "been watched for that long, and those that outlived the window count as good."
        )
    if maturity:
        return (
            f"{whole_life} Only loans made up to {maturity.until} count, since "
            f"{ages.first_young_vintage()[1] or 'the later ones are too young'}."
        )
    if ages.run_off():
        return f"{whole_life} Young vintages were kept on request, with only their early outcomes."
    if snapshot.context.immature and ages.origination is None:
        return whole_life + Message(
            " With no date of origination, young vintages cannot be left out. Name one with "
            "{option.date}, or the open loans will bias the PDs."
        )
    return whole_life
