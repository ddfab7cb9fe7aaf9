"""Sessions of the console. One stands for the token that opened it, and ends when that does."""

import hmac
import secrets
import time
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from scoretrail.ledger.activity import log
from scoretrail.ledger.admin import users
from scoretrail.ledger.home import Home
from scoretrail.ledger.store.database import row_mac
from scoretrail.ledger.store.tables import sessions

COOKIE = "scoretrail_session"
LIFETIME_SECONDS = 8 * 3600


def start(home: Home, token: str, former: str = "") -> str | None:
    """The new session's cookie, or None if the token is nobody's.

    It takes the place of the browser's `former` one, which could then never be signed out.
    """
    if (user := users.authenticate(home, token)) is None:
        return None
    cookie, now = secrets.token_urlsafe(32), time.time()
    row: dict[str, Any] = {
        "cookie_hash": users.digest(cookie),
        "token_hash": users.digest(token),
        "expires": now + LIFETIME_SECONDS,
    }
    with home.database.writing("no-manifest") as db:
        replaced = sessions.c.cookie_hash == users.digest(former)
        db.execute(delete(sessions).where(replaced | (sessions.c.expires <= now)))
        db.execute(insert(sessions).values(**row, voucher=_mac(db, **row)))
        log.add(db, user.name, log.Event("sign-in"))
    return cookie


def end(home: Home, cookie: str) -> None:
    with home.database.writing("no-manifest") as db:
        db.execute(delete(sessions).where(sessions.c.cookie_hash == users.digest(cookie)))


def user_of(home: Home, cookie: str) -> users.User | None:
    open = sessions.c.cookie_hash == users.digest(cookie), sessions.c.expires > time.time()
    with home.database.reading() as db:
        row = db.execute(select(sessions).where(*open)).first()
        if row is None or row.voucher != _mac(db, row.cookie_hash, row.token_hash, row.expires):
            return None
        return users.holder(db, row.token_hash)


def _mac(db: Connection, cookie_hash: str, token_hash: str, expires: float) -> str:
    return row_mac(db, f"session {cookie_hash} {token_hash} {expires}")


def form_token(cookie: str) -> str:
    """What a form must repeat. Another site can make a browser send the cookie, but not read it."""
    return hmac.new(cookie.encode(errors="replace"), b"form", "sha256").hexdigest()
