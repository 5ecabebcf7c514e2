"""From an acknowledged `/brainstorm` to a debate in a thread, or to a private explanation."""

from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

from bcrew_adapters.chat.surface import Desk, Place, Proposal, Summons
from bcrew_adapters.slack.client import Client
from bcrew_adapters.slack.failures import Refused, call
from bcrew_adapters.slack.layout import Json, first_post, key_of, keyed, private_answer
from bcrew_adapters.slack.markup import escape, sections, to_mrkdwn
from bcrew_adapters.slack.people import People
from bcrew_adapters.slack.reading import as_seen
from bcrew_adapters.slack.scopes import HEARING, lack_of
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.types import Person, Thread

PLATFORM = "slack"


def summons_of(command: Json) -> Summons:
    opener = Person(id=command["user_id"], name=command["user_name"])
    place = Place(PLATFORM, command["team_id"], command["channel_id"])
    return Summons(opener, place, as_seen(command["text"], {}))


def refusal(desk: Desk, command: Json, error: BcrewError) -> Json:
    """The private answer to a command that opens no debate."""
    text = as_seen(command["text"], {}).strip()
    typed = "" if text.casefold() in {"", "help"} else f"{command['command']} {text}"
    return private_answer(desk.word(error.code, **error.facts), typed)


class Opener:
    def __init__(self, desk: Desk, client: Client, people: People, bot_user: str) -> None:
        self._desk = desk
        self._client = client
        self._people = people
        self._bot_user = bot_user

    async def open(self, command: Json, proposal: Proposal) -> None:
        with self._desk.in_language(proposal.opened.topic):
            try:
                await self._open(command, proposal)
            except BcrewError as error:
                await self._explain(command, error)
            except Exception:
                await self._explain(command, Unavailable("slack.not_opened"))
                raise
            else:
                await self._warn_if_deaf(command)

    async def _explain(self, command: Json, error: BcrewError) -> None:
        await self._client.respond(command["response_url"], refusal(self._desk, command, error))

    async def _warn_if_deaf(self, command: Json) -> None:
        """A command does not tell whether its channel is private, so either lack may matter."""
        lacks = [self._desk.word(lack_of(scope)) for scope in HEARING if self._client.lacks(scope)]
        if lacks:
            await self._client.respond(
                command["response_url"], private_answer("\n".join(lacks), "")
            )

    async def _open(self, command: Json, proposal: Proposal) -> None:
        channel = command["channel_id"]
        # We may be able to post in one, but its replies would never reach us.
        if channel.startswith("D") or command["channel_name"].startswith("mpdm-"):
            raise BadInput("slack.direct_message")
        proposal = await self._desk.admit(proposal)
        try:
            root = await self._post(channel, self._first_post(proposal))
        except Refused as refused:
            raise await self._advice(refused) from None
        thread = Thread(platform=PLATFORM, workspace=command["team_id"], channel=channel, id=root)
        try:
            await self._desk.open(await self._with_display_name(proposal), thread)
        except Exception:
            # Left standing, it would invite replies that nobody hears.
            with suppress(Unavailable):
                await call(self._client.chat_delete(channel=channel, ts=root))
            raise

    def _first_post(self, proposal: Proposal) -> Json:
        opened = proposal.opened
        heading = self._desk.word("slack.heading", opener=f"<@{escape(opened.opener.id)}>")
        return first_post(heading, opened.topic, sections(proposal.welcome, to_mrkdwn))

    async def _post(self, channel: str, message: Json) -> str:
        try:
            return await self._send(channel, message)
        except Refused as refused:
            if refused.reason != "not_in_channel":
                raise
            await self._join(channel)
            return await self._send(channel, message)

    async def _send(self, channel: str, message: Json) -> str:
        key = uuid4().hex
        try:
            posted = await call(
                self._client.chat_postMessage(channel=channel, **keyed(message, key))
            )
        except Unavailable as error:
            unclear = not isinstance(error, Refused) or error.may_pass
            if unclear and (root := await self._find(channel, key)):
                return root
            raise
        return str(posted["ts"])

    async def _find(self, channel: str, key: str) -> str | None:
        with suppress(Unavailable):
            newest = await call(self._client.conversations_history(channel=channel, limit=50))
            return next((it["ts"] for it in newest["messages"] if key_of(it) == key), None)
        return None

    async def _join(self, channel: str) -> None:
        try:
            await call(self._client.conversations_join(channel=channel))
        except Refused as refused:
            # Without the scope an invitation still works, and needs no admin.
            if refused.reason == "missing_scope":
                raise Refused("not_in_channel") from None
            raise

    async def _advice(self, refused: Refused) -> BcrewError:
        match refused.reason:
            case "channel_not_found" | "not_in_channel" | "method_not_supported_for_channel_type":
                names = await self._people.names([self._bot_user])
                return BadInput("slack.not_invited", bot=names.get(self._bot_user, "bcrew"))
            case "missing_scope":
                return Unavailable("slack.missing_scope")
            case reason if reason == "is_archived" or reason.startswith("restricted_action"):
                return BadInput("slack.closed_channel")
        return refused

    async def _with_display_name(self, proposal: Proposal) -> Proposal:
        """A command carries only a login name, and replies will come under the display name."""
        opener = proposal.opened.opener
        named = await self._people.person(opener.id, login=opener.name)
        return replace(proposal, opened=proposal.opened.model_copy(update={"opener": named}))
