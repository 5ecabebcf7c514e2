"""What an agent is told of a debate."""

from dataclasses import replace
from itertools import takewhile

from bcrew_engine.debate.evidence import is_opinion
from bcrew_engine.debate.state import Debate, Message, Speech
from bcrew_engine.documents import Search, by_relevance
from bcrew_engine.ledger import Ledger
from bcrew_engine.model import Cue, Job, Line
from bcrew_engine.types import Agent

_RECENT = 40
"""Messages. The recap covers what is older."""
_QUERY_CHARS = 400


def cue_for(debate: Debate, agent: Agent, job: Job, point: str = "", *, heard: str = "") -> Cue:
    """`heard` is the text so far of a speech that is still going on."""
    told = ((n, debate.messages[n - 1]) for n in _numbers(debate, job))
    lines = [_line(said, n, debate) for n, said in told if _is_told(said, job)]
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
        documents=debate.documents,
    )


def grounded(cue: Cue, search: Search) -> Cue:
    """With the passages that bear on what was just said and on what the agent means to say."""
    if not cue.documents:
        return cue
    asked = next((line.text for line in reversed(cue.lines[-4:]) if line.human), "")
    said = cue.lines[-1].text if cue.lines else cue.agent.role
    # What is named twice weighs twice.
    about = (asked, asked, cue.point, cue.point, cue.topic, said)
    query = " ".join(text[:_QUERY_CHARS] for text in about)
    return replace(cue, passages=by_relevance(cue.documents, query, search))


def _numbers(debate: Debate, job: Job) -> list[int]:
    """Every reply, and the speeches that a prompt could hold, so that no turn reads them all."""
    last = len(debate.messages)
    first = 1 if job == "sum_up" else max(1, last - _RECENT + 1)
    return [*takewhile(lambda n: n < first, debate.replies), *range(first, last + 1)]


def _is_told(message: Message, job: Job) -> bool:
    if isinstance(message, Speech):
        return job != "open" and not message.by_code
    return bool(message.text)


def _line(message: Message, number: int, debate: Debate) -> Line:
    if not isinstance(message, Speech):
        opinion = is_opinion(message.text, debate.terms)
        return Line(
            message.author.name,
            message.text,
            human=True,
            number=number,
            aside=message.manner == "aside",
            opinion=opinion,
        )
    return Line(
        message.agent.name,
        message.text,
        point=message.point,
        state="interrupted" if message.interrupted else "whole",
        number=number,
        summary=message.kind == "summary",
    )
