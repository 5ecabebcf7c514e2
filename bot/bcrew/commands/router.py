"""Turns each message that a human writes in a debate into an event in its log.

The response to a command is an event too, which the runner shows like any other news. That is why
a crash loses neither.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Self, assert_never, cast

from bcrew.commands.deciding import read_ballot, read_decision
from bcrew.commands.syntax import MAX_REPLY_CHARS, Command, parse_command, unknown_command
from bcrew.export.decision_text import DecisionText, bar
from bcrew.export.markdown import as_markdown, file_name
from bcrew.i18n import tr
from bcrew.memory import Asker, Memory
from bcrew.memory.team import TeamVerb
from bcrew.opening import DebateRequest
from bcrew.presenter import Presenter, escape_markdown
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import Attachment, Click, Place, Platform
from bcrew_agents.names import told_apart
from bcrew_agents.registry import check_size, named
from bcrew_engine.answer.matrix import with_weights
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.debate import events as e
from bcrew_engine.debate.addressing import explicit_addressee
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, StaleLog
from bcrew_engine.ports import Store
from bcrew_engine.text import one_line, paragraphs, printable
from bcrew_engine.types import Agent, Document, Person

_LONGEST_NAME_WORDS = 6
_RESPONSES_WAIT_S = 10


@dataclass(frozen=True)
class HumanMessage:
    id: str
    author: Person
    text: str
    to_person: bool = False
    """It begins by mentioning a colleague."""
    documents: tuple[Document, ...] = ()
    problems: str = ""
    """Why some of its files or links could not be read."""
    piped: bool = False
    """It comes from a script, not from a keyboard."""
    to_bot: bool = False
    quoted: str = ""
    """Forwarded or pasted with it. That is never a command."""
    reply_to: str = ""
    click: Click | None = None
    is_review: bool = False
    """It says how the decision turned out."""

    def command(self, debate: Debate) -> Command | None:
        return parse_command(self.text, to_bot=self.to_bot, crew=debate.crew)

    def for_crew(self, debate: Debate) -> str:
        """Its author's own words, if they are for the crew: not an aside, a review or a command."""
        if self._length > MAX_REPLY_CHARS or self.is_review:
            return ""
        if command := self.command(debate):
            try:
                return _asked(command.rest, debate)[1] if command.verb == "ask" else ""
            except BadInput:
                return ""
        return "" if self.is_aside else self.text

    @property
    def is_aside(self) -> bool:
        return (self.to_person and not self.to_bot) or printable(self.text).strip().startswith("//")

    @property
    def _length(self) -> int:
        return len(self.text) + len(self.quoted)

    def check_length(self) -> None:
        if self._length > MAX_REPLY_CHARS:
            raise BadInput("input.long_reply", length=self._length, limit=MAX_REPLY_CHARS)

    def with_documents(self, documents: tuple[Document, ...], problems: str) -> Self:
        problems = paragraphs(self.problems, problems)
        return replace(self, documents=self.documents + documents, problems=problems)


@dataclass(frozen=True)
class Delete:
    """The debate is to be erased. Each front does that itself, since no log is left to say so."""


@dataclass(frozen=True)
class Unlogged:
    """A response that the front shows at once. It is private, or tells of other debates."""

    text: str


Routed = e.HumanEvent | Delete | Unlogged


