"""Everyone who applied: tested loans, with the applications that were never booked beside them.

Approval rates and ratios are of them all. Whatever needs an outcome is of the loans alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from scoretrail.ledger.formats.facts import Facts
from scoretrail.pipeline.core.applications import Applications
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.statistics import among, mean
from scoretrail.pipeline.evaluation.fairness import (
    APPROVAL_RATES,
    MIN_SHOWN,
    by_group,
    cutoff_approving,
    labels_of,
    ratios_at,
    with_age_bands,
)
from scoretrail.pipeline.evaluation.figures import ApprovalRatios, Group, NeverBooked
from scoretrail.pipeline.evaluation.held_out import HeldOutRows, ScoredApplications
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.scoring.model import ScoringModel


def scored_beside(
    applications: Applications,
    places: Ints,
    model: ScoringModel,
    loans: pd.DataFrame,
    protected: Sequence[str],
    ages: Mapping[str, Facts],
) -> ScoredApplications | None:
    """Those that go with the loans at these places. `loans` has every loan's inputs."""
    weights = applications.weights_beside(places)
    if not weights.any():
        return None
    inputs, estimated = _inputs(applications, model, loans)
    recorded = [name for name in protected if name in applications.table]
    groups = with_age_bands(applications.table[recorded], ages, applications.dates)
    return ScoredApplications(
        places=np.arange(len(weights)),
        pds=model.predict_pd(inputs),
        weights=weights,
        protected=groups.dropna(axis="columns", thresh=len(groups) // 2 + 1),
        estimated=tuple(estimated),
        doubtful=tuple(applications.doubtful(loans[list(model.inputs)])),
    ).only(weights > 0)


def everyones_readings(
    applications: Applications, model: ScoringModel, loans: pd.DataFrame
) -> tuple[Readings, Floats]:
    """The readings and weights of all the loans, and then of the applications."""
    parts = model.read(loans), model.read(_inputs(applications, model, loans)[0])
    places = np.arange(len(loans))
    return (
        {name: np.concatenate([part[name] for part in parts]) for name in model.inputs},
        np.append(applications.booked.weights[places], applications.weights_beside(places)),
    )


def _inputs(
    applications: Applications, model: ScoringModel, loans: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    weights = applications.booked.weights[: len(loans)]
    return applications.inputs(loans[list(model.inputs)], weights, model.aggregates)


class Tally(NamedTuple):
    """The rows that a cut-off approves."""

    loans: int
    applications: int

    def is_apart_from(self, other: "Tally") -> bool:
        """Whether the difference between the two cut-offs' figures tells of no single person."""
        loans = abs(self.loans - other.loans)
        return (loans or abs(self.applications - other.applications)) >= MIN_SHOWN


@dataclass(frozen=True, eq=False)
class Applicants:
    """The loans come first. With no applications, these are just the loans."""

    loans: HeldOutRows
    pds: Floats
    weights: Floats | None

    @classmethod
    def of(cls, loans: HeldOutRows) -> Self:
        if (others := loans.applications) is None:
            return cls(loans, loans.pds, loans.weights)
        own = np.ones(len(loans.pds)) if loans.weights is None else loans.weights
        return cls(loans, np.append(loans.pds, others.pds), np.append(own, others.weights))

    @property
    def is_booked(self) -> Flags:
        return np.arange(len(self.pds)) < len(self.loans.pds)

    @property
    def never_booked(self) -> NeverBooked | None:
        if (others := self.loans.applications) is None:
            return None
        return NeverBooked(
            rows=len(others.pds),
            share=mean(~self.is_booked, self.weights),
            mean_pd=mean(others.pds, others.weights),
            estimated=others.estimated,
        )

    def tally(self, approved: Flags) -> Tally:
        return Tally(int(approved[self.is_booked].sum()), int(approved[~self.is_booked].sum()))

    def unknown_share(self, approved: Flags) -> float | None:
        """Of the approved, the share that has no outcome. None with no applications."""
        if self.loans.applications is None:
            return None
        return mean(~self.is_booked[approved], among(self.weights, approved))

    def by_column(self) -> Iterator[tuple[pd.DataFrame, Floats, Floats | None]]:
        """Each protected column as a table, with the PDs and weights of those who were asked."""
        loans, others = self.loans, self.loans.applications
        for name in loans.protected:
            if others is not None and name in others.protected:
                parts = [loans.protected[[name]], others.protected[[name]]]
                yield pd.concat(parts, ignore_index=True), self.pds, self.weights
            else:
                yield loans.protected[[name]], loans.pds, loans.weights

    def cautions(self) -> Iterator[str]:
        if (others := self.loans.applications) is None:
            return
        if unasked := [str(name) for name in self.loans.protected if name not in others.protected]:
            yield (
                f"Most applications that were never booked lack {', '.join(unasked)}. The approval "
                "rates and ratios of those groups are therefore of booked loans alone."
            )
        for name in others.doubtful:
            yield (
                f"Applications that were never booked lack {name} far more often than loans do, "
                "and were scored with that blank, as a new applicant would be. If it is recorded "
                f"only at booking, state the fact {name}.set_by_lender=true and train again."
            )

    def ratios_at(self, cutoffs: Sequence[float]) -> list[ApprovalRatios]:
        found = [ratios_at(cutoffs, *column) for column in self.by_column()]
        return [
            ApprovalRatios(
                cutoff=cutoff,
                approval_rate=mean(self.pds < cutoff, self.weights),
                groups=[group for ratios in found for group in ratios[place].groups],
            )
            for place, cutoff in enumerate(cutoffs)
        ]

    def ratios_over_range(self) -> list[ApprovalRatios]:
        cutoffs = {cutoff_approving(rate, self.pds, self.weights) for rate in APPROVAL_RATES}
        return [each for each in self.ratios_at(sorted(cutoffs)) if each.groups]

    def groups_at(self, cutoff: float) -> list[Group]:
        """Each group's approval rate and ratio among all who applied, and its loans' outcomes."""
        loans, found = self.loans, list[Group]()
        if loans.applications is None:
            return by_group(
                loans.protected, loans.bad, loans.pds, loans.pds >= cutoff, loans.weights
            )
        [ratios] = self.ratios_at([cutoff])
        for table, pds, weights in self.by_column():
            [name] = table.columns
            labels = labels_of(table[name].reset_index(drop=True)).to_numpy(dtype=str)
            booked = pd.DataFrame({name: labels[: len(loans.pds)]})
            for group in by_group(booked, loans.bad, loans.pds, loans.pds >= cutoff, loans.weights):
                # The loans' "(others)" may join several groups of applicants.
                own = np.isin(labels, labels[: len(booked)][labels_of(booked[name]) == group.value])
                update = {
                    "approval_rate": mean(pds[own] < cutoff, among(weights, own)),
                    "approval_ratio": ratios.of(name, group.value),
                }
                found.append(group.model_copy(update=update))
        return found
