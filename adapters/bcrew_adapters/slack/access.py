"""Who may do what in Slack: the bot's way into a channel, its audience, and people's roles."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from bcrew_adapters.chat.platform import Audience, Place, Role
from bcrew_adapters.slack.client import (
    Identity,
    SlackClient,
    SlackError,
    UserNames,
    call,
    is_direct,
    missing_scope_code,
)
from bcrew_engine.errors import BadInput, BcrewError, Unavailable

T = TypeVar("T")

ANSWER_WITHIN_S = 5.0


class Access:
    def __init__(self, client: SlackClient, users: UserNames, identity: Identity) -> None:
        self._client = client
        self._users = users
        self._identity = identity
        self._seen_shared: set[str] = set()

    async def as_member(self, channel: str, request: Callable[[], Awaitable[T]]) -> T:
        """Make a request, joining the channel if need be. A refusal is raised with its fix."""
        try:
            try:
                return await request()
            except SlackError as error:
                if error.reason != "not_in_channel":
                    raise
            await self._join(channel)
            return await request()
        except SlackError as error:
            raise await self._with_fix(channel, error) from None

    def note_sharing(self, channel: str, *, shared: bool) -> None:
        """Events say whether their channel has outsiders, even to an app that may not ask."""
        (self._seen_shared.add if shared else self._seen_shared.discard)(channel)

    async def audience(self, place: Place) -> Audience:
        if is_direct(place.channel):
            return "private"
        try:
            async with asyncio.timeout(ANSWER_WITHIN_S):
                answer = await call(self._client.conversations_info(channel=place.channel))
        except (Unavailable, TimeoutError):
            return "shared" if place.channel in self._seen_shared else "private"
        channel = answer["channel"]
        if channel.get("is_ext_shared") or channel.get("is_pending_ext_shared"):
            return "shared"
        return "public" if channel.get("is_private") is False else "private"

    async def role(self, place: Place, person_id: str) -> Role:
        try:
            async with asyncio.timeout(ANSWER_WITHIN_S):
                user = (await call(self._client.users_info(user=person_id)))["user"]
        except (Unavailable, TimeoutError):
            return "guest"
        teams = {user.get("team_id"), *(user.get("enterprise_user") or {}).get("teams", ())}
        limited = ("is_restricted", "is_ultra_restricted", "is_stranger", "deleted")
        if self._identity.workspace(place.workspace) not in teams or any(map(user.get, limited)):
            return "guest"
        return "admin" if user.get("is_admin") or user.get("is_owner") else "member"

    async def _join(self, channel: str) -> None:
        try:
            await call(self._client.conversations_join(channel=channel))
        except SlackError as error:
            # Ask for an invitation instead, which needs neither the scope nor an admin.
            if error.reason == "missing_scope":
                raise SlackError("not_in_channel") from None
            raise

    async def _with_fix(self, channel: str, error: SlackError) -> BcrewError:
        match error.reason:
            case "channel_not_found" if is_direct(channel):
                return BadInput("slack.direct_message")
            case "channel_not_found" | "not_in_channel" | "method_not_supported_for_channel_type":
                bot = self._identity.user
                name = (await self._users.names([bot])).get(bot, "bcrew")
                return BadInput("slack.not_invited", bot=name)
            case "missing_scope" if error.needed == "mpim:history":
                return BadInput("slack.direct_message")
            case "missing_scope" if is_direct(channel):
                return BadInput(missing_scope_code("im:history"))
            case "missing_scope":
                return BadInput("slack.missing_scope")
            case "thread_not_found":
                return BadInput("slack.message_gone")
            case reason if reason == "is_archived" or reason.startswith("restricted_action"):
                return BadInput("slack.closed_channel")
        return error
