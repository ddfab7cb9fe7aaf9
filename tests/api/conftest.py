import pytest
from fastapi.testclient import TestClient

from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings
from scoretrail.ledger.admin import users


@pytest.fixture
def connect():
    """A client of a home's API, as a new user with this role."""

    def client(home, role="admin", **settings):
        token = users.add(home, f"{role}-{len(users.listing(home))}", role).token
        app = create_app(home, Settings(home=home.path, **settings))
        return TestClient(app, headers={"Authorization": f"Bearer {token}"})

    return client
