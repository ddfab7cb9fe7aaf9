"""What a column's name, or the words in it, say about it.

Names are compared as words, so `MaritalStatus`, `marital_status` and `MARITAL STATUS` agree,
and `Essex` is not `sex`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Literal


def words(name: str) -> str:
    """The name in lower case and without accents, with one space between its words."""
    name = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", name.casefold()))


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Whole words, in which a space may be left out."""
    return re.compile(rf"\b(?:{'|'.join(patterns).replace(' ', ' ?')})\b")


def _flag_for(words: str) -> str:
    """A word that has other uses counts only as the whole name, as in `is_black`."""
    return rf"^((is|applicant|borrower|customer|client|non) )?({words})( (flag|ind|dummy|yn))?$"


_PROTECTED = {
    "sex": _any_of(
        r"sex[eo]?|\w*gender|genero|geschlecht|geslacht|sesso|(fe)?male|sexual|性别|wom[ae]n|lgbt\w*",
        _flag_for("m[ae]n|fem|gay"),
    ),
    "race": _any_of(
        r"race|racial|ra[cz]a|ethni\w+|etnia|caste|hispan\w*|hisp|minority|skin colou?r|民族",
        r"afam|afr(ican|o)( am(erican)?)?|asian|latin[oax]|caucasian|indigenous|trib(e|al)|roma",
        r"native (american|hawaiian)|american indian|pacific islander|aboriginal|maori|bame|bipoc",
        _flag_for("black|white|blk|colou?r"),
    ),
    "religion": _any_of(
        r"religi\w+|creed|konfession|宗教|muslim|jewish|christian|catholic|protestant|hindu",
        r"buddhist|sikh|church|faith group",
    ),
    "nationality": _any_of(
        r"nationalit\w+|nacionalidade?|staatsangehorigkeit|citizen(ship)?|immigra\w+|国籍",
        r"foreign (worker|national|born)|foreigner|(national|country of) origin",
        r"visa (status|holder)|(migrant|refugee|residency) status|migrant|refugee|expat",
    ),
    "birthplace": _any_of(
        r"(country|place|state|city|town|region|province|county) (of )?birth|born in|naturalidade",
        r"birth (country|place|state|city|town|region|province|county)|geburtsort|hometown",
        r"(lieu|lugar|local) de (naissance|nacimiento|nascimento)",
    ),
    "age": _any_of(
        r"birth\w*|dob|yob|born|years old|senior citizen|elderly|geburts\w+|年龄",
        r"nascimento|nacimiento|naissance|edad|idade|^alter$|leeftijd",
        r"^(cust|app|appl|borr|cli)age$|^over 6[0-9]$",
        r"^age(cat|grp|group|band|bin|range|yrs|years)$",
        _flag_for("senior|old|young"),
    ),
    "title": re.compile(
        r"^((applicant|customer|client|borrower|name) )?(title|prefix)$|salutation|honorific|anrede"
    ),
    "language": _any_of(r"languages?|lang|(mother|native) tongue|idioma|langue|sprache"),
    "disability": _any_of(
        r"disabilit\w+|handicap\w*|behinderung|discapacidad|ssdi|wheelchair",
        r"^((is|registered|applicant|borrower|customer|client) )?disabled",
    ),
    "pregnancy": _any_of(r"pregnan\w+|maternity|parental leave|leave pay|childbearing"),
    "military status": _any_of(r"veterans?|military (status|service|flag)|service member"),
    "public assistance": _any_of(
        r"public (assist(ance)?|aid)|welfare|food stamps|snap|tanf|ssi|medicaid|universal credit",
        r"(social|state|government|housing|unemployment) (benefits?|assistance)",
    ),
    "fine geography": _any_of(
        r"zip( code)?|post(al)? code|plz|cep|pin code|census|tract|block group|area code|geohash",
        r"city|town|borough|neighbou?rhood|suburb|village|county|district|municipality|ward",
        r"lat|lon|lng|latitude|longitude|msa|cbsa|metro(politan)? (statistical )?area",
    ),
    "marital status": _any_of(
        r"marital\w*|marriage|married|divorced|widowed|婚姻\w*",
        r"(civil|family|personal|relationship) status",
        r"(estado|etat) civil|familienstand|stato civile|unmarried|widow(er)?",
        r"spous(e|al)|husband|wife",
        _flag_for("single|separated"),
    ),
}
_MOST_GROUPS = 50
_INITIALS_OF_SEX = {"m", "f", "x", "u", "n", "unknown", ""}
_AGE = _any_of("age|ages")
_A_PERSONS_AGE = _any_of(
    r"(applicant|borrower|customer|client|person|holder|owner|spouse)( s)? age|^age (at|when)",
    r"age of( the)? (applicant|borrower|customer|client|person|holder|owner|spouse)",
)
_NOT_A_PERSON = _any_of(
    r"accounts?|acct|vehicle|car|auto|loan|credit|trades?|trade lines?|tl|file|lines?|cards?|cr",
    r"property|building|house|home|business|company|firm|asset|collateral|device|e mail|phone|debt",
    r"oldest|newest|history|address|relationship|job|employment|id|document|invoice|bureau|mortgage",
    r"equipment|machine(ry)?|truck|boat|roof",
)
_NO_PLACE = _any_of(
    r"not|same|match(es)?|flag|months|years|time|court|judge?ments?|size|type|verified|valid"
)
_SPELLINGS = (
    *("nationality", "citizenship", "ethnicity", "religion", "gender", "marital", "marriage"),
    *("language", "pregnant", "pregnancy", "disability", "assistance", "postcode", "zipcode"),
    *("birthdate", "birthplace", "birthday", "birth", "census", "salutation"),
)

