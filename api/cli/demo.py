"""The `demo` command."""

from scoretrail.api.cli.session import Session, command, group

app = group()


@command(app, "demo")
def demo(session: Session) -> None:
    """Tour the whole path on real credit data, in a home of its own."""
    from scoretrail.api.demo.tour import tour

    session.answer(tour(session), lambda *_: None)
