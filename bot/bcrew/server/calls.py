"""Answers someone who calls the bot where no debate is: with a response, or by starting one."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import cast
from uuid import uuid4

from bcrew.commands.syntax import TEAM_VERBS, Command, parse_command, unknown_command
from bcrew.i18n import error_text, in_language, tr
from bcrew.memory import Asker, Memory
from bcrew.memory.team import TeamVerb
from bcrew.presenter import Presenter
from bcrew.server.holds import holding
from bcrew.server.limits import check_channel, count_command, too_fast
from bcrew.server.starting import Starter
from bcrew.wiring import Services, load_agents
from bcrew_adapters.chat.platform import GetPlatform, IncomingMessage, Place, Platform, Post
from bcrew_engine.debate.events import MAX_TOPIC_CHARS
from bcrew_engine.debate.reading import read_call
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, ThreadGone
from bcrew_engine.types import FACILITATOR

log = logging.getLogger(__name__)

REDELIVERED_WITHIN_S = 3_600
_STARTING_S = 120
_PRESENTER = Presenter("chat")


class Calls:
    def __init__(
        self,
        services: Services,
        get_platform: GetPlatform,
        starter: Starter,
        pass_to_debate: Callable[[IncomingMessage], Awaitable[bool]],
    ) -> None:
        """`pass_to_debate` returns False if the thread's debate is another bot's."""
        self._services = services
        self._store = services.store
        self._get_platform = get_platform
        self._starter = starter
        self._pass_to_debate = pass_to_debate

    async def handle(self, message: IncomingMessage, follows: tuple[str, ...] = ()) -> None:
        """`follows` are the ids of a direct message's debates, which have ended."""
        platform = await self._get_platform(message.thread.platform)
        call = f"call:{platform.bot}:{message.thread.key}:{message.id}"
        if not await self._store.hold(call, uuid4().hex, REDELIVERED_WITHIN_S, most=1):
            return
        with in_language(message.text[:MAX_TOPIC_CHARS], self._services.settings.language):
            try:
                text = await self._response(platform, message, follows)
            except ThreadGone:
                text = tr("team.closed_thread")
            except BcrewError as error:
                if not isinstance(error, BadInput):
                    log.warning("A call could not be answered: %s", error.code)
                text = _PRESENTER.error(error)
            await respond(platform, message, text)

    async def obey(self, asker: Asker, command: Command) -> str:
        """Carry out a command outside any debate, and return Markdown."""
        if command.verb in TEAM_VERBS:
            verb = cast(TeamVerb, command.verb)
            return await Memory(self._services).answer(asker, verb, command.rest)
        if command.verb == "help":
            return _PRESENTER.help(everything=True) if command.rest else tr("team.help")
        if command.verb == "unknown":
            raise unknown_command(command.rest)
        return tr("team.only_in_debate", verb=command.verb)

    async def _response(
        self, platform: Platform, message: IncomingMessage, follows: tuple[str, ...]
    ) -> str:
        settings, place = self._services.settings, Place.of(message.thread)
        command = command_in(message, None)
        if message.click:
            return "" if await self._store.find(message.thread) else tr("team.gone")
        if message.where == "thread" and not message.to_bot:
            # A bare command may be meant for another bot's debate, or for one that was deleted.
            for_anyone = command and command.verb in (*TEAM_VERBS, "help")
            if not for_anyone or await self._store.find(message.thread):
                return ""
        if (verdict := await count_command(settings, self._store, message)) != "allowed":
            return too_fast(settings, message) if verdict == "warn" else ""
        check_channel(settings, place)
        asker = Asker(message.author, place, platform)
        if command:
            return await self.obey(asker, command)
        response = "" if follows else await self._without_debate(asker, message)
        return response or await self._start(message, follows)

    async def _without_debate(self, asker: Asker, message: IncomingMessage) -> str:
        """The response to a greeting or to a question about the past. Empty for anything else."""
        text = message.text.strip()
        if (
            message.where == "menu"
            or message.uploads
            or message.quoted
            or len(text) > MAX_TOPIC_CHARS
        ):
            return ""
        if not text:
            return "" if message.where == "thread" else tr("team.help")
        facilitator = load_agents(self._services.settings).get(FACILITATOR)
        async with self._services.caller(asker.place) as (caller, calls):
            try:
                match await read_call(text, facilitator, caller):
                    case "recall":
                        return await Memory(self._services).recall(asker, text, caller)
                    case "chatter":
                        return tr("team.hello")
            finally:
                await self._store.index.spend(asker.team, calls)
        return ""

    async def _start(self, message: IncomingMessage, follows: tuple[str, ...]) -> str:
        """One at a time in a thread. A call that finds a debate there is a message in it."""
        async with holding(self._store, f"starting:{message.thread.key}", _STARTING_S, most=1):
            if await self._store.find(message.thread) in (None, *follows):
                await self._starter.answer_call(message, follows)
                return ""
        return "" if await self._pass_to_debate(message) else tr("team.other_bot")


def command_in(message: IncomingMessage, debate: Debate | None) -> Command | None:
    """What a menu was used on is someone's old message, and never a command."""
    if message.where == "menu":
        return None
    to_bot = message.to_bot or (message.where == "direct" and not debate)
    return parse_command(message.text, to_bot=to_bot, crew=debate.crew if debate else ())


async def respond(platform: Platform, message: IncomingMessage, text: str) -> None:
    """Show a response that is in no log, privately where the platform can. It is tried once."""
    if text and message.tell_privately:
        await message.tell_privately(text)
    elif text:
        try:
            with suppress(ThreadGone):
                for part in platform.fit(Post(uuid4().hex[:12], text)):
                    await platform.respond(message, part)
        except BcrewError as error:
            log.warning("A response could not be posted: %s", error_text(error))
