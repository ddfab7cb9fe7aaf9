"""Applicants with their aggregates: from the registered rows, and from any that come with them."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput, IntegrityFailure, Problem
from scoretrail.ledger.formats.aggregates import Aggregate, spelled
from scoretrail.ledger.formats.decisions import Applicant, Related, SeenRows
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.row_batches import ROW_BATCH_KINDS
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.table import Table, content_of, last_moment
from scoretrail.ledger.formats.values import fold_name
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.erased_applicants import folded
from scoretrail.ledger.records.related.reading import LinkRows, RowReader
from scoretrail.ledger.records.summary import MAX_PROBLEMS
from scoretrail.ledger.store import entries
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.headers import listing, match_columns
from scoretrail.ledger.tapes.rows import Row, Rows
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.ledger.verify.provenance import SeenTable

ABSENT = "is absent. Send null if it has no value"
MAX_SENT_ROWS = 100_000
"""For one applicant and table. They are stored with the decision."""
Values = Mapping[str, str]


class ModelTables:
    """What a model or a policy reads of its portfolio's related tables. Most read nothing."""

    def __init__(
        self,
        aggregates: Iterable[Aggregate],
        seen: Mapping[str, SeenTable],
        schema: Schema,
        needed: Collection[str] | None = None,
    ) -> None:
        """`needed` names the aggregates that decide, if the others are only a shadow model's."""
        self.aggregates = tuple(aggregates)
        self.needed = [each for each in self.aggregates if needed is None or each.name in needed]
        self.ids = {each.table: seen[each.table].id for each in self.aggregates}
        self.tables = {name: seen[name].table for name in self.ids}
        self.idle = self.ids.keys() - {each.table for each in self.needed}
        """The tables that decide nothing. A fault in one only leaves it out."""
        self.others = [name for name in seen if name not in self.ids]
        self.links = tuple(dict.fromkeys(table.loan_column for table in self.tables.values()))
        """The loans' columns by which an applicant's rows are found."""
        self.date = schema.origination if self.aggregates else None
        self._dated = schema.column(self.date) if self.date else None

    def date_of(self, values: Values) -> str:
        """Whatever can be known of an applicant with no date is from before tomorrow."""
        if self._dated and (given := values.get(self._dated.name)):
            return given
        return str(now().date() + datetime.timedelta(days=1))


class SentRows:
    """The rows that come with one request."""

    def __init__(self, model: ModelTables, tapes: Mapping[str, Tape]) -> None:
        self._model = model
        self._rows: dict[str, dict[str, list[Values]]] = {}
        """By table and link."""
        self._links = defaultdict[str, set[str]](set)
        """By table, those of the applicants."""
        self.unread: set[str] = set()
        """The tables that decide nothing, and whose rows cannot be read."""
        self.unused = Counter[str]()
        """By table, how many are of no applicant, or are dated too late to count for theirs."""
        names = {fold_name(name): name for name in (*model.tables, *model.others)}
        for typed, tape in tapes.items():
            if (name := names.get(fold_name(typed))) is None:
                known = f"It knows {listing(names.values())}." if names else "It has none."
                raise BadInput(f"The model has no table {typed[:100]!r}. {known}", field="rows")
            if name in self._rows:
                raise BadInput(f"The rows of {name!r} are given twice.", field="rows")
            if name in model.tables:
                self._take(name, tape)

    def _take(self, name: str, tape: Tape) -> None:
        model = self._model
        if name not in model.idle:
            self._rows[name] = _read(model.tables[name], model.needed, tape)
            return
        try:
            self._rows[name] = _read(model.tables[name], model.aggregates, tape)
        except BadInput:
            self.unread.add(name)

    def of(self, values: Values) -> dict[str, bytes]:
        """By table, an applicant's rows as a slice holds them."""
        found = {}
        for name, by_link in self._rows.items():
            table = self._model.tables[name]
            rows = by_link.get(values.get(table.loan_column, ""), ())
            found[name] = content_of(map(table.line_of, rows))
        return found

    def note(self, applicants: Sequence[Row]) -> None:
        """Take note of each applicant of the request, once."""
        for name, by_link in self._rows.items():
            table = self._model.tables[name]
            for values in (applicant.values for applicant in applicants):
                rows = by_link.get(values.get(table.loan_column, ""), ())
                self._links[name].add(values.get(table.loan_column, ""))
                if rows and (date := table.date):
                    column = table.definition.column(date)
                    moment = datetime.datetime.fromisoformat(self._model.date_of(values))
                    self.unused.update(name for r in rows if last_moment(column, r[date]) >= moment)

    def require_matched(self) -> None:
        """Rows that miss their applicant are a slip, who would then pass for having none."""
        for name, by_link in self._rows.items():
            table, links = self._model.tables[name], self._links[name]
            unmatched = [link for link in by_link if link not in links]
            self.unused[name] += sum(len(by_link[link]) for link in unmatched)
            if not unmatched or name in self._model.idle:
                continue
            if len(unmatched) == len(by_link):
                raise BadInput(
                    f"None of the rows of {name!r} has a {table.link} that is an applicant's "
                    f"{table.loan_column}.",
                    field="rows",
                )
            spellings = {folded(link): link for link in links}
            for link in (each for each in unmatched if folded(each) in spellings):
                raise BadInput(
                    f"Rows of {name!r} have the {table.link} {link[:200]!r}, which the applicants "
                    f"spell {spellings[folded(link)][:200]!r}. Spell it alike in both.",
                    field="rows",
                )


