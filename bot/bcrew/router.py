"""Turns what a human typed into an event in the debate's log, and perhaps a word in return."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import assert_never

from bcrew.commands import Command, Say, parse
from bcrew.presenter import Presenter
from bcrew_agents.roster import Roster, check_size, named
from bcrew_engine.debate import events as e
from bcrew_engine.debate.addressing import addressee
from bcrew_engine.debate.journal import load
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput
from bcrew_engine.ports import Store
from bcrew_engine.text import one_line
from bcrew_engine.values import Agent, Person

_LONGEST_NAME_WORDS = 6


@dataclass(frozen=True)
class Router:
    store: Store
    roster: Callable[[], Roster]
    presenter: Presenter

    async def hear(
        self, debate_id: str, message_id: str, author: Person, text: str, *, to_person: bool = False
    ) -> str | None:
        """Return the answer that the author is owed, if any: none for a repeated delivery."""
        debate = await load(self.store, debate_id)
        author = Person(id=author.id, name=one_line(author.name, 80))
        try:
            outcome = self._read(debate, parse(text, to_person=to_person), message_id, author)
        except BadInput as error:
            outcome = self.presenter.error(error)
        answer, event = (outcome, e.HumanInquired()) if isinstance(outcome, str) else ("", outcome)
        is_new = await self.store.add(debate_id, event, key=message_id)
        return answer if is_new and answer else None

    def _read(
        self, debate: Debate, said: Say | Command, message_id: str, author: Person
    ) -> e.HumanEvent | str:
        if isinstance(said, Say):
            if not said.text:
                return ""
            return e.HumanReplied(
                message_id=message_id,
                author=author,
                text=said.text,
                addressee=None if said.aside else addressee(said.text, debate.crew),
                manner="aside" if said.aside else "reply",
            )
        match said.verb:
            case "end":
                return e.EndRequested()
            case "pause":
                return e.PauseRequested()
            case "continue":
                return e.ContinueRequested()
            case "ask":
                agent, question = _asked(said.rest, debate)
                return e.HumanReplied(
                    message_id=message_id,
                    author=author,
                    text=question,
                    addressee=agent.id,
                    manner="ask",
                )
            case "add":
                return _joined(self.roster().get(said.rest), debate)
            case "remove":
                return _left(named(said.rest, debate.crew), debate)
            case "status":
                return self.presenter.status(debate)
            case "help":
                return self.presenter.help()
            case _:
                assert_never(said.verb)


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
    return e.AgentJoined(agent=agent)


def _left(agent: Agent, debate: Debate) -> e.AgentLeft:
    if agent.facilitates:
        raise BadInput("agents.facilitator_stays")
    check_size(len(debate.crew) - 1)
    return e.AgentLeft(agent=agent)
