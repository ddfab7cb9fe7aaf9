import shutil
from dataclasses import replace

import pytest

from scoretrail.ledger.home import Home
from support import period_book, used


@pytest.fixture(scope="session")
def used_template(live_template, trained_template, tmp_path_factory):
    with Home(shutil.copytree(live_template, tmp_path_factory.mktemp("used") / "home")) as home:
        return used.use(home, trained_template.model_id, trained_template.loans)


@pytest.fixture
def used_home(used_template, tmp_path):
    """A home with rows in nearly every table."""
    with Home(shutil.copytree(used_template.path, tmp_path / "used")) as home:
        yield home


@pytest.fixture(scope="session")
def period_template(lender_template, tmp_path_factory):
    path = shutil.copytree(lender_template.home.path, tmp_path_factory.mktemp("period") / "home")
    with Home(path) as home:
        return period_book.lend(replace(lender_template, home=home))


@pytest.fixture
def period_home(period_template, tmp_path):
    """The home of `period_book`, forty days on."""
    with (
        period_book.on_day(40),
        Home(shutil.copytree(period_template.path, tmp_path / "p")) as home,
    ):
        yield home
