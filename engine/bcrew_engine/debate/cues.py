"""What an agent is told of a debate."""

from bcrew_engine.debate.state import Debate, Message, Speech
from bcrew_engine.model import Cue, Job, Line
from bcrew_engine.values import Agent


def cue_for(debate: Debate, agent: Agent, job: Job, point: str = "", *, heard: str = "") -> Cue:
    """`heard` is the text so far of a speech that is still going on."""
    lines = [_line(message) for message in debate.messages if _is_told(message, job)]
    if debate.live:
        lines.append(Line(debate.live.agent.name, heard, point=debate.live.point, state="speaking"))
    return Cue(
        job=job,
        agent=agent,
        debate_id=debate.id,
        topic=debate.opened.topic,
        crew=debate.crew,
        lines=tuple(lines),
        point=point,
        language=debate.opened.rules.language,
    )


def _is_told(message: Message, job: Job) -> bool:
    return not isinstance(message, Speech) or (job != "open" and not message.by_code)


def _line(message: Message) -> Line:
    if not isinstance(message, Speech):
        return Line(message.author.name, message.text, human=True)
    return Line(
        message.agent.name,
        message.text,
        point=message.point,
        state="interrupted" if message.interrupted else "whole",
    )
