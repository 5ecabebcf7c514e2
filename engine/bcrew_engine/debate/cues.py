"""What an agent is told of a debate."""

from bcrew_engine.debate.evidence import is_opinion
from bcrew_engine.debate.state import Debate, Message, Speech
from bcrew_engine.ledger import Ledger
from bcrew_engine.model import Cue, Job, Line
from bcrew_engine.values import Agent


def cue_for(debate: Debate, agent: Agent, job: Job, point: str = "", *, heard: str = "") -> Cue:
    """`heard` is the text so far of a speech that is still going on."""
    lines = [
        _line(said, n, debate) for n, said in enumerate(debate.messages, 1) if _is_told(said, job)
    ]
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
        ledger=Ledger() if job == "open" else debate.ledger,
    )


def _is_told(message: Message, job: Job) -> bool:
    if isinstance(message, Speech):
        return job != "open" and not message.by_code
    return bool(message.text)


def _line(message: Message, number: int, debate: Debate) -> Line:
    if not isinstance(message, Speech):
        opinion = is_opinion(message.text, debate.terms)
        return Line(message.author.name, message.text, human=True, number=number, opinion=opinion)
    return Line(
        message.agent.name,
        message.text,
        point=message.point,
        state="interrupted" if message.interrupted else "whole",
        number=number,
        summary=message.kind == "summary",
    )
