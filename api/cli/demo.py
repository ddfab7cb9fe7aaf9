"""The `demo` command."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session

app = group()


@command(app, "demo")
def demo(
    session: Session,
    data: Annotated[
        Path | None, o.option("FILE", "Only write the demo's tape, to try by hand.")
    ] = None,
) -> None:
    if data:
        with session.create(data) as file:
            file.write((files("scoretrail.api") / "demo" / "german_credit.csv").read_bytes())
        said = f"Wrote 1,000 German loans (H. Hofmann, UCI, CC BY 4.0) to {data}."
        session.say({"file": data}, said)
    else:
        from scoretrail.api.cli.tour import tour

        session.answer(tour(session), lambda *_: None)
