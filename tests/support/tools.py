"""Programs and data that a plain checkout lacks."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def tool(path_or_name):
    """A program that `.ci/run` installs. There, its absence is a failure and not a skip."""
    if found := shutil.which(path_or_name):
        return found
    reason = f"{Path(path_or_name).name} is not installed; .ci/run installs it"
    if os.environ.get("SCORETRAIL_TEST_ALL_TOOLS"):
        pytest.fail(reason)
    return pytest.skip(reason)


def real_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the third-party file {name} is not beside the checkout")
    return path
