"""The `alternatives` command."""

import shlex
from pathlib import Path
from typing import Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output, Percent
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.validating import show_groups
from scoretrail.api.operations import monitoring
from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.evaluation.disparity_figures import shown_ratio
from scoretrail.pipeline.services.alternatives.figures import Alternatives, AlternativesRequest

app = group()


@command(app, "alternatives", remote=True)
def alternatives(
    session: Session,
    model: o.ModelId,
    request: AlternativesRequest,
    out: Annotated[Path | None, o.option("FILE", "Also write an HTML page.")] = None,
    settings_to: Annotated[
        Path | None, o.option("FOLDER", "Write each one's settings there, as alternative-N.toml.")
    ] = None,
) -> None:
    """It trains the model's recipe once more for each alternative, and records nothing."""
    if out:
        session.require_writable(out)
    if settings_to and not settings_to.is_dir():
        raise BadInput(f"{settings_to} is not a folder.", field="settings_to")
    files = [settings_to / f"alternative-{n + 1}.toml" for n in range(request.count) if settings_to]
    for path in files:
        session.require_writable(path)
    result = _search(session, model, request)
    if out:
        from scoretrail.pipeline.services.alternatives import page

        session.write(out, page.render(result))
    for path, each in zip(files, result.alternatives[1:], strict=False):
        session.write(path, each.file)
    session.answer(result, _show)


def _search(session: Session, model: str, request: AlternativesRequest) -> Alternatives:
    if session.server:
        return session.run(monitoring.alternatives, model, request)
    from scoretrail.api.cli.watchers import StageWatcher
    from scoretrail.pipeline.services.alternatives import study

    with session.output.bar() as bar:
        return study.alternatives(session.home, model, request, StageWatcher(bar))


def _show(output: Output, result: Alternatives) -> None:
    own, *others = result.alternatives
    output.say(f"On {result.test_rows:,} test rows, approving {result.approval_rate:.1%}:\n")
    show_groups(output, own.groups)
    output.say()
    output.table(
        ["", "Ratio", "95% interval", "AUC", "Bad rate", "What changes"],
        [
            (
                *(
                    each.number,
                    shown_ratio(each.ratio),
                    f"{each.ratio_low:.2f} to {each.ratio_high:.2f}",
                ),
                *(each.auc, None if each.bad_rate is None else Percent(each.bad_rate), each.title),
            )
            for each in result.alternatives
        ],
    )
    if others:
        train = f"scoretrail train {shlex.quote(result.portfolio)} --settings FILE"
        output.say(f"\nTo train one, save its settings and run `{train}`.")
    for each in others:
        output.say(f"\n{each.file.rstrip()}")
    output.say(f"\n{result.finding}", "bold")
    for caution in result.cautions:
        output.say(f"Caution: {caution}", "yellow")
