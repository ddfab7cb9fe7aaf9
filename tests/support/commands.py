"""The command line's commands."""

import typer

from scoretrail.api.cli.main import app


def every_command(group=None, before=""):
    """By their words, such as "models list"."""
    found = {}
    for name, each in (group or typer.main.get_command(app)).commands.items():
        if hasattr(each, "commands"):
            found |= every_command(each, f"{before}{name} ")
        else:
            found[before + name] = each
    return found