@dataclass(frozen=True)
class Router:
    services: Services
    presenter: Presenter
    platform: Platform | None = None

    async def handle(self, debate: Debate, message: HumanMessage) -> Routed | None:
        """Add the message's event to the log, and return it. None for a repeated delivery."""
        store = self.services.store
        if message.problems:
            warning = e.CommandAnswered(message_id=message.id, text=message.problems)
            await store.add(debate.id, warning, key=f"{message.id}:files")
        while True:
            with suppress(StaleLog):
                return await self._store(debate, message, await self._read(debate, message))
            debate = await load(store, debate.id)

    async def edit(self, debate: Debate, message: HumanMessage) -> None:
        """Replace the text of a stored reply. An edit neither gives nor undoes a command."""
        if message.id == debate.opened.called_by:
            with suppress(BadInput):
                if topic := printable(DebateRequest.parse(message.text).topic).strip():
                    await self.services.store.erase(debate.id, message.id, topic)
            return
        replies = (*debate.human_replies, *(debate.deferred or ()))
        reply = next((it for it in replies if it.message_id == message.id), None)
        text, command = message.text, message.command(debate)
        with suppress(BadInput):
            if command and command.verb == "ask":
                text = _asked(command.rest, debate)[1]
            edited = replace(message, text=text, documents=reply.documents if reply else ())
            if reply and (new_text := whole_text(edited)) != reply.text:
                await self.services.store.erase(debate.id, message.id, new_text[:MAX_REPLY_CHARS])

    async def may_decide(self, place: Place | None, opener_id: str, person: Person) -> bool:
        """Whoever opened a debate is in charge of it, and so are the workspace's admins."""
        if not place or person.id == opener_id:
            return True
        return bool(self.platform and await self.platform.role(place, person.id) == "admin")

    async def _store(
        self, debate: Debate, message: HumanMessage, read: Routed | Command
    ) -> Routed | None:
        store, key = self.services.store, message.id
        if isinstance(read, Delete):
            return read
        if message.documents and not isinstance(read, e.HumanReplied):
            # Files that came with a command. Only a reply's own key lets it be erased.
            files = _reply(debate, replace(message, text="", quoted=""), None, "aside")
            await store.add(debate.id, files, key=key)
            key += ":command"
        if isinstance(read, Unlogged | Command):
            if not await store.add(debate.id, e.HumanInquired(), key=key):
                return None
            return (
                await self._from_memory(debate, message, read)
                if isinstance(read, Command)
                else read
            )
        if (click := message.click) and not isinstance(read, e.VoteCast):
            name = _told_apart(message.author, debate).name
            pressed = e.ButtonPressed(post_id=click.post_id, label=click.label, by=name)
            await store.add(debate.id, pressed, key=f"{key}:pressed")
        # The crew has a size limit, so it changes only if the log has not since it was read.
        after = debate.position if isinstance(read, e.AgentJoined | e.AgentLeft) else 0
        added = await store.add(debate.id, read, key=key, after=after)
        if added and isinstance(read, e.HumanReplied) and read.manner == "review":
            kept = e.CommandAnswered(message_id=message.id, text=tr("team.review_kept"))
            await store.add(debate.id, kept, key=f"{key}:kept")
        return read if added else None

    async def _read(self, debate: Debate, message: HumanMessage) -> Routed | Command:
        """A command that is returned as it is, is for the team's memory. Nothing is changed yet."""
        try:
            message.check_length()
            command = message.command(debate)
            read = await self._obey(debate, command, message) if command else _said(debate, message)
        except BadInput as error:
            read = self.presenter.error(error)
        if not isinstance(read, str):
            return read
        return (
            Unlogged(read) if message.click else e.CommandAnswered(message_id=message.id, text=read)
        )

    async def _obey(
        self, debate: Debate, command: Command, message: HumanMessage
    ) -> Routed | Command | str:
        """A string is the response to a command that changes nothing."""
        author = _told_apart(message.author, debate)
        match command.verb:
            case "end":
                return e.EndRequested()
            case "pause":
                return e.PauseRequested()
            case "continue":
                return e.ContinueRequested()
            case "ask":
                agent, question = _asked(command.rest, debate)
                manner: e.Manner = "reply" if debate.has_left else "ask"  # It then gets one answer.
                return _reply(debate, replace(message, text=question), agent.id, manner)
            case "add":
                return await self._add(debate, command.rest, message)
            case "remove":
                return _left(named(command.rest, debate.crew), debate)
            case "vote" if command.rest:
                return read_ballot(command.rest, debate, author)
            case "plan" | "recap" | "vote":
                return e.CommandReceived(message_id=message.id, verb=command.verb)
            case "weigh" | "decide" | "delete":
                return await self._obey_if_in_charge(debate, command, author)
            case "export":
                return e.CommandAnswered(message_id=message.id, export=True)
            case "status":
                return self.presenter.status(debate)
            case "help":
                return self.presenter.help(everything=bool(command.rest))
            case "list" | "search" | "profile" | "usage" | "agents" | "keep":
                return command
            case "unknown":
                raise unknown_command(command.rest)
            case _:
                assert_never(command.verb)

    async def _obey_if_in_charge(
        self, debate: Debate, command: Command, author: Person
    ) -> Routed | str:
        opener = debate.opened.opener
        in_charge = await self.may_decide(self._asker(debate, author).place, opener.id, author)
        if command.verb == "weigh":
            weights = read_weights(command.rest, debate.decision)
            return e.DecisionWeighed(weights=weights) if in_charge else _what_if(debate, weights)
        if not in_charge:
            raise BadInput(f"team.may_not_{command.verb}", name=opener.name)
        return read_decision(command.rest, debate, author) if command.verb == "decide" else Delete()

    async def _add(
        self, debate: Debate, wanted: str, message: HumanMessage
    ) -> e.AgentJoined | e.CommandReceived | str:
        registry = await Memory(self.services).agents(self._asker(debate, message.author))
        if not registry.is_description(wanted):
            try:
                return _joined(registry.get(wanted), debate)
            except BadInput as error:
                if error.code != "agents.unknown":
                    raise
                return f"{self.presenter.error(error)} {tr('input.describe')}"
        check_size(len(debate.crew) + 1)
        return e.CommandReceived(message_id=message.id, verb="add", rest=wanted)

    async def _from_memory(
        self, debate: Debate, message: HumanMessage, command: Command
    ) -> Unlogged:
        memory, asker = Memory(self.services), self._asker(debate, message.author)
        try:
            if command.verb == "keep":
                return Unlogged(await memory.keep(asker, named(command.rest, debate.crew)))
            return Unlogged(await memory.answer(asker, cast(TeamVerb, command.verb), command.rest))
        except BcrewError as error:
            return Unlogged(self.presenter.error(error))

    def _asker(self, debate: Debate, person: Person) -> Asker:
        return Asker.within(debate, person, self.platform)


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


