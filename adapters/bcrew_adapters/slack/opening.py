"""From an acknowledged `/brainstorm` to a debate in a thread, or to a private explanation."""

from contextlib import suppress
from dataclasses import replace

from slack_sdk.web.async_client import AsyncWebClient

from bcrew_adapters.chat.surface import Desk, Proposal
from bcrew_adapters.slack.api import Refused, call, respond
from bcrew_adapters.slack.layout import Json, first_post, private_answer
from bcrew_adapters.slack.markup import as_seen, escape
from bcrew_adapters.slack.people import People
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.values import Person, Thread

PLATFORM = "slack"


def refusal(desk: Desk, command: Json, error: BcrewError) -> Json:
    """The private answer to a command that opens no debate."""
    text = as_seen(command["text"], {}).strip()
    typed = "" if text.casefold() in {"", "help"} else f"{command['command']} {text}"
    return private_answer(desk.word(error.code, **error.facts), typed)


class Opener:
    def __init__(self, desk: Desk, client: AsyncWebClient, people: People, bot_user: str) -> None:
        self._desk = desk
        self._client = client
        self._people = people
        self._bot_user = bot_user

    async def open(self, command: Json, proposal: Proposal) -> None:
        try:
            await self._open(command, proposal)
        except BcrewError as error:
            await self._explain(command, error)
        except Exception:
            await self._explain(command, Unavailable("slack.not_opened"))
            raise

    async def _explain(self, command: Json, error: BcrewError) -> None:
        await respond(self._client, command["response_url"], refusal(self._desk, command, error))

    async def _open(self, command: Json, proposal: Proposal) -> None:
        channel = command["channel_id"]
        # We may be able to post in one, but its replies would never reach us.
        if channel.startswith("D") or command["channel_name"].startswith("mpdm-"):
            raise BadInput("slack.direct_message")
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
        return first_post(heading, opened.topic, proposal.welcome)

    async def _post(self, channel: str, message: Json) -> str:
        try:
            response = await call(self._client.chat_postMessage(channel=channel, **message))
        except Refused as refused:
            if refused.reason != "not_in_channel":
                raise
            await call(self._client.conversations_join(channel=channel))
            response = await call(self._client.chat_postMessage(channel=channel, **message))
        return str(response["ts"])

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
        names = await self._people.names([opener.id])
        named = Person(id=opener.id, name=names.get(opener.id, opener.name))
        return replace(proposal, opened=proposal.opened.model_copy(update={"opener": named}))