SERVICING = "named like a figure from servicing the loan"

_PAYMENT = r"(re)?(payments?|pymnts?|pmts?|pay)"
_SERVICING = _any_of(
    r"recover(y|ies|ed)|hardship|forbearance|deferral|(debt )?settlement(?! (type|size|account))",
    r"ifrs ?9|(impairment|credit|ecl) stage|ecl|(loss|impairment) (provision|allowance)|impairment",
    r"provision (amount|amt)|npl|non performing|watch list|cured?",
    r"fpd|(first|early) payment default",
    r"^(dpd|days (past due|overdue|in arrears)|arrears( amount| amt| balance)?|amount in arrears)$",
    r"charged? offs?|chg off|writ(e|ten) offs?|repossess(ed|ion)|foreclosure (date|costs?)|workout",
    rf"(last|next|final|latest) {_PAYMENT}|{_PAYMENT} plan|last (fico|credit pull)",
    r"total (pymnt|rec|received|collected|(re)?paid)|late fees?",
    r"out prncp|outstanding principal|principal outstanding",
    r"(principal|interest|fees?|amount|payments?) (re)?(paid|received|collected)",
    r"(paid|repaid|received) (principal|interest|to date)|remaining principal|accrued interest",
    r"(default|payoff|paid off|closed?|closing|closure) (date|dt)|date (of )?(default|closed)",
    r"(days|months|time) to default|(at|given|post|after) default|(net|realised|realized) loss",
    r"(collection|agency|servic(e|ing)) (fees?|costs?)|(paid|received|interest|fees) (to date|ltd)",
    r"payments made|(gross|principal) loss|loss (amount|amt)|lgd|ead|zero balance (code|date)",
    r"reminders|dunning|restructur\w+|re ?schedul(ed|ing)|(worse|worst|active) late|debt occurr?ed",
    r"collections? (calls?|letters?|visits?|stage|status|actions?)|promises? to pay|stage active",
    r"(current|max(imum)?|worst) (dpd|days (past due|overdue|late)|debt days|arrears)$",
    r"(loan )?modification|servicer|assistance (status|plan)",
    r"remaining (months|term|tenor|payments|instal+ments)|(months|term|payments) remaining",
    r"(current|updated|indexed|estimated|mtm) c?(ltv|loan to value)|eltv|current (actual )?upb",
)
_NOT_THIS_LOAN = _any_of(r"lease|tenancy|down payment|deposit|trade in|sanctions?|aml|pep")
_SINCE_ORIGINATION = _any_of(
    r"(since|after|post) (loan )?(originat\w+|issued?|booking|disburse\w+|funding)"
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
    r"|row ?names?|(serial|sr|sl) ?(no|nr|number)"
    r"|(tele)?phone (no|nr|number)|ssn|iban|url|e ?mail( address)?|index|surname"
    r"|((first|last|full|given|family|customer|client|borrower|applicant) ?)?name"
)
_LABEL = _any_of(
    r"id|uuid|guid|ref|name|address|street|(tele)?phone|mobile|url|e mail",
    r"desc|description|title|notes?|comments?|remarks?|memo|text",
)
_CODE = re.compile(r"\b(id|zip|zip ?code|post(al)? ?code|plz)$")
_CATEGORY = re.compile(
    r"\b(code|cd|type|category|purpose|use of loan|(employment|housing|occupancy) status|occupation"
    r"|industry|sector|naics|sic|mcc|nace|region|state|branch|channel)$"
)
_DATE = re.compile(r"\b(date|datum|fecha|dob|issued|opened|originated)\b|\b(d|dt|at|on)$")
_ORIGINATION = _any_of(r"issued?|originat(ion|ed)|disburse\w+|funded|funding|booking|booked")


