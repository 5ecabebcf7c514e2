"""Having the cheap model read humans' replies. Several that are due together share one call."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bcrew_engine.budget import OverBudget
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.debate.addressing import likely_addressee
from bcrew_engine.debate.prompts import afterwards_prompt, call_prompt, reading_prompt
from bcrew_engine.debate.schemas import (
    AfterwardsReading,
    CallReading,
    ReadingReply,
    reading_schema,
    shared_reading_schema,
)
from bcrew_engine.debate.state import Debate
from bcrew_engine.documents import pieces
from bcrew_engine.llm import Profile, Prompt
from bcrew_engine.tasks import together
from bcrew_engine.text import estimate_tokens
from bcrew_engine.types import Agent, Fault

_MOST_IN_ONE_CALL = 40
"""The model writes a line for each, while people wait."""
_TOKENS_AROUND_MESSAGE = 15


async def read_call(text: str, facilitator: Agent, caller: Caller) -> e.Intent:
    """What a message to the bot outside any debate is: "recall", "chatter", or else "input"."""
    intent = await _intent(facilitator, call_prompt(text), CallReading, caller)
    return intent if intent in ("recall", "chatter") else "input"


async def read_afterwards(debate: Debate, text: str, caller: Caller, *, review: bool) -> e.Intent:
    """Here "input" is the review if one is awaited, and otherwise a request for a new debate."""
    if not text.strip():
        return "input"
    prompt = afterwards_prompt(debate, text, review=review)
    return await _intent(debate.facilitator, prompt, AfterwardsReading, caller)


async def _intent(
    reader: Agent, prompt: Prompt, schema: type[CallReading], caller: Caller
) -> e.Intent:
    if not caller.models(reader).cheap.profile.compact:
        with suppress(OverBudget):
            reply = await caller.parse(reader, prompt, schema, cheap=True)
            if not isinstance(reply, Fault):
                return reply.intent
    return "input"


def without_reading(debate: Debate, reply: e.HumanReplied) -> e.ReplyRead:
    """What stands if no model reads a reply: it steers, and its syntax says whom it addresses."""
    addressee = likely_addressee(reply.text, debate.crew)
    return e.ReplyRead(message_id=reply.message_id, addressee=addressee, edits=reply.edits)


def in_groups(
    replies: Sequence[e.HumanReplied], profile: Profile
) -> Iterator[list[e.HumanReplied]]:
    """Each group fits one call, or is one reply that is too long for that."""
    group: list[e.HumanReplied] = []
    tokens = 0
    for reply in replies:
        size = estimate_tokens(reply.text) + _TOKENS_AROUND_MESSAGE
        if group and (len(group) == _MOST_IN_ONE_CALL or tokens + size > _room(profile)):
            yield group
            group, tokens = [], 0
        group.append(reply)
        tokens += size
    if group:
        yield group


@dataclass(frozen=True)
class Reader:
    caller: Caller
    debate: Debate

    async def read(self, group: Sequence[e.HumanReplied]) -> list[e.ReplyRead]:
        """One event for each reply, in order, even if the call fails."""
        found: Sequence[e.ReplyRead | None] = [None] * len(group)
        if not self._profile.compact:
            with suppress(OverBudget):
                found = await self._shared(group) if group[1:] else [await self._alone(group[0])]
        return [
            event or without_reading(self.debate, reply)
            for reply, event in zip(group, found, strict=True)
        ]

    @property
    def _profile(self) -> Profile:
        return self.caller.models(self.debate.facilitator).cheap.profile

    @property
    def _agent_ids(self) -> tuple[str, ...]:
        return tuple(agent.id for agent in self.debate.crew)

    async def _shared(self, group: Sequence[e.HumanReplied]) -> list[e.ReplyRead | None]:
        schema = shared_reading_schema(self._agent_ids)
        prompt = reading_prompt(self.debate, group, schema)
        shared = await self.caller.parse(self.debate.facilitator, prompt, schema, cheap=True)
        if isinstance(shared, Fault):
            return [None] * len(group)
        return [
            self._event(reply, [answer], answer.to_reading(reply.text)) if answer else None
            for reply, answer in zip(group, shared.for_each([it.text for it in group]), strict=True)
        ]

    async def _alone(self, reply: e.HumanReplied) -> e.ReplyRead | None:
        schema = reading_schema(self._agent_ids)

        async def read(text: str) -> ReadingReply | Fault:
            prompt = reading_prompt(self.debate, [reply.model_copy(update={"text": text})], schema)
            return await self.caller.parse(self.debate.facilitator, prompt, schema, cheap=True)

        calls = -(-estimate_tokens(reply.text) // _room(self._profile))
        texts = list(pieces(reply.text, -(-len(reply.text) // max(1, calls))))
        answers = [it for it in await together(map(read, texts)) if not isinstance(it, Fault)]
        if not answers or len(answers) < len(texts):
            return None
        parts = [
            answer.to_reading(text, offset=sum(map(len, texts[:index])))
            for index, (answer, text) in enumerate(zip(answers, texts, strict=True))
        ]
        reading = e.Reading(
            intent=parts[0].intent if len(parts) == 1 else "input",
            constraints=tuple(span for part in parts for span in part.constraints),
            preferences=tuple(span for part in parts for span in part.preferences),
            choice=parts[0].choice if len(parts) == 1 else None,
        )
        return self._event(reply, answers, reading)

    def _event(
        self, reply: e.HumanReplied, answers: Sequence[ReadingReply], reading: e.Reading
    ) -> e.ReplyRead:
        addressee = next((it.addressee for it in answers if it.addressee in self._agent_ids), None)
        # A piped line is input whatever the model says, so it is then quoted whole.
        overruled = reply.piped and reading.intent in ("recap", "recall", "decision")
        return e.ReplyRead(
            message_id=reply.message_id,
            addressee=addressee,
            reading=None if overruled else reading,
            edits=reply.edits,
        )


def _room(profile: Profile) -> int:
    return profile.context_tokens // 3
