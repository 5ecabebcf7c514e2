"""Prompts for a small model: short, with the shared scene first and the agent last."""

from dataclasses import dataclass, replace

from bcrew_adapters.llm.local.scene import NAME_TOKENS, flat, scene
from bcrew_adapters.llm.local.voices import voice
from bcrew_engine.model import Cue, Line
from bcrew_engine.values import Agent

_SYSTEM = "You are in a team debate. You speak briefly, in plain words, about specifics."
_WORDING_TOKENS = 120


@dataclass(frozen=True)
class Prompt:
    user: str
    opener: str
    """The first words of the answer, which the model goes on from."""
    system: str = _SYSTEM


@dataclass(frozen=True)
class Speech:
    prompt: Prompt
    follow: str
    """The first words of the second sentence."""
    about: str = ""
    """What a human said, which the first sentence has to take up."""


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
    agent, share = cue.agent, context_tokens // 12
    own = voice(agent)
    turn = sum(line.speaker == agent.name for line in cue.lines)
    occasion, opener = _occasion(cue, turn, share)
    persona = f"You are the {flat(agent.name, NAME_TOKENS)}. Your role: {flat(agent.role, share)}"
    task = f"{persona}\n{occasion}\n{flat(own.question, share)}"
    prompt = _after_scene(cue, context_tokens, task, opener)
    if human := waiting_human(cue):
        return Speech(prompt, "So I would", about=human.text)
    return Speech(prompt, own.follows[turn % len(own.follows)])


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


def waiting_human(cue: Cue) -> Line | None:
    """The newest reply, unless an agent has spoken since and this one was not asked for."""
    whole = [line for line in cue.lines if line.state == "whole"]
    recent = whole if cue.job in {"answer", "open"} else whole[-1:]
    return next((line for line in reversed(recent) if line.human), None)


def _occasion(cue: Cue, turn: int, tokens: int) -> tuple[str, str]:
    """What the agent has to respond to, and the opener that suits it."""
    own = voice(cue.agent)
    if human := waiting_human(cue):
        opener = "To answer you, I think" if "?" in human.text else "Since you say that"
        return f"{_quote(human, tokens)}\nTake that into account.", opener
    if cue.job == "unstick":
        return "The debate is going in circles. Suggest a different option.", "Instead, we could"
    others = [line for line in cue.lines if line.speaker != cue.agent.name]
    if not others or cue.job == "open":
        return f'The question is: "{flat(cue.topic, tokens)}"', own.opens
    reply = own.replies[(turn - 1) % len(own.replies)]
    return _quote(others[-1], tokens), f"{flat(others[-1].speaker, NAME_TOKENS)}, {reply}"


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


def _quote(line: Line, tokens: int) -> str:
    return f'{flat(line.speaker, NAME_TOKENS)} just said: "{flat(line.text, tokens)}"'


def _after_scene(cue: Cue, context_tokens: int, task: str, opener: str) -> Prompt:
    # The room does not depend on the task, or agents would see different scenes.
    room = context_tokens - context_tokens // 4 - _WORDING_TOKENS
    return Prompt(f"{scene(cue, room)}\n\n{task}", opener)
