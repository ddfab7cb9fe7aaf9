"""Who asks for an operation, and what of the home they may reach."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from scoretrail.ledger.activity import log
from scoretrail.ledger.admin.users import PERMISSIONS, Permission, User
from scoretrail.ledger.errors import Forbidden, NotFound
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries.ownership import owners_of
from scoretrail.ledger.records import portfolios


@dataclass(frozen=True)
class Call:
    home: Home
    user: User
    to_log: Callable[[Sequence[log.Event]], None]
    """Takes events for the activity log. They are durable before the answer leaves."""

    @classmethod
    def by_owner(cls, home: Home, name: str) -> Self:
        """Whoever can read a home has every right."""
        return cls(
            home, User(name=name, role="admin"), lambda events: log.note(home, name, *events)
        )

    def note(self, *events: log.Event) -> None:
        """They are logged also if the call then fails."""
        self.to_log(events)

    def require(self, permission: Permission) -> None:
        if not self.user.may(permission):
            roles = ", ".join((*PERMISSIONS[permission], "admin"))
            raise Forbidden(f"The role {self.user.role} may not do this. It takes one of: {roles}.")

    def require_portfolio(self, name: str | None) -> None:
        """None stands for every portfolio. One that does not exist is refused like another's."""
        if self.user.portfolio_ids is None:
            return
        with suppress(NotFound):
            if name and self.user.sees(portfolios.named(self.home, name).id):
                return
        raise self._refusal()

    def require_subject(self, typed: str | None) -> None:
        """For a portfolio or any ID. None stands for the whole ledger."""
        if self.user.portfolio_ids is None:
            return
        owners = owners_of(self.home, typed) if typed else None
        if owners is None or not all(map(self.user.sees, owners)):
            raise self._refusal()

    def sees(self, id: str) -> bool:
        """Whether something that exists, and has this whole ID, is within the user's portfolios."""
        if self.user.portfolio_ids is None:
            return True
        owners = owners_of(self.home, id)
        return bool(owners and all(map(self.user.sees, owners)))

    def _refusal(self) -> Forbidden:
        names = ", ".join(map(repr, self.user.portfolios or ()))
        return Forbidden(f"This token is limited to {names}, and this reaches beyond that.")
