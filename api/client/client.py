"""The Python client: from a data frame to a verified model, and on to decisions."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pandas as pd

from scoretrail.api.client.arguments import checked, taken_from, with_fields
from scoretrail.api.client.connections import Connection, HomeConnection
from scoretrail.api.client.evidence import Evidence
from scoretrail.api.client.frames import Loans, aligned, read_csv, table_of, upload
from scoretrail.api.client.model import Model
from scoretrail.api.client.pages import MonitoringReport, Profile, RollRateReport
from scoretrail.api.client.reconciling import Reconciling
from scoretrail.api.http.deciding import NotDecided
from scoretrail.api.http.imports import Registered, RegisteredRows
from scoretrail.api.operations import exploring, models, monitoring
from scoretrail.api.operations.portfolios import InPortfolio
from scoretrail.api.remote import retry_header
from scoretrail.api.wordings import PYTHON, errors_in
from scoretrail.ledger.decisions.views import WhatIf
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.policies import MAX_SHADOWS
from scoretrail.pipeline.exploration.page import render
from scoretrail.pipeline.services.deciding.decision_service import DecisionOptions
from scoretrail.pipeline.services.deciding.what_ifs import WhatIfOptions
from scoretrail.pipeline.services.exploring import ProfileRequest
from scoretrail.pipeline.services.monitoring import page as monitoring_page
from scoretrail.pipeline.services.roll_rates import page as roll_rates_page
from scoretrail.pipeline.services.roll_rates.analysis import RollRequest
from scoretrail.pipeline.services.training.requests import request_from

_DECIDED_NUMBERS = (
    *("pd", "score", "limit", "counter_offer", "grade_limit", "earlier_count", "nearest"),
    *(f"shadow_pd_{n + 1}" for n in range(MAX_SHADOWS)),
)


class Client(Evidence, Reconciling):
    """Of a home's folder or a server's URL. By default, of the command line's home.

    A server needs a `token`, which may also be in SCORETRAIL_TOKEN.

    Loans and applicants may be a data frame, a list of dictionaries or the path of a tape. A named
    index counts as a column. Input that is refused raises `ValueError`. The other errors,
    `IntegrityFailure` and `Unavailable`, are in `scoretrail.ledger.errors`.
    """

    def __init__(
        self, place: str | os.PathLike[str] | None = None, token: str | None = None
    ) -> None:
        if isinstance(place, str) and "://" in place:
            self._connection = Connection(place, token)
        else:
            self._connection = HomeConnection(None if place is None else Path(place))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the home or the server. A `with` block does that too."""
        self._connection.close()

    def register(self, portfolio: str, loans: Loans, **options: Any) -> Registered | RegisteredRows:
        """Commit loans, or with a `table` its rows. It takes the options of `scoretrail import`."""
        with upload(loans, options) as request:
            answer = self._connection.send(
                "POST", f"{self._connection.path_of(portfolio)}/imports", **request
            )
        answer_type = Registered if options.get("table") is None else RegisteredRows
        return answer_type.model_validate_json(answer, extra="ignore")

    @with_fields
    def profile(self, portfolio: str, request: ProfileRequest) -> Profile:
        """Each column's figures, with the options of `scoretrail profile`."""
        figures = self._connection.run(exploring.profile, portfolio, request)
        return Profile(render(figures), figures)

    @with_fields
    def roll_rates(self, portfolio: str, request: RollRequest) -> RollRateReport:
        """Of a related table's `column`, with the options of `scoretrail roll-rates`."""
        figures = self._connection.run(exploring.roll_rates, portfolio, request)
        return RollRateReport(roll_rates_page.render(figures), figures)

    @errors_in(PYTHON)
    def train(self, portfolio: str, settings: Mapping[str, Any] = {}, **options: Any) -> Model:
        """Both take the options of `scoretrail train` and a recipe's settings.

        `learner` may be an unfitted estimator, of which only the parameters are taken.
        """
        if not isinstance(settings, Mapping):
            raise BadInput("Give the settings as a dictionary.", field="settings")
        learner = options.get("learner")
        if learner is not None and not isinstance(learner, str):
            from scoretrail.pipeline.learners.unfitted import settings_of

            own, seed = settings_of(learner)
            options = {"seed": seed, **options, **own}
        return self.model(self._connection.train(portfolio, request_from(settings, options)))

    def model(self, id: str) -> Model:
        """By its ID, or a unique prefix of that."""
        return Model(self._connection, str(id))

    def models(self, portfolio: str | None = None) -> pd.DataFrame:
        """A row for each model, with its test's figures."""
        found = self._connection.run(
            models.list_models, checked(InPortfolio, {"portfolio": portfolio})
        ).read()
        shown = {"model_id", "portfolio", "recipe", "effort", "seed", "by", "parent_model_id"}
        return table_of(each.model_dump(include=shown) | each.metrics for each in found)

    def decide(
        self,
        portfolio: str,
        applicants: Loans,
        idempotency_key: str | None = None,
        *,
        rows: Mapping[str, Loans] | None = None,
        dry_run: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Decide with the live model, and record each decision. A row has its reasons.

        It takes the options of `scoretrail decide`. `rows` has, by a related table's name, any rows
        that come with the applicants. If it stops partway it raises `Unavailable`, and the same
        call then goes on from there.

        With `dry_run` nothing is recorded, and the frame has `dry_run` in place of `decision_id`.
        Each column in `vary` then adds the nearest value that would be approved, as `nearest:NAME`.
        """
        if "vary" in options and not dry_run:
            raise BadInput("`vary` needs dry_run=True.", field="vary")
        asked = taken_from(options, WhatIfOptions if dry_run else DecisionOptions)
        route, query = "what-ifs" if dry_run else "decisions", asked.model_dump(exclude_unset=True)
        with upload(applicants, options, rows) as request:
            path = f"{self._connection.path_of(portfolio)}/{route}/file"
            headers = retry_header(idempotency_key)
            answer = self._connection.score(path, params=query, headers=headers, **request)
        if not dry_run:
            self._connection.anchor()
        return aligned(read_csv(answer, _DECIDED_NUMBERS), applicants)

    @with_fields
    def monitor(self, portfolio: str, request: monitoring.MonitoringRequest) -> MonitoringReport:
        """The live policy's decisions, with the options of `scoretrail monitor`."""
        figures = self._connection.run(monitoring.monitoring, portfolio, request)
        return MonitoringReport(monitoring_page.render(figures), figures)

    def what_if(
        self, portfolio: str, decision: str, changes: Mapping[str, Any] = {}, **options: Any
    ) -> WhatIf:
        """What the live model would make of a past decision's values, with some of them changed.

        It takes `vary`, as a dry run of `decide` does. Nothing is recorded.
        """
        record = {name: None if pd.isna(each) else str(each) for name, each in changes.items()}
        body = checked(WhatIfOptions, options).model_dump(exclude_unset=True)
        body |= {"from_decision": str(decision), "records": [record]}
        path = f"{self._connection.path_of(portfolio)}/what-ifs"
        return self._connection.post(path, NotDecided, json=body).what_ifs[0]