def _read(table: Table, aggregates: Collection[Aggregate], tape: Tape) -> dict[str, list[Values]]:
    """The rows need only the key, the date and what the model reads."""
    schema = table.definition
    required = [table.link, *([table.date] if table.date else [])]
    required += schema.names("key") if table.is_keyed else ()
    read = [name for each in aggregates if each.table == table.name for name in each.columns]
    read += filter(None, [schema.column(name).known.known_from.value for name in read])
    present = {column.name for column in match_columns(tape.headers, schema.columns).values()}
    # A JSON file leaves out its nulls, so there a column that no row has is blank.
    needed = read if tape.omissions != "missing" or not present.issuperset(required) else []
    kept = present - {*schema.names("protected")}.difference(read)
    by_link, problems = defaultdict[str, list[Values]](list), list[Problem]()
    try:
        for row in Rows(
            tape, schema, [*{*needed, *required, *kept}], list(dict.fromkeys(required))
        ):
            problems += row.problems[: MAX_PROBLEMS - len(problems)]
            if tape.omissions == "absent" and len(problems) < MAX_PROBLEMS:
                absent = sorted(row.omitted.intersection(read))
                problems += [Problem(row=row.number, column=n, message=ABSENT) for n in absent]
            own = by_link[row.values.get(table.link, "")]
            own.append(row.values)
            limits.check(len(own), MAX_SENT_ROWS, "rows for one applicant")
        if problems:
            raise BadInput("They cannot be read.", problems)
        return {link: _once_each(table, rows) for link, rows in by_link.items()}
    except BadInput as refusal:
        raise refusal.within(f"The rows of {table.name!r}") from None


def _once_each(table: Table, rows: list[Values]) -> list[Values]:
    if not table.is_keyed:
        return rows
    by_key: dict[tuple[str, ...], Values] = {}
    names = table.definition.names("key")
    for row in rows:
        if by_key.setdefault(tuple(row[name] for name in names), row) != row:
            raise BadInput(f"Two of them have the same {listing(names)}, and other content.")
    return list(by_key.values())