_CALENDAR = _any_of(
    r"(originat(ion|ed)|orig|issued?|booking|booked|disbursement|listing) (year|quarter|qtr|month)",
    r"(year|quarter|qtr|month) (of )?(originat(ion|ed)|issued?|booking|booked|disbursement)",
    r"(days|months|mths|years) since (loan )?(originat\w+|issued?|booking|disburse\w+|funding)",
    r"^vintage( year| quarter| month)?$|^loan age( months)?$|^months on books?$|^mob$|^seasoning$",
    r"week day|day of (the )?week|hour (of )?(appr?|application|day)|(application|signed) hour",
)
_COMMON_FIRST_WORDS = _any_of(
    r"total|tot|sum|num|nb|no|n|cnt|avg|max|min|pct|amt|is|has|last|next|out|net|new|old|all|x|v|f",
    r"loan|months?|mths|mo|days?|date|credit|debt|current|cur|first|interest|int|principal|payment",
    r"pay|fee|amount|default|annual|monthly|tax|var|col|a|c|of|per|bal|due|end",
    r"nr|nbr|qty|val|flg|ind|dt|yrs?|mth|remaining|estimated",
)
_RISKY = _any_of(
    r"bankrupt\w*|delinq\w*|derog\w*|inq|[ie]nquir\w+|dti|debt (to )?(income|ratio)|ltv|dpd",
    r"late|past due|overdue|arrears|missed|defaults?|collections?|charge offs?|liens?|pub rec",
    r"judge?ments?|ccjs?|util|utili[sz]ation|foreclosures?|loan to value|cltv|dlq|delq|coll",
    r"[0-9]+ ?(pd|dpd)|chargeoffs?|write ?offs?|repossess\w*|nsf|bounced|insolven\w+|bankr",
)
_SAFE = re.compile(
    r"\bfico\b|^((annual|monthly|gross|net|personal) )*(income|inc|salary)$|credit score"
)
_TIME_SINCE = _any_of(r"since|sin|ago")
_REVERSED = _any_of(r"zero|no|non|not|never|nvr|without|free|clean|recent|last delinq")
_LENDERS_OWN = re.compile(
    r"\b(int(erest)? rate|apr|(sub ?)?grade|risk (band|class|tier)|instal+ment|(lender|borrower) "
    r"(yield|rate)|funded|(approved|granted) (amount|limit)|internal (score|rating)|pricing)\b"
    r"(?! (loans?|accounts?|plans?|rate))|^(rate|rating|credit limit|limit bal|monthly payment)$"
)


