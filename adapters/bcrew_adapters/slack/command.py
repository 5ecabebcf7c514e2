"""Handles `/brainstorm`: opens a thread with a debate, or answers privately."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from uuid import uuid4

from bcrew_adapters.chat.platform import Handlers, PendingDebate, Place, SlashCommand
from bcrew_adapters.slack.access import Access
from bcrew_adapters.slack.client import (
    HISTORY_SCOPES,
    Identity,
    SlackClient,
    SlackError,
    UserNames,
    call,
    is_direct,
    missing_scope_code,
)
from bcrew_adapters.slack.formatting import (
    Json,
    escape,
    first_post,
    key_of,
    markdown_sections,
    private_answer,
    private_posts,
    to_plain_text,
    with_key,
)
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.types import Person, Thread

PLATFORM = "slack"


def refusal(handlers: Handlers, command: Json, error: BcrewError) -> Json:
    """Return the private answer to a command that opens no debate."""
    text = to_plain_text(command["text"], {}).strip()
    typed = "" if text.casefold() in {"", "help"} else f"{command['command']} {text}"
    return private_answer(handlers.tr(error.code, **error.facts), typed)


class CommandHandler:
    def __init__(
        self,
        handlers: Handlers,
        client: SlackClient,
        identity: Identity,
        users: UserNames,
        access: Access,
    ) -> None:
        self._handlers = handlers
        self._client = client
        self._identity = identity
        self._users = users
        self._access = access

    def parse(self, command: Json) -> SlashCommand:
        opener = Person(id=command["user_id"], name=command["user_name"])
        place = Place(PLATFORM, self._identity.workspace(command["team_id"]), command["channel_id"])
        return SlashCommand(opener, place, to_plain_text(command["text"], {}))

    async def answer(self, command: Json) -> None:
        """Answer a command's word, such as `list`."""
        typed = self.parse(command)
        with self._handlers.in_language(typed.text):
            answer = await self._handlers.answer(typed)
        for post in private_posts(answer, self._identity.url):
            await self._client.respond(command["response_url"], post)

    async def open(self, command: Json, pending: PendingDebate) -> None:
        with self._handlers.in_language(pending.opened.topic):
            try:
                await self._open(command, pending)
            except BcrewError as error:
                await self._explain(command, error)
            except Exception:
                await self._explain(command, Unavailable("slack.not_opened"))
                raise
            else:
                await self._warn_of_missing_scopes(command)

    async def _explain(self, command: Json, error: BcrewError) -> None:
        await self._client.respond(command["response_url"], refusal(self._handlers, command, error))

    async def _warn_of_missing_scopes(self, command: Json) -> None:
        """Warn if replies may not reach us. We cannot tell if the channel is private, so check
        both.
        """
        lacks = [
            self._handlers.tr(missing_scope_code(scope))
            for scope in HISTORY_SCOPES
            if self._client.lacks(scope)
        ]
        if lacks:
            await self._client.respond(
                command["response_url"], private_answer("\n".join(lacks), "")
            )

    async def _open(self, command: Json, pending: PendingDebate) -> None:
        # We might be able to post in a direct message whose replies would never reach us.
        channel = command["channel_id"]
        if command["channel_name"].startswith("mpdm-"):
            raise BadInput("slack.direct_message")
        if is_direct(channel):
            await self._access.as_member(
                channel, lambda: call(self._client.conversations_history(channel=channel, limit=1))
            )
        async with self._handlers.admit(pending) as admitted:
            await self._open_thread(admitted)

    async def _open_thread(self, pending: PendingDebate) -> None:
        workspace, channel = pending.command.place.workspace, pending.command.place.channel
        send = partial(self._send, channel, self._first_post(pending))
        root = await self._access.as_member(channel, send)
        thread = Thread(platform=PLATFORM, workspace=workspace, channel=channel, id=root)
        try:
            await self._handlers.open_debate(await self._with_display_name(pending), thread)
        except Exception:
            # Delete the first post, or people would reply to a debate that does not exist.
            with suppress(Unavailable):
                await call(self._client.chat_delete(channel=channel, ts=root))
            raise

    def _first_post(self, pending: PendingDebate) -> Json:
        opened = pending.opened
        heading = self._handlers.tr("slack.heading", opener=f"<@{escape(opened.opener.id)}>")
        welcome = markdown_sections(pending.welcome, self._identity.url)
        return first_post(heading, opened.topic, welcome)

    async def _send(self, channel: str, message: Json) -> str:
        key = uuid4().hex
        try:
            posted = await call(
                self._client.chat_postMessage(channel=channel, **with_key(message, key))
            )
        except Unavailable as error:
            unclear = not isinstance(error, SlackError) or error.is_temporary
            if unclear and (root := await self._find(channel, key)):
                return root
            raise
        return str(posted["ts"])

    async def _find(self, channel: str, key: str) -> str | None:
        with suppress(Unavailable):
            newest = await call(self._client.conversations_history(channel=channel, limit=50))
            return next((it["ts"] for it in newest["messages"] if key_of(it) == key), None)
        return None

    async def _with_display_name(self, pending: PendingDebate) -> PendingDebate:
        """A command has only the login name. Use the display name, as the opener's replies will."""
        opener = pending.opened.opener
        named = await self._users.person(opener.id, login=opener.name)
        return replace(pending, opened=pending.opened.model_copy(update={"opener": named}))
