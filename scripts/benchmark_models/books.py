"""The data sets of the benchmark, and the folds that every system shares."""

from dataclasses import dataclass
from pathlib import Path

import companies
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

PAKDD_PROTECTED = (
    *("SEX", "MARITAL_STATUS", "STATE_OF_BIRTH", "CITY_OF_BIRTH", "NACIONALITY", "AGE"),
    *(
        f"{place}_{part}"
        for place in ("RESIDENCIAL", "PROFESSIONAL")
        for part in ("CITY", "BOROUGH", "PHONE_AREA_CODE", "ZIP_3")
    ),
)


@dataclass(frozen=True)
class Book:
    file: str
    target: str
    bad: str  # how the target's value ends for a default
    folds: int
    columns: tuple[str, ...] | None = None
    withheld: tuple[str, ...] = ()
    """No system gets these columns."""

    def read(self, folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
        if self.file.endswith(".xlsx"):
            frame = pd.read_excel(folder / self.file, engine="calamine")
        elif self.file.endswith(".txt.gz"):
            names = (folder / self.file.replace(".txt.gz", ".columns.txt")).read_text().split()
            options = {"sep": "\t", "encoding": "latin-1", "na_values": [" "], "low_memory": False}
            frame = pd.read_csv(folder / self.file, names=names, **options)
        else:
            frame = pd.read_csv(folder / self.file, na_values="?", low_memory=False)
        bad = frame.pop(self.target).astype(str).str.endswith(self.bad).to_numpy(dtype=int)
        frame = frame[list(self.columns)] if self.columns else frame
        frame = frame.drop(
            columns=["ID", "id", "ID_CLIENT", "issueDate", *self.withheld], errors="ignore"
        )
        return frame.astype(dict.fromkeys(frame.select_dtypes("number"), float)), bad

    def split(self, bad: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(StratifiedKFold(self.folds, shuffle=True, random_state=0).split(bad, bad))


class Generated(Book):
    def read(self, folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
        return companies.generate(seed=0)


BOOKS = {
    "german": Book(
        "german.csv", "class", "2", 5, None, ("personal_status_sex", "age", "foreign_worker")
    ),
    "australian": Book("australian.csv", "class", "0", 5),
    "japanese": Book("japanese.csv", "class", "-", 5),
    "taiwan": Book(
        "taiwan.csv", "default_payment_next_month", "1", 3, None, ("SEX", "MARRIAGE", "AGE")
    ),
    "lendingclub": Book(
        "lendingclub_2007_2011.csv.gz", "loan_status", "Charged Off", 3, ORIGINATION
    ),
    "pakdd": Book("pakdd2010.txt.gz", "TARGET_LABEL_BAD", "1", 3, None, PAKDD_PROTECTED),
    # Only good loans have a weight above 1, so it would give the outcome away.
    "cars": Book("auto_accepts.csv", "bad", "1", 3, None, ("app_id", "weight")),
    "companies": Generated("", "", "", 3),
}
TIANCHI = Book("tianchi_sample.xlsx", "isDefault", "1", 5)
