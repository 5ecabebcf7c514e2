"""What people are called. Slack's events carry only their ids."""

import asyncio
import time
from collections.abc import Iterable

from bcrew_adapters.slack.client import Client
from bcrew_adapters.slack.failures import call
from bcrew_engine.errors import Unavailable
from bcrew_engine.text import one_line
from bcrew_engine.types import Person

_FRESH_S = 3600
_NAME_LIMIT = 80
# A reply waits for its author's name, and has three seconds in all.
LOOKUP_TIMEOUT_S = 1.0


class People:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._names: dict[str, str] = {}
        self._fresh_until: dict[str, float] = {}

    async def person(self, user: str, *, login: str) -> Person:
        """`login` stands in until Slack tells the display name, for their replies too."""
        self._names[user] = self._names.get(user) or one_line(login, _NAME_LIMIT)
        return Person(id=user, name=(await self.names([user])).get(user, user))

    async def names(self, users: Iterable[str]) -> dict[str, str]:
        """The display names by user id, leaving out those that Slack does not tell us in time."""
        wanted = dict.fromkeys(users)  # In order, since the rate limit may leave out the last.
        now = time.monotonic()
        await asyncio.gather(*(self._ask(u) for u in wanted if self._fresh_until.get(u, 0) <= now))
        return {user: self._names[user] for user in wanted if self._names.get(user)}

    async def _ask(self, user: str) -> None:
        if self._client.lacks("users:read"):
            return
        try:
            async with asyncio.timeout(LOOKUP_TIMEOUT_S):
                account = (await call(self._client.users_info(user=user)))["user"]
        except (Unavailable, TimeoutError):
            return
        profile = account.get("profile", {})
        name = profile.get("display_name") or profile.get("real_name") or account.get("name", "")
        self._names[user] = one_line(name, _NAME_LIMIT)
        self._fresh_until[user] = time.monotonic() + _FRESH_S
