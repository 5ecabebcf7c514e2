"""A session as a Markdown file to keep: the decision, the summary and the transcript."""

import re

from markdown_it import MarkdownIt

from bcrew.export.chapters import caveats, details, recommendation, sources
from bcrew.i18n import tr
from bcrew.presenter import caption, escape_markdown, speech_text
from bcrew_engine.debate.state import Debate, Message, Speech
from bcrew_engine.text import one_line

_LIVE_MARKUP = re.compile(r"(\\.)|(<(?=[A-Za-z/!?])|!(?=\[))")


def as_markdown(debate: Debate) -> str:
    topic, summary = debate.opened.topic, debate.summary
    title = one_line(topic, 200)
    crew = ", ".join(agent.label for agent in debate.crew)
    parts = [f"# {escape_markdown(title)}"]
    parts += caveats(debate)
    if title != topic:
        parts.append(_quoted(topic))
    day = debate.opened.at.date().isoformat()
    names = {"id": escape_markdown(debate.id), "crew": escape_markdown(crew)}
    parts += [tr("sessions.byline", day=day, **names), *sources(debate), *recommendation(debate)]
    if summary:
        parts += [f"## {tr('sessions.summary')}", _quoted(speech_text(summary))]
    parts += details(debate)
    parts.append(f"## {tr('sessions.transcript')}")
    for said in debate.transcript:
        if said is not summary:
            text = speech_text(said) if isinstance(said, Speech) else said.text
            parts += [_heading(said), _quoted(text)]
    return "\n\n".join(parts)


def file_name(debate: Debate) -> str:
    return f"{'decision' if debate.decision else 'debate'}-{debate.id}.md"


def _heading(said: Message) -> str:
    if not isinstance(said, Speech):
        return f"**💬 {escape_markdown(said.author.name)}**"
    notes = filter(None, (caption(said), tr("debate.interrupted") if said.interrupted else ""))
    return " · ".join([f"**{escape_markdown(said.agent.label)}**", *notes])


def _quoted(text: str) -> str:
    """In a quotation, no heading or open fence can pass for the document's own.

    HTML and images are escaped too, since a viewer would run or fetch them.
    """
    if _has_live_markup(text):
        # Inside code too, where the backslash shows: better that than to misjudge where code ends.
        text = _LIVE_MARKUP.sub(lambda match: match[1] or f"\\{match[2]}", text)
    return "\n".join(f"> {line}".rstrip() for line in text.expandtabs(4).split("\n"))


def _has_live_markup(text: str) -> bool:
    blocks = MarkdownIt().enable("table").parse(text)
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    # An image may also get its address from a definition in another message.
    return "![" in text or any(token.type.startswith("html") for token in tokens)
