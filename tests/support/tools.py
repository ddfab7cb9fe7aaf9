"""Programs and data that a plain checkout lacks."""

import os
import shutil
import time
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


def foundry(name):
    """The program itself: npm's wrapper would not pass a kill on to it."""
    found = (ROOT / "tests" / "tools" / "node_modules" / "@foundry-rs").glob(f"{name}-*/bin/{name}")
    return tool(str(next(found, name)))


def solc():
    tool(str(ROOT / "scripts" / "solc" / "node_modules" / ".bin" / "solcjs"))
    return ROOT / "scripts" / "solc" / "solc"


def postgres(name):
    return tool(str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name)))


def until(condition, seconds=180):
    """The first true value of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