def whole_text(message: HumanMessage) -> str:
    """What the crew reads: the message, what came with it, and the names of its files."""
    quoted = "\n".join(f"> {line}" for line in printable(message.quoted).strip().splitlines())
    text = paragraphs(printable(message.text).strip(), quoted)
    names = ", ".join(dict.fromkeys(it.name for it in message.documents if not it.url))
    return f"{text} {tr('input.attached', names=names)}".strip() if names else text


def _said(debate: Debate, message: HumanMessage) -> e.HumanReplied | e.HumanInquired:
    text = printable(message.text).strip()
    if not whole_text(message):
        return e.HumanInquired()
    if message.is_aside:
        return _reply(debate, message, None, "aside")
    addressee = explicit_addressee(text, debate.crew)
    if message.is_review:
        return _reply(debate, message, None, "review")
    speech = debate.speeches_by_post.get(message.reply_to)
    if speech and speech.agent in debate.crew:
        reply = _reply(debate, message, addressee or speech.agent.id, "reply")
        return reply.model_copy(update={"about": speech.position})
    return _reply(debate, message, addressee, "reply")


def _reply(
    debate: Debate, message: HumanMessage, to: str | None, manner: e.Manner
) -> e.HumanReplied:
    # Where syntax has settled what it does, it is read only for its constraints.
    settled = to or manner != "reply" or not message.text.strip()
    return e.HumanReplied(
        message_id=message.id,
        author=_told_apart(message.author, debate),
        text=whole_text(message),
        addressee=to,
        manner=manner,
        documents=message.documents,
        read="never" if manner == "review" else "later" if settled else "first",
        piped=message.piped,
        to_bot=message.to_bot,
    )


def _what_if(debate: Debate, weights: dict[str, float]) -> str:
    """The ranking under the weights of someone who may not change the record."""
    assert debate.decision
    in_order = [weights[criterion.name] for criterion in debate.decision.criteria]
    found = DecisionText(with_weights(debate.decision, in_order))
    bars = (f"`{bar(it.total)} {it.total:5.2f}` {escape_markdown(it.name)}" for it in found.ranking)
    not_saved = tr("team.weights_not_saved", name=escape_markdown(debate.opened.opener.name))
    return paragraphs("\n".join(bars), not_saved)


def _told_apart(author: Person, debate: Debate) -> Person:
    return named_apart(author, people_in(debate))


def people_in(debate: Debate) -> list[Person]:
    return [debate.opened.opener, *(reply.author for reply in debate.human_replies)]


def named_apart(author: Person, others: Iterable[Person]) -> Person:
    """A second Sam is "Sam (2)"."""
    taken = {it.name for it in others if it.id != author.id}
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
