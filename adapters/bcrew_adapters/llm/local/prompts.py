"""Prompts for a small model: short, with the shared scene first and the agent last."""

import re
from dataclasses import dataclass, replace

from bcrew_adapters.llm.local.occasions import Occasion, occasion, waiting_human
from bcrew_adapters.llm.local.scene import NAME_TOKENS, flat, scene
from bcrew_adapters.llm.local.voices import voice
from bcrew_engine.model import Cue, Line
from bcrew_engine.text import terms
from bcrew_engine.types import Agent

_SYSTEM = "You are in a team debate. You speak briefly, in plain words, about specifics."
_WORDING_TOKENS = 120
_NOT_PROSE = re.compile(r"^\W*(?:#|(?:name|emoji|color|provider|model)\W*:).*", re.I | re.M)


@dataclass(frozen=True)
class Prompt:
    user: str
    opener: str
    """The first words of the answer, which the model goes on from."""
    system: str = _SYSTEM


@dataclass(frozen=True)
class Speech:
    prompt: Prompt
    occasion: Occasion


def bid_prompt(cue: Cue, context_tokens: int) -> Prompt:
    """Only the last message, without the crew's names: the model would call for whom it read."""
    message = (waiting_human(cue) or cue.lines[-1]).text if cue.lines else cue.topic
    message = _without_names(message, cue)
    share = context_tokens // 12
    question = "What kind of expert should reply to the last message?"
    user = f"Topic: {flat(cue.topic, share)}\n\nMessage: {flat(message, share)}\n\n{question}"
    return Prompt(user, "That is a question for a")


def calling(agent: Agent) -> str:
    """How the answer to `bid_prompt` goes on if it means this agent."""
    return f" {flat(agent.name, NAME_TOKENS)} who {flat(agent.role, _WORDING_TOKENS)}".lower()


def speech(cue: Cue, context_tokens: int) -> Speech:
    share = context_tokens // 12
    now = occasion(cue, share)
    noted = "".join(f'From a document: "{flat(it.text, share)}"\n' for it in cue.passages[:1])
    persona, question = _part(cue.agent, share)
    task = f"{noted}{persona}\n{now.text}\n{now.question or question}"
    return Speech(_after_scene(cue, context_tokens, task, now.openers[0]), now)


def trims_file(agent: Agent, context_tokens: int) -> bool:
    """Whether the file says more than a prompt shows. A built-in voice stands for a whole file."""
    if (agent.interests or agent.role) not in voice(agent).question:
        return False
    shown = " ".join(_part(agent, context_tokens // 12))
    return not set(terms(_NOT_PROSE.sub("", agent.text))) <= set(terms(shown))


def position_prompt(cue: Cue, speaker: str, context_tokens: int) -> Prompt:
    """It sees no other speaker, or it would credit one with another's argument."""
    said = [line.text for line in cue.lines if line.speaker == speaker and not line.human]
    text = flat(" ".join(said[:1] + said[1:][-1:]), context_tokens // 3)
    task = f"Summarize what {speaker} said in one short sentence."
    return Prompt(f'{speaker} said: "{text}"\n\n{task}', f"{speaker} argued that")


def verdict_prompt(cue: Cue, context_tokens: int) -> Prompt:
    task = "In one short sentence, what was the disagreement about?"
    return _after_scene(_unsigned(cue), context_tokens, task, "The main point of debate was")


def next_step_prompt(cue: Cue, context_tokens: int) -> Prompt:
    replies = [line.text for line in cue.lines if line.human]
    limit = f'Keep to this: "{flat(replies[-1], context_tokens // 12)}"\n' if replies else ""
    task = f"{limit}Which one of these ideas should the team try first, and for how long?"
    return _after_scene(
        _unsigned(cue), context_tokens, task, "As a next step, I suggest that we try"
    )


def _part(agent: Agent, tokens: int) -> tuple[str, str]:
    persona = f"You are the {flat(agent.name, NAME_TOKENS)}. Your role: {flat(agent.role, tokens)}"
    return persona, flat(voice(agent).question, tokens)


def _unsigned(cue: Cue) -> Cue:
    """With several names in view, the model gives one agent another's argument."""
    lines = (
        line if line.human else Line("Someone", _without_names(line.text, cue))
        for line in cue.lines
    )
    return replace(cue, lines=tuple(lines))


def _without_names(text: str, cue: Cue) -> str:
    for agent in cue.crew:
        text = text.replace(f"{agent.name}, ", "").replace(agent.name, "someone")
    return text


def _after_scene(cue: Cue, context_tokens: int, task: str, opener: str) -> Prompt:
    # The room does not depend on the task, or agents would see different scenes.
    room = context_tokens - context_tokens // 4 - _WORDING_TOKENS
    room -= context_tokens // 12 if cue.passages else 0
    return Prompt(f"{scene(cue, room)}\n\n{task}", opener)
