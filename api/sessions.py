"""Sessions of the console. One stands for the token that opened it, and ends when that does."""

import hmac
import secrets
import time

from sqlalchemy import delete, insert, select

from scoretrail.api import users
from scoretrail.ledger.home import Home
from scoretrail.ledger.store.tables import sessions

COOKIE = "scoretrail_session"
LIFETIME_SECONDS = 8 * 3600


def start(home: Home, token: str) -> str | None:
    """The new session's cookie, or None if the token is nobody's."""
    if users.authenticate(home, token) is None:
        return None
    cookie, now = secrets.token_urlsafe(32), time.time()
    hashes = {"cookie_hash": users.digest(cookie), "token_hash": users.digest(token)}
    with home.database.writing("aside") as db:
        db.execute(delete(sessions).where(sessions.c.expires <= now))
        db.execute(insert(sessions).values(**hashes, expires=now + LIFETIME_SECONDS))
    return cookie


def end(home: Home, cookie: str) -> None:
    with home.database.writing("aside") as db:
        db.execute(delete(sessions).where(sessions.c.cookie_hash == users.digest(cookie)))


def user_of(home: Home, cookie: str) -> users.User | None:
    open = sessions.c.cookie_hash == users.digest(cookie), sessions.c.expires > time.time()
    return users.holder(home, select(sessions.c.token_hash).where(*open).scalar_subquery())


def form_token(cookie: str) -> str:
    """What a form must repeat. Another site can make a browser send the cookie, but not read it."""
    return hmac.new(cookie.encode(errors="replace"), b"form", "sha256").hexdigest()
