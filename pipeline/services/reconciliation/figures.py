"""What a reconciliation is asked, and what it finds."""

import datetime
from typing import Annotated, Literal, NamedTuple

from scoretrail.ledger.formats.decisions import Outcome
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import MessageText
from scoretrail.ledger.shown import Shown

Kind = Literal[
    "declined",
    "undecided",
    "unsettled",
    "approved-late",
    "other-values",
    "amended",
    "above-limit",
    "decision-erased",
    "unbooked-serviced",
    "turned",
    "never-decided",
    "misstated",
    "unlisted",
    "limit-overridden",
    "drew-less",
    "late-history",
    "serviced",
    "repeated",
    "reapplied",
]


class Heading(NamedTuple):
    title: str
    is_exception: bool = True
    """The others are for information, since an honest lender has them too."""
    sides: tuple[str, str] = ("Decided", "Booked")
    """What the two values of a difference are."""


_TRIES = ("Try before", "This try")
KINDS: dict[Kind, Heading] = {
    "declined": Heading("Booked against a decline"),
    "undecided": Heading("Booked with no decision"),
    "unsettled": Heading("Booked on a referral that was never settled"),
    "approved-late": Heading("Approved only after the booking"),
    "other-values": Heading("Booked on other values than were decided"),
    "amended": Heading("Booked as decided, and then amended", sides=("Decided", "Amended to")),
    "above-limit": Heading("Booked above the offered limit", sides=("Limit", "Booked")),
    "decision-erased": Heading("Booked, with a decision that was erased"),
    "unbooked-serviced": Heading(
        "Labelled as never booked, but changing as a loan does", sides=("At first", "Amended to")
    ),
    "turned": Heading("Declined, and then approved on other values", sides=_TRIES),
    "never-decided": Heading("In the list of applications, but never decided"),
    "misstated": Heading("Decided on other values than the list's", sides=("Decided", "Listed")),
    "unlisted": Heading("Decided, but not in the list of applications"),
    "limit-overridden": Heading("Approved above the limit by a person", False, ("Limit", "Booked")),
    "drew-less": Heading("Booked for less than was approved", False),
    "late-history": Heading("Dated before the first approval, but registered after it", False),
    "serviced": Heading("The largest later changes by servicing", False, ("Decided", "Amended to")),
    "repeated": Heading("Decided more than once", False, _TRIES),
    "reapplied": Heading("A declined borrower, approved under another key", False, _TRIES),
}
"""In the order in which they are shown."""
OF_A_LIST: tuple[Kind, ...] = ("never-decided", "misstated", "unlisted")


class ReconciliationRequest(Frozen):
    since: Annotated[str | None, Shown("From", "TIME")] = None
    """A time (UTC), or a day for its start."""
    until: Annotated[str | None, Shown("Until", "TIME")] = None
    """A time (UTC), or a day for its end."""
    last_entry: Annotated[str | None, Shown(form="ID")] = None
    """Read the ledger only up to this entry, as an earlier reconciliation did."""


class Difference(Frozen):
    """In one column. A blank is null."""

    column: str
    decided: str | None
    """Or else the limit, or the value in the try before."""
    found: str | None
    size: float
    """For numbers, in standard deviations of the decided applicants' values. Otherwise 1."""


class Try(Frozen):
    """One of an applicant's decisions."""

    decision_id: str
    time: datetime.datetime
    outcome: Outcome
    """After any overrides."""
    by: str
    changes: tuple[Difference, ...]
    """Since the try before."""


class Item(Frozen):
    kind: Kind
    key: dict[str, str]
    """Empty if there is none."""
    uid: str | None = None
    """Of the loan's record."""
    version: int | None = None
    booked: datetime.date | None = None
    """The loan's date, or else the day on which it was registered as a loan."""
    row: int | None = None
    """In the list of applications."""
    decision_id: str | None = None
    decided: datetime.datetime | None = None
    outcome: Outcome | None = None
    """After any overrides."""
    differences: tuple[Difference, ...] = ()
    """The largest first."""
    tries: tuple[Try, ...] = ()
    became_approval: bool = False
    """Whether one of its tries was declined, and a later one approved."""
    note: str = ""

    @property
    def size(self) -> float:
        changes = (*self.differences, *(each for own in self.tries for each in own.changes))
        return max((each.size for each in changes), default=0)

    @property
    def name(self) -> str:
        """What a person knows it by."""
        return ", ".join(self.key.values()) or (self.uid or self.decision_id or "")[:12]


class Coverage(Frozen):
    """The total is those that were compared, and those that were set aside."""

    total: int
    compared: int
    set_aside: dict[str, int]
    """By the reason."""


class Place(Frozen):
    """An entry on the chain."""

    id: str
    block: int
    time: datetime.datetime


class ListedFile(Frozen):
    name: str
    sha256: str
    options: str
    """Those that it was read with, as the command takes them."""
    rows: Coverage


class Reconciliation(Frozen):
    date: datetime.datetime
    release: str
    portfolio: str
    portfolio_id: str
    since: str | None
    until: str | None
    last_entry: Place
    """Nothing later was read."""
    first_approval: Place | None
    conclusion: str
    exceptions: int
    """How many of the items are. One loan may give several."""
    counts: dict[Kind, int]
    """Of each kind that was looked for."""
    records: Coverage
    decisions: Coverage
    applications: ListedFile | None
    loans_with_exceptions: int
    unchecked: int
    """Loans from after the first approval that could not be held against a decision."""
    at_counter_offer: int
    """How many loans were booked at the counter-offer of a decline or a referral."""
    columns: tuple[str, ...]
    """Those that were compared."""
    cautions: tuple[MessageText, ...]
    limits: tuple[str, ...]
    items: tuple[Item, ...]
    """By kind, and then with the largest difference first."""

    def of_kind(self, kind: Kind) -> list[Item]:
        return [item for item in self.items if item.kind == kind]
