"""What a human types into a debate, on every front: a reply, an aside or a `!bcrew` command.

Each message becomes an event in the debate's log, and perhaps a response to its author.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Literal, assert_never, cast, get_args
from uuid import uuid4

from bcrew.export.markdown import as_markdown, file_name
from bcrew.i18n import tr
from bcrew.presenter import Presenter, fault_text
from bcrew.wiring import Services, load_agents
from bcrew_adapters.chat.platform import Attachment
from bcrew_agents.generator import generate_agent
from bcrew_agents.names import distinct, told_apart
from bcrew_agents.registry import check_size, named
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.debate.addressing import explicit_addressee
from bcrew_engine.debate.event_log import delete, load
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.language import language_of
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Agent, Document, Fault, Person

MAX_REPLY_CHARS = 40_000

_LONGEST_NAME_WORDS = 6

Verb = Literal[
    "end",
    "pause",
    "continue",
    "ask",
    "add",
    "remove",
    "weigh",
    "plan",
    "export",
    "delete",
    "status",
    "help",
]
_TAKES_WORDS = ("ask", "add", "remove")
# People copy commands out of the bot's own posts, backticks and all.
_COMMAND = re.compile(r"`?!bcrew(?:\s+([^\s`]+)`?(.*))?`?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Command:
    verb: Verb
    rest: str = ""


def parse_command(text: str) -> Command | None:
    """None if `text` is no command."""
    match = _COMMAND.fullmatch(text)
    if not match:
        return None
    verb, rest = (match[1] or "").lower().rstrip(".!"), (match[2] or "").strip()
    rest = rest.removesuffix("`") if text.startswith("`") else rest
    if verb not in get_args(Verb) or (verb in _TAKES_WORDS and not rest):
        return Command("help")
    return Command(cast(Verb, verb), rest)


@dataclass(frozen=True)
class HumanMessage:
    id: str
    author: Person
    text: str
    to_person: bool = False
    """It begins by mentioning a colleague."""
    documents: tuple[Document, ...] = ()
    piped: bool = False
    """It comes from a script, not from a keyboard."""


@dataclass(frozen=True)
class Response:
    """What the author of a message gets back."""

    text: str = ""
    file: Attachment | None = None
    deleted: bool = False


SlowCommand = Callable[[], Awaitable[Response]]
"""Work that must not be done twice, and so waits until its message is known to be new."""


@dataclass(frozen=True)
class Router:
    services: Services
    presenter: Presenter

    async def handle(self, debate: Debate, message: HumanMessage) -> Response | SlowCommand | None:
        """None for a repeated delivery. The caller runs a slow command itself."""
        try:
            outcome = self._read(debate, message)
        except BadInput as error:
            outcome = Response(self.presenter.error(error))
        event = outcome if isinstance(outcome, e.HumanEvent) else e.HumanInquired()
        key = message.id
        if message.documents and not isinstance(event, e.HumanReplied):
            # Files that came with a command. Only a reply's own key lets it be erased.
            await self.services.store.add(
                debate.id, _reply(debate, message, "", None, "aside"), key=key
            )
            key += ":command"
        if not await self.services.store.add(debate.id, event, key=key):
            return None
        return Response() if isinstance(outcome, e.HumanEvent) else outcome

    def _read(self, debate: Debate, message: HumanMessage) -> e.HumanEvent | Response | SlowCommand:
        text = printable(message.text).strip()
        if len(text) > MAX_REPLY_CHARS:
            raise BadInput("input.long_reply", length=len(text), limit=MAX_REPLY_CHARS)
        if command := parse_command(text):
            return self._obey(debate, command, message)
        if not text and not message.documents:
            return Response()
        if message.to_person or text.startswith("//"):
            return _reply(debate, message, text, None, "aside")
        return _reply(debate, message, text, explicit_addressee(text, debate.crew), "reply")

    def _obey(
        self, debate: Debate, command: Command, message: HumanMessage
    ) -> e.HumanEvent | Response | SlowCommand:
        match command.verb:
            case "end":
                return e.EndRequested()
            case "pause":
                return e.PauseRequested()
            case "continue":
                return e.ContinueRequested()
            case "ask":
                agent, question = _asked(command.rest, debate)
                return _reply(debate, message, question, agent.id, "ask")
            case "add":
                return self._add(debate, command.rest)
            case "remove":
                return _left(named(command.rest, debate.crew), debate)
            case "weigh":
                return e.DecisionWeighed(weights=read_weights(command.rest, debate.decision))
            case "plan":
                return partial(self._say, partial(_plan, self.services, debate))
            case "export":
                # Under the name of the ending's own file, it could be deleted as a double.
                name = file_name(debate).removesuffix(".md") + "-export.md"
                return Response(file=Attachment(name, as_markdown(debate) + "\n"))
            case "delete":
                return self._deleter(debate, message.author)
            case "status":
                return Response(self.presenter.status(debate))
            case "help":
                return Response(self.presenter.help())
            case _:
                assert_never(command.verb)

    def _add(self, debate: Debate, wanted: str) -> e.AgentJoined | Response | SlowCommand:
        registry = load_agents(self.services.settings)
        if not registry.is_description(wanted):
            try:
                return _joined(registry.get(wanted), debate)
            except BadInput as error:
                if error.code != "agents.unknown":
                    raise
                return Response(f"{self.presenter.error(error)} {tr('input.describe')}")
        check_size(len(debate.crew) + 1)
        return partial(self._say, partial(_recruit, self.services, debate, wanted))

    def _deleter(self, debate: Debate, author: Person) -> SlowCommand:
        async def erase() -> Response:
            await delete(self.services.store, debate.id)
            return Response(tr(f"{self.presenter.front}.deleted"), deleted=True)

        opener = debate.opened.opener
        if debate.opened.thread and author.id != opener.id:
            raise BadInput("chat.not_opener", name=opener.name)
        return erase

    async def _say(self, work: Callable[[], Awaitable[str]]) -> Response:
        try:
            return Response(await work())
        except BcrewError as error:
            if error.code.startswith("store."):
                raise
            return Response(self.presenter.error(error))


def _reply(
    debate: Debate, message: HumanMessage, text: str, to: str | None, manner: e.Manner
) -> e.HumanReplied:
    # Where syntax has settled what it does, it is read only for its constraints.
    settled = to or manner != "reply" or not text
    if message.documents:
        names = ", ".join(document.name for document in message.documents)
        text = f"{text} {tr('input.attached', names=names)}".strip()
    return e.HumanReplied(
        message_id=message.id,
        author=_told_apart(message.author, debate),
        text=text,
        addressee=to,
        manner=manner,
        documents=message.documents,
        read="later" if settled else "first",
        piped=message.piped,
    )


def _told_apart(author: Person, debate: Debate) -> Person:
    """A second Sam is "Sam (2)"."""
    others = [reply.author for reply in debate.human_replies]
    taken = {it.name for it in (debate.opened.opener, *others) if it.id != author.id}
    name = one_line(author.name, 80)
    names = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return Person(id=author.id, name=next(it for it in names if it not in taken))


def _asked(rest: str, debate: Debate) -> tuple[Agent, str]:
    """Split `Tech Lead how long?` after the longest run of words that names an agent."""
    words = rest.split(maxsplit=_LONGEST_NAME_WORDS)
    length = 1
    for longer in range(2, min(len(words), _LONGEST_NAME_WORDS) + 1):
        with suppress(BadInput):
            named(" ".join(words[:longer]).rstrip(",:"), debate.crew)
            length = longer
    agent = named(" ".join(words[:length]).rstrip(",:"), debate.crew)
    if len(words) == length:
        raise BadInput("input.no_question", id=agent.id)
    return agent, rest.split(maxsplit=length)[-1]


def _joined(agent: Agent, debate: Debate) -> e.AgentJoined:
    if any(member.id == agent.id for member in debate.crew):
        raise BadInput("agents.already_here", name=agent.name)
    check_size(len(debate.crew) + 1)
    return e.AgentJoined(agent=told_apart(agent, debate.crew))


def _left(agent: Agent, debate: Debate) -> e.AgentLeft:
    if agent.facilitates:
        raise BadInput("agents.facilitator_stays")
    check_size(len(debate.crew) - 1)
    return e.AgentLeft(agent=agent)


async def _recruit(services: Services, debate: Debate, description: str) -> str:
    """The agent is for this debate only. Its joining is announced, so there is nothing to say."""
    language = language_of(debate.opened.topic, debate.opened.rules.language)
    async with _caller(services, debate) as caller:
        agent = await generate_agent(caller, debate.facilitator, description, language)
    if isinstance(agent, Fault):
        raise Unavailable("input.not_drafted", cause=fault_text(agent))
    crew = (await load(services.store, debate.id)).crew
    check_size(len(crew) + 1)
    await services.store.add(debate.id, e.AgentJoined(agent=distinct(agent, crew)), key=uuid4().hex)
    return ""


async def _plan(services: Services, debate: Debate) -> str:
    from bcrew.builder.planning import plan_checklist

    async with _caller(services, debate) as caller:
        return await plan_checklist(debate, caller, services.settings.home)


@asynccontextmanager
async def _caller(services: Services, debate: Debate) -> AsyncIterator[Caller]:
    async with services.caller(debate.opened.thread, debate.tokens) as (caller, calls):
        try:
            yield caller
        finally:
            await services.store.add(
                debate.id, e.HumanInquired(calls=tuple(calls)), key=uuid4().hex
            )
