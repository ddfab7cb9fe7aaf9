"""What a column's name says about it.

Names are compared as words, so `MaritalStatus`, `marital_status` and `MARITAL STATUS` agree,
and `Essex` is not `sex`.
"""

import re
import unicodedata


def words(name: str) -> str:
    """The name in lower case and without accents, with one space between its words."""
    name = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", name.casefold()))


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Whole words, in which a space may be left out."""
    return re.compile(rf"\b(?:{'|'.join(patterns).replace(' ', ' ?')})\b")


_PROTECTED = {
    "sex": _any_of(r"sex[eo]?|\w*gender|genero|geschlecht|geslacht|sesso|(fe)?male|sexual|性别"),
    "race": _any_of(r"race|racial|ra[cz]a|ethni\w+|etnia|caste|hispanic|skin colou?r|民族"),
    "religion": _any_of(r"religi\w+|creed|konfession|宗教"),
    "nationality": _any_of(
        r"nationalit\w+|nacionalidade?|staatsangehorigkeit|citizen(ship)?|immigra\w+|国籍",
        r"foreign (worker|national|born)|foreigner|(national|country of) origin",
        r"(country|place) of birth|birth (country|place)",
    ),
    "marital status": _any_of(
        r"marital\w*|marriage|married|divorced|widowed|婚姻\w*",
        r"(civil|family|personal|relationship) status",
        r"(estado|etat) civil|familienstand|stato civile",
    ),
}

SERVICING = "named like a figure from servicing the loan"

_PAYMENT = r"(re)?(payments?|pymnts?|pmts?|pay)"
_SERVICING = _any_of(
    r"recover(y|ies|ed)|hardship|forbearance|deferral|(debt )?settlement(?! (type|size))",
    r"charged? offs?|chg off|writ(e|ten) offs?|repossess\w+|foreclosure (date|costs?)|workout",
    rf"(last|next|final|latest) {_PAYMENT}|{_PAYMENT} plan|last (fico|credit pull)",
    r"total (pymnt|rec|received|collected|(re)?paid)|late fees?",
    r"out prncp|outstanding principal|principal outstanding",
    r"(principal|interest|fees?|amount|payments?) (re)?(paid|received|collected)",
    r"(paid|repaid|received) (principal|interest|to date)|remaining principal|accrued interest",
    r"(default|payoff|paid off|closed?|closing|closure) (date|dt)|date (of )?(default|closed)",
    r"(days|months|time) to default|(at|given|post|after) default|(net|realised|realized) loss",
    r"payments made|(gross|principal) loss|loss (amount|amt)|lgd|ead|zero balance (code|date)",
)
_HISTORY = _any_of(
    r"prior|previous(ly)?|prev|past(?! due)|hist|history|historical|ever|within|since|before",
    r"bureau|other|existing|at (origination|application)|num|number|count|\d+ (m|mths|months|y)",
)
_SERVICING_HINT = _any_of(
    r"dpd|past due|overdue|arrears|delinquen\w+|collections?|collector|status|stage|bucket",
    r"paid|repaid|received|collected|outstanding|remaining|balance|bal|loss|provision|penalty",
    r"late|current|last|latest|updated|refreshed|default(ed)?|closed|dunning|reminders?|legal",
)

_HOLDER = r"(loan|member|customer|cust|client|borrower|applicant|application|account|acct|user|\
contract|person|record|row|case|listing|agreement|card|passport|tax|national)"
_IDENTIFIER = re.compile(
    rf"({_HOLDER} ?)?(id|uuid|guid|key|ref|reference)|{_HOLDER} ?(no|nr|num|number)|unnamed \d+"
    r"|ssn|iban|url|e ?mail( address)?|index|surname"
    r"|((first|last|full|given|family|customer|client|borrower|applicant) ?)?name"
)
_LABEL = _any_of(
    r"id|uuid|guid|ref|name|address|street|(tele)?phone|mobile|url|e mail",
    r"desc|description|title|notes?|comments?|remarks?|memo|text",
)
_CODE = re.compile(r"\b(id|zip|zip ?code|post(al)? ?code|plz)$")
_DATE = re.compile(r"\b(date|datum|fecha|dob|issued|opened|originated)\b|\b(d|dt|at|on)$")
_ORIGINATION = _any_of(r"issued?|originat(ion|ed)|disburse\w+|funded|funding|booking|booked")


def protected_ground(name: str) -> str | None:
    spaced = words(name)
    return next((ground for ground, named in _PROTECTED.items() if named.search(spaced)), None)


def is_history(name: str) -> bool:
    """Whether the name speaks of the time before the loan, or of other loans."""
    return _HISTORY.search(words(name)) is not None


def is_servicing(name: str) -> bool:
    """Whether the name alone shows that the column is written while the loan runs."""
    return _SERVICING.search(words(name)) is not None and not is_history(name)


def hints_at_servicing(name: str) -> bool:
    """Whether the name would suit a servicing column, as it may also suit an honest one."""
    return _SERVICING_HINT.search(words(name)) is not None and not is_history(name)


def is_origination(name: str) -> bool:
    """Whether a column of dates holds the day on which the loan was made."""
    return (
        _ORIGINATION.search(words(name)) is not None
        and not hints_at_label(name)
        and not is_history(name)
    )


def is_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(words(name)) is not None


def hints_at_label(name: str) -> bool:
    """Whether the column is an identifier or free text if its values seldom repeat."""
    return _LABEL.search(words(name)) is not None


def is_code(name: str) -> bool:
    """Whether digits in the column name something and measure nothing."""
    return _CODE.search(words(name)) is not None


def hints_at_date(name: str) -> bool:
    return _DATE.search(words(name)) is not None
