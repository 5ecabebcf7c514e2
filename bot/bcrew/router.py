"""Turns what a human typed into an event in the debate's log, and perhaps a word in return."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import assert_never

from bcrew import errands
from bcrew.commands import Command, parse
from bcrew.export.markdown import as_markdown, file_name
from bcrew.i18n import tr
from bcrew.presenter import Presenter
from bcrew.wiring import Services, load_roster
from bcrew_adapters.chat.platform import Attachment
from bcrew_agents.names import told_apart
from bcrew_agents.registry import check_size, named
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.debate import events as e
from bcrew_engine.debate.addressing import addressee
from bcrew_engine.debate.loading import forget
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.text import one_line
from bcrew_engine.types import Agent, Document, Person

_LONGEST_NAME_WORDS = 6


@dataclass(frozen=True)
class Said:
    id: str
    author: Person
    text: str
    to_person: bool = False
    documents: tuple[Document, ...] = ()


@dataclass(frozen=True)
class Answer:
    """What the author is owed."""

    text: str = ""
    file: Attachment | None = None
    deleted: bool = False


Errand = Callable[[], Awaitable[Answer]]
"""Work that must not be done twice, and so waits until its message is known to be new."""


@dataclass(frozen=True)
class Router:
    services: Services
    presenter: Presenter

    async def hear(self, debate: Debate, said: Said) -> Answer | Errand | None:
        """None for a repeated delivery. The caller runs an errand, which may take a while."""
        try:
            outcome = self._read(debate, said)
        except BadInput as error:
            outcome = Answer(self.presenter.error(error))
        event = outcome if isinstance(outcome, e.HumanEvent) else e.HumanInquired()
        key = said.id
        if said.documents and not isinstance(event, e.HumanReplied):
            # Files that came with a command. Only a reply's own key lets it be erased.
            await self.services.store.add(
                debate.id, _reply(debate, said, "", None, "aside"), key=key
            )
            key += ":command"
        if not await self.services.store.add(debate.id, event, key=key):
            return None
        return Answer() if isinstance(outcome, e.HumanEvent) else outcome

    def _read(self, debate: Debate, said: Said) -> e.HumanEvent | Answer | Errand:
        typed = parse(said.text, to_person=said.to_person)
        if isinstance(typed, Command):
            return self._obey(debate, typed, said)
        if not typed.text and not said.documents:
            return Answer()
        if typed.aside:
            return _reply(debate, said, typed.text, None, "aside")
        return _reply(debate, said, typed.text, addressee(typed.text, debate.crew), "reply")

    def _obey(self, debate: Debate, command: Command, said: Said) -> e.HumanEvent | Answer | Errand:
        match command.verb:
            case "end":
                return e.EndRequested()
            case "pause":
                return e.PauseRequested()
            case "continue":
                return e.ContinueRequested()
            case "ask":
                agent, question = _asked(command.rest, debate)
                return _reply(debate, said, question, agent.id, "ask")
            case "add":
                return self._add(debate, command.rest)
            case "remove":
                return _left(named(command.rest, debate.crew), debate)
            case "weigh":
                return e.DecisionWeighed(weights=read_weights(command.rest, debate.decision))
            case "plan":
                return partial(self._say, partial(errands.plan, self.services, debate))
            case "export":
                # Under the name of the ending's own file, it could be deleted as a double.
                name = file_name(debate).removesuffix(".md") + "-export.md"
                return Answer(file=Attachment(name, as_markdown(debate) + "\n"))
            case "delete":
                return self._deleter(debate, said.author)
            case "status":
                return Answer(self.presenter.status(debate))
            case "help":
                return Answer(self.presenter.help())
            case _:
                assert_never(command.verb)

    def _add(self, debate: Debate, wanted: str) -> e.AgentJoined | Answer | Errand:
        roster = load_roster(self.services.settings)
        if not roster.is_description(wanted):
            try:
                return _joined(roster.get(wanted), debate)
            except BadInput as error:
                if error.code != "agents.unknown":
                    raise
                return Answer(f"{self.presenter.error(error)} {tr('input.describe')}")
        check_size(len(debate.crew) + 1)
        return partial(self._say, partial(errands.recruit, self.services, debate, wanted))

    def _deleter(self, debate: Debate, author: Person) -> Errand:
        async def delete() -> Answer:
            await self.services.store.delete(debate.id)
            forget(self.services.store, debate.id)
            return Answer(tr(f"{self.presenter.front}.deleted"), deleted=True)

        opener = debate.opened.opener
        if debate.opened.thread and author.id != opener.id:
            raise BadInput("chat.not_opener", name=opener.name)
        return delete

    async def _say(self, work: Callable[[], Awaitable[str]]) -> Answer:
        try:
            return Answer(await work())
        except BcrewError as error:
            if error.code.startswith("store."):
                raise
            return Answer(self.presenter.error(error))


def _reply(
    debate: Debate, said: Said, text: str, to: str | None, manner: e.Manner
) -> e.HumanReplied:
    if said.documents:
        names = ", ".join(document.name for document in said.documents)
        text = f"{text} {tr('input.attached', names=names)}".strip()
    return e.HumanReplied(
        message_id=said.id,
        author=_told_apart(said.author, debate),
        text=text,
        addressee=to,
        manner=manner,
        documents=said.documents,
    )


def _told_apart(author: Person, debate: Debate) -> Person:
    """A second Sam is "Sam (2)"."""
    others = [it.author for it in debate.messages if isinstance(it, e.HumanReplied)]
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
