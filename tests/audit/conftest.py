import shutil

import pytest

from scoretrail.ledger.home import Home
from support import used


@pytest.fixture(scope="session")
def used_template(live_template, trained_template, tmp_path_factory):
    with Home(shutil.copytree(live_template, tmp_path_factory.mktemp("used") / "home")) as home:
        return used.use(home, trained_template.model_id, trained_template.loans)


@pytest.fixture
def used_home(used_template, tmp_path):
    """A home with rows in nearly every table."""
    with Home(shutil.copytree(used_template.path, tmp_path / "used")) as home:
        yield home