class Aggregator:
    def __init__(self, home: Home, model: ModelTables) -> None:
        self._home, self._model = home, model
        self._readers = {n: RowReader(home, model.ids[n], t) for n, t in model.tables.items()}

    def applicants(self, rows: Sequence[Row], sent: SentRows | None) -> list[Applicant]:
        model, values = self._model, [row.values for row in rows]
        if not (model.aggregates and rows):
            return [Applicant(row.values, None, row.omitted) for row in rows]
        from scoretrail.pipeline.related.loans import RelatedLoans  # It brings pandas and Arrow.

        given = [sent.of(each) if sent else {} for each in values]
        seen: list[dict[str, SeenRows]] = [{} for _ in values]
        contents: dict[str, list[bytes]] = {}
        for name, (last_id, registered) in self._registered(values, sent).items():
            table, contents[name] = model.tables[name], []
            for place, each in enumerate(values):
                link_rows, own = (
                    registered.get(each.get(table.loan_column, "")),
                    given[place].get(name, b""),
                )
                uid, slices, erased, content = link_rows or (None, 0, 0, b"")
                contents[name].append(table.merged(content, own))
                seen[place][name] = SeenRows(
                    last_batch_id=last_id, uid=uid, slices=slices, erased=erased, sent=own.decode()
                )
        dates = list(map(model.date_of, values))
        read = {name: model.tables[name] for name in contents}
        loans = RelatedLoans(read, contents, np.array(dates, "datetime64[us]"))
        arrays = loans.arrays([each for each in model.aggregates if each.table in read])
        columns = {name: each.tolist() for name, each in arrays.items()}
        return [
            Applicant(
                row.values,
                Related(date=date, tables=tables, aggregates=spelled_aggregates(columns, place)),
                row.omitted,
            )
            for place, (row, date, tables) in enumerate(zip(rows, dates, seen, strict=True))
        ]

    def _registered(
        self, applicants: Sequence[Values], sent: SentRows | None
    ) -> dict[str, tuple[str, dict[str, LinkRows]]]:
        """For each table, its last batch, and each link's rows up to that.

        A batch that waits in the outbox counts, since it reaches the chain before the decision.
        So no decision takes half an import, and an audit can tell which batches were due.
        """
        found = {}
        with self._home.database.reading() as db:
            for name in (n for n in self._model.tables if not (sent and n in sent.unread)):
                try:
                    found[name] = self._of_table(db, name, applicants)
                except IntegrityFailure:
                    if name not in self._model.idle:
                        raise
        return found

    def _of_table(
        self, db: Connection, name: str, applicants: Sequence[Values]
    ) -> tuple[str, dict[str, LinkRows]]:
        table_id, column = self._model.ids[name], self._model.tables[name].loan_column
        if (last := entries.last_under(db, ROW_BATCH_KINDS, table_id)) is None:
            message = f"The database lacks every batch of the table {name!r}."
            raise IntegrityFailure.of("manifest-missing", table_id, message)
        links = {each[column] for each in applicants if column in each}
        found = self._readers[name].read(db, links, last.number)
        if name not in self._model.idle:
            self._refuse_other_case(
                db, name, {each for each in links if not _has_rows(found, each)}, last.number
            )
        return last.id, found

    def _refuse_other_case(self, db: Connection, name: str, new: set[str], last: int) -> None:
        """Whoever is sent in the wrong letter case would pass for having no history."""
        others = {other: link for link in new for other in {link.upper(), link.lower()} - new}
        found = self._readers[name].read(db, others.keys(), last) if others else {}
        for other in (each for each in others if _has_rows(found, each)):
            raise BadInput(
                f"An applicant has the {self._model.tables[name].loan_column} "
                f"{others[other][:200]!r}, which the rows of {name!r} spell {other[:200]!r}. "
                "Spell it as they do."
            )


def _has_rows(found: Mapping[str, LinkRows], link: str) -> bool:
    return link in found and bool(found[link].content)


def spelled_aggregates(
    columns: Mapping[str, Sequence[str | float | None]], place: int
) -> dict[str, str]:
    values = ((name, column[place]) for name, column in columns.items())
    texts = ((name, spelled(v) if isinstance(v, float) else v) for name, v in values)
    return {name: text for name, text in texts if text}
