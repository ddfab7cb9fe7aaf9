import re

import pytest
from fastapi.testclient import TestClient

from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings
from scoretrail.ledger.admin import users


class Visitor(TestClient):
    """A browser without scripts."""

    def csrf(self, path="/chain"):
        return re.search('name="csrf" value="(.*?)"', self.get(path).text)[1]

    def sign_in(self, token, **fields):
        fields |= {"csrf": self.csrf("/sign-in"), "token": token}
        return self.post("/sign-in", data=fields)

    def send_form(self, path, fields=None, files=None):
        return self.post(path, data={"csrf": self.csrf(), **(fields or {})}, files=files)

    def opened(self, answer):
        """The page that a form's answer leads to."""
        return self.get(answer.headers["location"]) if answer.status_code == 303 else answer

    def search(self, text):
        return self.opened(self.send_form("/search", {"text": text}))

    def confirm(self, path, fields, files=None):
        """Sends a form, and then presses the button that confirms its preview."""
        digest = re.search('name="confirm" value="(.*?)"', self.send_form(path, fields, files).text)
        return self.send_form(path, fields | {"confirm": digest[1]}, files)


@pytest.fixture
def visit():
    """A visitor to a home's console, signed in as a new user who is named for their role."""

    def visitor(home, role="admin", base_url="http://testserver", **settings):
        app = create_app(home, Settings(home=home.path, **settings))
        client = Visitor(app, base_url=base_url, follow_redirects=False)
        if role:
            client.token = users.add(home, f"the {role}", role).token
            assert client.sign_in(client.token).status_code == 303
        return client

    return visitor
