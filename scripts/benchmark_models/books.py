"""The public data sets of the benchmark, and the folds that every system shares."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

# What Lending Club knew on the day of issue. Its other columns were written afterwards.
ORIGINATION = (
    *("loan_amnt", "term", "int_rate", "installment", "grade", "sub_grade", "emp_length"),
    *("home_ownership", "annual_inc", "verification_status", "purpose", "addr_state", "dti"),
    *("delinq_2yrs", "fico_range_low", "inq_last_6mths", "mths_since_last_delinq", "open_acc"),
    *("pub_rec", "revol_bal", "revol_util"),
)


@dataclass(frozen=True)
class Book:
    file: str
    target: str
    bad: str  # how the target's value ends for a default
    folds: int
    columns: tuple[str, ...] | None = None

    def read(self, folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
        if self.file.endswith(".xlsx"):
            frame = pd.read_excel(folder / self.file, engine="calamine")
        else:
            frame = pd.read_csv(folder / self.file, na_values="?", low_memory=False)
        bad = frame.pop(self.target).astype(str).str.endswith(self.bad).to_numpy(dtype=int)
        frame = frame[list(self.columns)] if self.columns else frame
        frame = frame.drop(columns=["ID", "id", "issueDate"], errors="ignore")
        return frame.astype(dict.fromkeys(frame.select_dtypes("number"), float)), bad

    def split(self, bad: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(StratifiedKFold(self.folds, shuffle=True, random_state=0).split(bad, bad))


BOOKS = {
    "german": Book("german.csv", "class", "2", 5),
    "australian": Book("australian.csv", "class", "0", 5),
    "japanese": Book("japanese.csv", "class", "-", 5),
    "taiwan": Book("taiwan.csv", "default_payment_next_month", "1", 3),
    "lendingclub": Book(
        "lendingclub_2007_2011.csv.gz", "loan_status", "Charged Off", 3, ORIGINATION
    ),
}
TIANCHI = Book("tianchi_sample.xlsx", "isDefault", "1", 5)
