"""A client's reconciliations, and its lists of a model's records."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, TextIO

import pandas as pd

from scoretrail.api.client.arguments import checked
from scoretrail.api.client.connections import Connection
from scoretrail.api.client.frames import Loans, read_csv, upload
from scoretrail.api.client.model import Model
from scoretrail.api.client.pages import Page
from scoretrail.api.operations import reconciling
from scoretrail.pipeline.services.model_records import page as records_page
from scoretrail.pipeline.services.model_records.figures import ModelRecords
from scoretrail.pipeline.services.reconciliation import page
from scoretrail.pipeline.services.reconciliation.figures import (
    Reconciliation,
    ReconciliationRequest,
)


@dataclass(frozen=True)
class ReconciliationReport(Page):
    """A reconciliation. Its numbers are in `figures`."""

    figures: Reconciliation = field(repr=False)
    _command: ClassVar[str] = "reconcile"

    def items(self) -> pd.DataFrame:
        """A row for each item and each column that differs, as in the command's CSV."""
        return _frame(partial(page.write_items, self.figures), *page.NUMBERS)


@dataclass(frozen=True)
class RecordsReport(Page):
    """The records of a model. Their counts are in `figures`."""

    figures: ModelRecords = field(repr=False)
    _command: ClassVar[str] = "model-records"

    def records(self) -> pd.DataFrame:
        """A row for each record of the portfolio, as in the command's CSV."""
        table = _frame(partial(records_page.write_records, self.figures))
        return table.astype({"version": int})


class Reconciling:
    """The part of `Client` that makes them."""

    _connection: Connection

    def reconcile(
        self, portfolio: str, applications: Loans | None = None, **options: Any
    ) -> ReconciliationReport:
        """Loans, decisions and applications that disagree, with the options of the command."""
        if applications is None:
            request = checked(ReconciliationRequest, options)
            figures = self._connection.run(reconciling.reconciliation, portfolio, request)
        else:
            path = f"{self._connection.path_of(portfolio)}/reconciliation"
            with upload(applications, options) as form:
                figures = self._connection.post(path, Reconciliation, **form)
        return ReconciliationReport(page.render(figures), figures)

    def model_records(self, model: Model | str) -> RecordsReport:
        """The records that a model used, and why each other one was left out."""
        typed = model.id if isinstance(model, Model) else str(model)
        figures = self._connection.run(reconciling.model_records, typed)
        return RecordsReport(records_page.render(figures), figures)


def _frame(write: Callable[[TextIO], None], *numbers: str) -> pd.DataFrame:
    text = io.StringIO(newline="")
    write(text)
    return read_csv(text.getvalue().encode(), numbers)
