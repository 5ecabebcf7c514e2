"""What a human types into a debate, on every front: a reply, an aside or a `!bcrew` command.

Each message becomes an event in the debate's log. So does the response to a command, which the
runner then shows like any other news. That is why a crash loses neither.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Literal, assert_never, cast, get_args

from bcrew.export.markdown import as_markdown, file_name
from bcrew.i18n import tr
from bcrew.presenter import Presenter, fault_text
from bcrew.wiring import Services, load_agents, worded_budget_errors
from bcrew_adapters.chat.platform import Attachment
from bcrew_agents.generator import generate_agent
from bcrew_agents.names import distinct, told_apart
from bcrew_agents.registry import check_size, named
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.debate.addressing import explicit_addressee
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, StaleLog, Unavailable
from bcrew_engine.language import language_of
from bcrew_engine.ports import Store
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Agent, Document, Fault, Person

MAX_REPLY_CHARS = 40_000

_LONGEST_NAME_WORDS = 6
_RESPONSES_WAIT_S = 10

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

    def stops(self, debate: Debate) -> bool:
        """Whether it would end or pause a debate that is going on."""
        phases = {"pause": ("running", "ending"), "end": ("running", "paused")}
        return debate.phase in phases.get(self.verb, ())


def parse_command(text: str) -> Command | None:
    """None if `text` is no command."""
    text = printable(text[:MAX_REPLY_CHARS]).strip()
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
    problems: str = ""
    """Why some of its files could not be read."""
    piped: bool = False
    """It comes from a script, not from a keyboard."""


@dataclass(frozen=True)
class Delete:
    """The debate is to be erased. Each front does that itself, since no log is left to say so."""


@dataclass(frozen=True)
class Router:
    services: Services
    presenter: Presenter

    async def handle(self, debate: Debate, message: HumanMessage) -> e.HumanEvent | Delete | None:
        """Add the message's event to the log, and return it. None for a repeated delivery."""
        store = self.services.store
        if message.problems:
            warning = e.CommandAnswered(message_id=message.id, text=message.problems)
            await store.add(debate.id, warning, key=f"{message.id}:files")
        while True:
            try:
                event = self._read(debate, message)
            except BadInput as error:
                event = e.CommandAnswered(message_id=message.id, text=self.presenter.error(error))
            if isinstance(event, Delete):
                return event
            key = message.id
            if message.documents and not isinstance(event, e.HumanReplied):
                # Files that came with a command. Only a reply's own key lets it be erased.
                await store.add(debate.id, _reply(debate, message, "", None, "aside"), key=key)
                key += ":command"
            # The crew has a size limit, so it changes only if the log has not since it was read.
            after = debate.position if isinstance(event, e.AgentJoined | e.AgentLeft) else 0
            with suppress(StaleLog):
                return event if await store.add(debate.id, event, key=key, after=after) else None
            debate = await load(store, debate.id)

    async def carry_out(self, debate: Debate, command: e.CommandReceived, caller: Caller) -> str:
        """Do what takes a model, for the runner, and return the response."""
        from bcrew.builder.planning import plan_checklist

        try:
            with worded_budget_errors():
                if command.verb == "plan":
                    return await plan_checklist(debate, caller, self.services.settings.home)
                await _recruit(self.services.store, debate.id, command, caller)
                return ""  # Its joining is announced.
        except BcrewError as error:
            if error.code.startswith("store."):
                raise
            return self.presenter.error(error)

    def _read(self, debate: Debate, message: HumanMessage) -> e.HumanEvent | Delete:
        if len(message.text) > MAX_REPLY_CHARS:
            raise BadInput("input.long_reply", length=len(message.text), limit=MAX_REPLY_CHARS)
        if command := parse_command(message.text):
            outcome = self._obey(debate, command, message)
            if isinstance(outcome, str):
                return e.CommandAnswered(message_id=message.id, text=outcome)
            return outcome
        text = printable(message.text).strip()
        if not text and not message.documents:
            return e.HumanInquired()
        if message.to_person or text.startswith("//"):
            return _reply(debate, message, text, None, "aside")
        return _reply(debate, message, text, explicit_addressee(text, debate.crew), "reply")

    def _obey(
        self, debate: Debate, command: Command, message: HumanMessage
    ) -> e.HumanEvent | Delete | str:
        """A string is the response to a command that changes nothing."""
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
                return self._add(debate, command.rest, message.id)
            case "remove":
                return _left(named(command.rest, debate.crew), debate)
            case "weigh":
                return e.DecisionWeighed(weights=read_weights(command.rest, debate.decision))
            case "plan":
                return e.CommandReceived(message_id=message.id, verb="plan")
            case "export":
                return e.CommandAnswered(message_id=message.id, export=True)
            case "delete":
                opener = debate.opened.opener
                if debate.opened.thread and message.author.id != opener.id:
                    raise BadInput("chat.not_opener", name=opener.name)
                return Delete()
            case "status":
                return self.presenter.status(debate)
            case "help":
                return self.presenter.help()
            case _:
                assert_never(command.verb)

    def _add(
        self, debate: Debate, wanted: str, message_id: str
    ) -> e.AgentJoined | e.CommandReceived | str:
        registry = load_agents(self.services.settings)
        if not registry.is_description(wanted):
            try:
                return _joined(registry.get(wanted), debate)
            except BadInput as error:
                if error.code != "agents.unknown":
                    raise
                return f"{self.presenter.error(error)} {tr('input.describe')}"
        check_size(len(debate.crew) + 1)
        return e.CommandReceived(message_id=message_id, verb="add", rest=wanted)


async def let_responses_out(store: Store, debate_id: str) -> None:
    """Wait a little before a deletion, so that `export` and then `delete` leaves the file."""
    with suppress(TimeoutError, BcrewError):
        async with asyncio.timeout(_RESPONSES_WAIT_S):
            while (await load(store, debate_id)).responses:  # noqa: ASYNC110
                await asyncio.sleep(0.1)


async def exported(debate: Debate, suffix: str = "") -> Attachment:
    """The record as a file. With the ending's own name, an export could pass for its double."""
    name = f"{file_name(debate).removesuffix('.md')}{suffix}.md"
    return Attachment(name, await asyncio.to_thread(as_markdown, debate) + "\n")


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


async def _recruit(
    store: Store, debate_id: str, command: e.CommandReceived, caller: Caller
) -> None:
    """Draft an agent from a description, for this debate only."""
    key = f"{command.message_id}:joined"
    if key in await store.keys(debate_id):
        return  # By a runner that died before it had answered the command.
    debate = await load(store, debate_id)
    check_size(len(debate.crew) + 1)
    language = language_of(debate.opened.topic, debate.opened.rules.language)
    agent = await generate_agent(caller, debate.facilitator, command.rest, language)
    if isinstance(agent, Fault):
        raise Unavailable("input.not_drafted", cause=fault_text(agent))
    while True:
        debate = await load(store, debate_id)
        check_size(len(debate.crew) + 1)
        joined = e.AgentJoined(agent=distinct(agent, debate.crew))
        with suppress(StaleLog):
            await store.add(debate_id, joined, key=key, after=debate.position)
            return
