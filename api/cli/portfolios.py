"""The `portfolios` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.formats.schema import Schema
    from scoretrail.ledger.records.portfolios import PortfolioView

app, _portfolios = group(), group("List and show portfolios; print and revise their schemas.")
app.add_typer(_portfolios, name="portfolios")


@command(_portfolios, "list")
def list_(session: Session) -> None:
    """List the portfolios."""
    from scoretrail.ledger.records import portfolios

    found = portfolios.listing(session.home)
    session.answer(
        {"portfolios": found},
        lambda output, _: output.table(
            ["Portfolio", "Records", "Amendments", "Erased", "Batches", "Target"],
            [
                (p.name, p.records, p.amendments, p.erased, p.batches, p.definition.name("target"))
                for p in found
            ],
            empty="There is no portfolio yet. `scoretrail import` creates one.",
        ),
    )


@command(_portfolios, "show")
def show(session: Session, portfolio: o.Portfolio) -> None:
    """Show a portfolio's counts and schema."""
    from scoretrail.ledger.records import portfolios

    session.answer(portfolios.show(session.home, portfolio), _show_portfolio)


@command(_portfolios, "schema")
def schema(
    session: Session,
    portfolio: o.Portfolio,
    out: Annotated[Path | None, o.option("FILE", "Write it to a file.")] = None,
) -> None:
    """Print the schema as JSON, to edit and pass back with --schema."""
    from scoretrail.ledger.records import portfolios

    definition = portfolios.show(session.home, portfolio).definition
    text = definition.model_dump_json(indent=2)
    if out:
        with session.create_text(out) as file:
            print(text, file=file)
    session.answer(definition, lambda output, _: output.say(f"Wrote {out}." if out else text))


@command(_portfolios, "revise")
def revise(
    session: Session,
    portfolio: o.Portfolio,
    schema: o.SchemaFile = None,
    *,
    roles: o.RoleOptions,
) -> None:
    """Commit the schema's next version. No record changes."""
    from scoretrail.ledger.records import portfolios

    definition = o.schema_of(session, schema)
    revised = portfolios.revise(session.home, portfolio, definition, roles, session.user)
    session.warn_of_approval(portfolio)
    session.answer(revised, _show_portfolio)


def _show_portfolio(output: "Output", portfolio: "PortfolioView") -> None:
    from scoretrail.api.cli.output import place

    output.facts(
        {
            "Portfolio": portfolio.name,
            "ID": portfolio.portfolio_id,
            "Records": portfolio.records,
            "Amendments": portfolio.amendments,
            "Erased": portfolio.erased,
            "Batches": portfolio.batches,
            "Pending": portfolio.pending or None,
            "Schema": f"version {portfolio.schema_version} ({place(portfolio.anchor)})",
        }
    )
    output.say()
    show_schema(output, portfolio.definition)


def show_schema(output: "Output", schema: "Schema") -> None:
    from scoretrail.ledger.records.descriptions import notes_on, remarks_on

    output.table(
        ["Column", "Type", "Role", "Note"],
        [(c.name, c.type, c.role, "; ".join(notes_on(c, schema))) for c in schema.columns],
    )
    for remark in remarks_on(schema):
        output.say(remark)
    output.say("To change a fact, give --fact COLUMN.FACT=VALUE, or =none.")
