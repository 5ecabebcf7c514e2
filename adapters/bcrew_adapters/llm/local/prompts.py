"""Prompts for a small model: short, with the shared scene first and the agent last."""

from dataclasses import dataclass, replace

from bcrew_adapters.llm.local.scene import flat, scene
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
    if not cue.lines:
        cue = replace(cue, lines=(Line("User", "Let us begin.", human=True),))
    question = "What kind of expert should reply to the last message?"
    return _after_scene(cue, context_tokens, question, "That is a question for a")


def calling(agent: Agent) -> str:
    """How the answer to `bid_prompt` goes on if it means this agent."""
    return f" {flat(agent.name, 12)} who {flat(agent.role, 12)}".lower()


def speech(cue: Cue, context_tokens: int) -> Speech:
    agent, share = cue.agent, context_tokens // 12
    own = voice(agent)
    turn = sum(line.speaker == agent.name for line in cue.lines)
    human = _waiting_human(cue)
    heard = human or next((x for x in reversed(cue.lines) if x.speaker != agent.name), None)
    if human:
        task = f'{human.speaker} just said: "{flat(human.text, share)}"\nRespond to that.'
        opener = "You ask about" if "?" in human.text else "Since you say that"
    elif cue.job == "unstick":
        task = "The debate is going in circles. Suggest a different option."
        opener = "We are going in circles, so here is another option: we could"
    elif heard and cue.job != "open":
        task = f'{heard.speaker} just said: "{flat(heard.text, share)}"\nReply with a new point.'
        opener = f"{heard.speaker}, {own.replies[(turn - 1) % len(own.replies)]}"
    else:
        task = f'Give your own opinion on "{flat(cue.topic, share)}"'
        opener = own.opens
    persona = f"You are the {flat(agent.name, 12)}. Your role: {flat(agent.role, share)}"
    prompt = _after_scene(cue, context_tokens, f"{persona}\n{task}", opener)
    return Speech(prompt, own.follows[turn % len(own.follows)], human.text if human else "")


def position_prompt(cue: Cue, speaker: str, context_tokens: int) -> Prompt:
    """It sees no other speaker, or it would credit one with another's argument."""
    said = [line.text for line in cue.lines if line.speaker == speaker and not line.human]
    text = flat(" ".join(said[:1] + said[1:][-1:]), context_tokens // 3)
    task = f"Summarize what {speaker} said in one short sentence."
    return Prompt(f'{speaker} said: "{text}"\n\n{task}', f"{speaker} argued that")


def verdict_prompt(cue: Cue, context_tokens: int) -> Prompt:
    task = "Summarize the debate in one sentence."
    return _after_scene(cue, context_tokens, task, "The debate came down to whether")


def next_step_prompt(cue: Cue, context_tokens: int) -> Prompt:
    replies = [line.text for line in cue.lines if line.human]
    limit = f'Keep to this: "{flat(replies[-1], context_tokens // 12)}"\n' if replies else ""
    task = f"{limit}What one small step should the team take next?"
    return _after_scene(cue, context_tokens, task, "The next step is to")


def _waiting_human(cue: Cue) -> Line | None:
    """The newest reply, unless an agent has spoken since and this one was not asked for."""
    recent = cue.lines if cue.job in {"answer", "open"} else cue.lines[-1:]
    return next((line for line in reversed(recent) if line.human), None)


def _after_scene(cue: Cue, context_tokens: int, task: str, opener: str) -> Prompt:
    # The room does not depend on the task, or agents would see different scenes.
    room = context_tokens - context_tokens // 6 - _WORDING_TOKENS
    return Prompt(f"{scene(cue, room)}\n\n{task}", opener)
