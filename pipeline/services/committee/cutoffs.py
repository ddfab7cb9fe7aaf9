"""What round cut-offs would have done to a model's test rows."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from decimal import Decimal

import numpy as np
from scipy.special import logit

from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.scale import Scale
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.headers import suggestion
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.statistics import among, mean
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN
from scoretrail.pipeline.services.committee.figures import CutoffRequest, CutoffRow, CutoffTable
from scoretrail.pipeline.services.committee.money import Book
from scoretrail.pipeline.services.loans.held_out import ModelTest

_THOUSANDTHS = (1, 2, 3, 5, 10, 15, 20, 25, *range(30, 100, 10), *range(100, 200, 20))
ROUND = [Decimal(n) / 1000 for n in (*_THOUSANDTHS, *range(200, 500, 50), *range(500, 1001, 100))]
_BASES = {
    False: "The test rows' losses agree with these PDs.",
    True: "The test rows' losses differ from these PDs by more than chance, so the PDs were "
    "corrected to them before choosing.",
    "stated": "The PDs follow a stated long-run rate, so the choice rests on that and not on the "
    "test rows' losses.",
}


def cutoffs(home: Home, typed: str, request: CutoffRequest = CutoffRequest()) -> CutoffTable:
    provenance = verified_provenance(home, typed)
    if request.exposure is not None:
        _require_amounts(provenance.schema, request.exposure)
    with home.database.reading() as db:
        live = approval_state(db).live.get(provenance.snapshot.portfolio_id)
    policy = live.manifest.policy if live else None
    scale, test = policy.scale if policy else Scale(), ModelTest.of(home, provenance)
    rows, book, wanted = test.rows, None, {*ROUND}
    counted, about = np.ones(len(rows.bad), bool), dict[str, object]()
    if live and policy and live.manifest.model_id == provenance.model.id:
        wanted.add(policy.cutoff)
    if request.exposure is not None and request.lgd and request.margin:
        amounts = test.column(request.exposure).to_numpy(float)
        codes = [float(code) for code in provenance.schema.column(request.exposure).special]
        known = np.isfinite(amounts) & (amounts >= 0) & ~np.isin(amounts, codes)
        counted = known & (amounts > 0)
        if (fewest := np.bincount(rows.bad[counted], minlength=2).min()) < MIN_SHOWN:
            raise BadInput(
                f"A profit needs {MIN_SHOWN} defaults and {MIN_SHOWN} good loans with a positive "
                f"{request.exposure!r} among the test rows, and one outcome has only {fewest}."
            )
        exposures = np.where(known, amounts, 0) * (1 if rows.weights is None else rows.weights)
        is_stated = bool((made := test.evaluation.recalibration) and made.rate)
        lgd, margin = float(request.lgd), float(request.margin)
        book = Book(rows.bad, rows.pds, exposures, lgd, margin, may_correct=not is_stated)
        break_even = margin / (margin + lgd)
        wanted.add(Decimal(f"{break_even:.2g}"))
        about = {"without_exposure": int((~known).sum()), "break_even": break_even}
    if not (limits := _spaced(wanted, rows.pds[counted])):
        raise BadInput(f"Fewer than {MIN_SHOWN} of the model's test rows have not been erased.")
    approvals, best = [rows.pds < float(limit) for limit in limits], None
    if book:
        best, corrects = book.best(approvals), book.corrects
        chosen = None if best is None else limits[best]
        about |= {"best": chosen, "recalibrated": corrects}
        about["finding"] = _finding(
            chosen, break_even, _BASES[corrects if book.may_correct else "stated"]
        )
    return CutoffTable(
        model_id=provenance.model.id,
        request=request,
        rows=len(rows.bad),
        erased=test.erased,
        weighted=rows.weights is not None,
        scale=asdict(scale),
        cutoffs=[
            CutoffRow(
                cutoff=limit,
                score=scale.score(logit(float(limit))) if limit < 1 else None,
                rows=int(approved.sum()),
                approval_rate=mean(approved, rows.weights),
                bad_rate=mean(rows.bad[approved], among(rows.weights, approved)),
                money=book and book.money(approved, None if best is None else approvals[best]),
                best=place == best,
            )
            for place, (limit, approved) in enumerate(zip(limits, approvals, strict=True))
        ],
        **about,
    )


def _require_amounts(schema: Schema, name: str) -> None:
    if name not in schema.names():
        hint = suggestion(name, schema.names())
        raise BadInput(f"The model's records have no column {name!r}. {hint}".strip())
    if (column := schema.column(name)).type != "number" or column.role in (
        "key",
        "borrower",
        "protected",
    ):
        raise BadInput(f"The exposure must be a column of amounts, and {name!r} is not one.")
    if column.role in ("after-outcome", "target"):
        raise BadInput(
            f"{name!r} is written after the decision, so it depends on the outcome. As the "
            "exposure, give the amount that was lent."
        )


def _spaced(wanted: Iterable[Decimal], pds: Floats) -> Sequence[Decimal]:
    """Without those that are so close that their difference would tell of single loans."""
    kept, before = [], 0
    for limit in sorted(wanted):
        approved = int((pds < float(limit)).sum())
        if approved - before >= MIN_SHOWN and not 0 < len(pds) - approved < MIN_SHOWN:
            kept.append(limit)
            before = approved
    return kept


def _finding(best: Decimal | None, break_even: float, basis: str) -> str:
    return " ".join(
        [
            f"A loan breaks even at a PD of {break_even:.1%}.",
            basis,
            "No cut-off is expected to earn a profit."
            if best is None
            else f"The cut-off {best}, or {best:%}, is expected to earn the most.",
        ]
    )
