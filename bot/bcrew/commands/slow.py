"""Carries out the commands that take a model. A debate's runner calls this, one at a time."""

from contextlib import suppress
from dataclasses import dataclass

from bcrew.commands.deciding import is_vote_open
from bcrew.memory import Asker, Memory
from bcrew.presenter import Presenter, fault_text
from bcrew.wiring import Services, worded_budget_errors
from bcrew_adapters.chat.platform import Platform
from bcrew_agents.generator import generate_agent
from bcrew_agents.names import distinct
from bcrew_agents.registry import check_size
from bcrew_engine.answer.ballot import ballot_options
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.debate.catch_up import recap
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, StaleLog, Unavailable
from bcrew_engine.language import language_of
from bcrew_engine.types import Fault


@dataclass(frozen=True)
class SlowCommands:
    services: Services
    presenter: Presenter
    platform: Platform | None = None

    async def carry_out(self, debate: Debate, command: e.CommandReceived, caller: Caller) -> str:
        """Return the response. It is empty if the command's effect is announced anyway."""
        try:
            with worded_budget_errors():
                return await self._do(debate, command, caller)
        except BcrewError as error:
            if error.code.startswith("store."):
                raise
            return self.presenter.error(error)

    async def _do(self, debate: Debate, command: e.CommandReceived, caller: Caller) -> str:
        match command.verb:
            case "plan":
                from bcrew.builder.planning import plan_checklist

                return await plan_checklist(debate, caller, self.services.settings.home)
            case "recap":
                if isinstance(text := await recap(debate, caller), Fault):
                    raise Unavailable("team.no_recap", cause=fault_text(text))
                return text
            case "recall":
                reply = debate.reply(command.message_id)
                asker = Asker.within(debate, reply.author, self.platform)
                memory = Memory(self.services)
                return reply.text and await memory.recall(asker, reply.text, caller, but=debate.id)
        # A runner may have died after adding the event, and before answering the command.
        key = f"{command.message_id}:{command.verb}"
        if key in await self.services.store.keys(debate.id):
            return ""
        if command.verb == "vote":
            return await self._open_vote(debate, key, caller)
        await self._recruit(debate.id, command.rest, key, caller)
        return ""

    async def _open_vote(self, debate: Debate, key: str, caller: Caller) -> str:
        debate = await load(self.services.store, debate.id)
        if debate.vote and is_vote_open(debate) and not _has_moved_on(debate):
            return self.presenter.vote(debate.vote, is_open=True)
        if len(options := await ballot_options(debate, caller)) < 2:
            raise BadInput("team.nothing_to_vote_on")
        await self.services.store.add(debate.id, e.VoteOpened(options=options), key=key)
        return ""

    async def _recruit(self, debate_id: str, description: str, key: str, caller: Caller) -> None:
        """Draft an agent from a description, for this debate only."""
        store = self.services.store
        debate = await load(store, debate_id)
        check_size(len(debate.crew) + 1)
        language = language_of(debate.opened.topic, debate.opened.rules.language)
        agent = await generate_agent(caller, debate.facilitator, description, language)
        if isinstance(agent, Fault):
            raise Unavailable("input.not_drafted", cause=fault_text(agent))
        while True:
            debate = await load(store, debate_id)
            check_size(len(debate.crew) + 1)
            joined = e.AgentJoined(agent=distinct(agent, debate.crew))
            with suppress(StaleLog):
                await store.add(debate_id, joined, key=key, after=debate.position)
                return


def _has_moved_on(debate: Debate) -> bool:
    """Whether the crew has spoken or answered since the vote began, so that its options are old."""
    began = debate.vote.position if debate.vote else 0
    spoken = (*debate.recent_speeches(), *debate.speech_posts.values(), debate.summary)
    return any(speech and speech.position > began for speech in spoken)
