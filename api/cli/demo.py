"""The `demo` command."""

from pathlib import Path
from typing import Annotated

from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.options import option
from scoretrail.api.cli.session import Session

app = group()


@command(app, "demo")
def demo(
    session: Session,
    data: Annotated[
        Path | None, option("FILE", "Only write the demo's tape, to try by hand.")
    ] = None,
) -> None:
    """Tour the whole path on real credit data, in a home of its own."""
    if data:
        from importlib.resources import files

        with session.create(data) as file:
            file.write((files("scoretrail.api") / "demo" / "german_credit.csv").read_bytes())
        said = f"Wrote 1,000 German loans (H. Hofmann, UCI, CC BY 4.0) to {data}."
        return session.answer({"file": data}, lambda output, _: output.say(said))
    from scoretrail.api.cli.tour import tour

    return session.answer(tour(session), lambda *_: None)