def protected_ground(name: str) -> str | None:
    spaced = " ".join(map(_respelled, words(name).split()))
    if _A_PERSONS_AGE.search(spaced) or (_AGE.search(spaced) and not _NOT_A_PERSON.search(spaced)):
        return "age"
    ground = next((ground for ground, named in _PROTECTED.items() if named.search(spaced)), None)
    return None if ground == "fine geography" and _NO_PLACE.search(spaced) else ground


def ground_in_values(counts: Mapping[str, int]) -> str | None:
    """The protected ground whose groups are most of a column's values, whatever its name."""
    if len(counts) > _MOST_GROUPS:
        return None
    spaced = Counter[str]()
    for value, count in counts.items():
        spaced[words(value)] += count
    for ground in ("sex", "race", "religion", "marital status"):
        groups = {value for value in spaced if _PROTECTED[ground].search(value)}
        if ground == "sex" and {"m", "f"} <= spaced.keys() <= _INITIALS_OF_SEX:
            groups = {"m", "f"}
        if len(groups) > 1 and 3 * sum(spaced[each] for each in groups) >= 2 * spaced.total():
            return ground
    return None


def _respelled(word: str) -> str:
    """The protected word that this one misses by a letter, or by two that are swapped."""
    for known in _SPELLINGS:
        if len(word) >= 5 and word[0] == known[0] and _with_a_slip(word) & _with_a_slip(known):
            return known
    return word


def _with_a_slip(word: str) -> set[str]:
    return {word, *(word[:n] + word[n + 1 :] for n in range(1, len(word)))}


def is_calendar(name: str) -> bool:
    """Whether the column says when the loan was made, or how old it is."""
    return _CALENDAR.search(words(name)) is not None


def family_of(name: str) -> str | None:
    """The prefix that may name the system which wrote the column, as in `SV_fees`."""
    first, *rest = words(name).split() or [""]
    is_plain = _COMMON_FIRST_WORDS.fullmatch(first) or not rest or rest[0].isdecimal()
    return None if is_plain else first


def risk_direction(name: str) -> Literal[-1, 0, 1]:
    """Whether more of what the name describes is known to be worse (1), or better (-1)."""
    spaced = words(name)
    if _TIME_SINCE.search(spaced):
        return -1 if _RISKY.search(spaced) else 0
    if _REVERSED.search(spaced):
        return 0
    return 1 if _RISKY.search(spaced) else -1 if _SAFE.search(spaced) else 0


def is_set_by_lender(name: str) -> bool:
    """Whether the column follows from the lender's own view of the risk, as a rate does."""
    return _LENDERS_OWN.search(words(name)) is not None


def hints_at_grade(name: str) -> bool:
    return re.search(r"grade|rating|\b(band|tier|class)\b", words(name)) is not None


def hints_at_category(name: str) -> bool:
    """Whether whole numbers in the column are likelier to be codes than counts."""
    return _CATEGORY.search(words(name)) is not None and not risk_direction(name)


def is_history(name: str) -> bool:
    """Whether the name speaks of the time before the loan, or of other loans."""
    return _HISTORY.search(words(name)) is not None


def is_servicing(name: str) -> bool:
    """Whether the name alone shows that the column is written while the loan runs."""
    spaced = words(name)
    if _SINCE_ORIGINATION.search(spaced):
        return not is_calendar(name)
    return bool(_SERVICING.search(spaced)) and not (
        is_history(name) or _NOT_THIS_LOAN.search(spaced)
    )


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


def hints_at_phone(name: str) -> bool:
    return re.search(r"phone|\b(mobile|cell|tel|fax)\b", words(name)) is not None


def hints_at_outcome_date(name: str) -> int:
    """0, or how surely a column of dates says when a loan defaulted."""
    hints = (
        r"last (pay\w*|pymnt|pmt)",
        r"clos|outcome|status|end|resol|terminat",
        r"default|charge|writ",
    )
    return max((n for n, hint in enumerate(hints, 1) if re.search(hint, words(name))), default=0)
