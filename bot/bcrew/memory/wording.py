"""Puts what the memory holds into words: Markdown for a chat, and plain text for a terminal."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from datetime import datetime

from bcrew.export.digest import first_sentence
from bcrew.i18n import tr
from bcrew.memory.profile import TeamProfile
from bcrew.presenter import escape_markdown, spending
from bcrew_engine.ports import Entry, Spending
from bcrew_engine.text import one_line, paragraphs
from bcrew_engine.types import Agent

_TOPIC_CHARS, _RESULT_CHARS, _ROLE_CHARS = 100, 160, 80


def result_of(entry: Entry) -> str:
    """What a debate came to, as one line of plain text."""
    if not entry.choice:
        advice = one_line(first_sentence(entry.answer), _RESULT_CHARS)
        return tr("memory.advised", text=advice) if advice else tr("memory.no_result")
    parts = (
        tr("memory.decided", text=one_line(entry.choice, _RESULT_CHARS)),
        entry.owner and tr("team.owner", owner=entry.owner),
        entry.turned_out
        and tr("memory.turned_out", text=one_line(entry.turned_out, _RESULT_CHARS)),
    )
    return " · ".join(filter(None, parts))


@dataclass(frozen=True)
class Wording:
    in_chat: bool
    command: str = "!bcrew"
    """What a command begins with, where this is shown."""

    def quote(self, text: str) -> str:
        return escape_markdown(text) if self.in_chat else text

    def debates(self, entries: Iterable[Entry], link: Callable[[Entry], str]) -> str:
        return "\n".join(
            f"- {self._title(it, link(it))}: {self.quote(result_of(it))}" for it in entries
        )

    def profile(self, profile: TeamProfile) -> str:
        how = tr(
            "memory.profile_how" if profile.text else "memory.no_profile", command=self.command
        )
        changed = profile.day and tr(
            "memory.last_changed", name=self.quote(profile.by), day=profile.day
        )
        return paragraphs(self._block(profile.text), f"{changed or ''} {how}".strip())

    def profile_changed(self, profile: TeamProfile) -> str:
        code = "memory.profile_set" if profile.text else "memory.profile_cleared"
        undo = profile.earlier and tr("memory.profile_undo", command=self.command)
        return paragraphs(tr(code, name=self.quote(profile.by)), self._block(profile.text), undo)

    def usage(self, spent: Spending, at: datetime) -> str:
        """The first call loads the price list, which can take tenths of a second."""
        month = at.strftime("%Y-%m")
        total = tr("memory.usage", month=month, debates=spent.debates, spent=spending(spent.models))
        models = (f"- {self.quote(it.model)}: {spending([it])}" for it in spent.models)
        return paragraphs(total, "\n".join(models) if spent.models[1:] else "")

    def agents(self, agents: Iterable[Agent], kept: Container[str]) -> str:
        def line(agent: Agent) -> str:
            name = f"{agent.label} ({agent.id}{tr('memory.kept_mark') if agent.id in kept else ''})"
            return f"- {self.quote(name)}: {self.quote(one_line(agent.role, _ROLE_CHARS))}"

        forget = tr("memory.how_to_forget") if kept else ""
        return paragraphs(
            "\n".join(map(line, agents)), f"{tr('memory.how_to_call')} {forget}".strip()
        )

    def _title(self, entry: Entry, link: str) -> str:
        topic, day = self.quote(one_line(entry.opened.topic, _TOPIC_CHARS)), entry.opened.at.date()
        return f"[{topic}]({link}) ({day})" if link else f"{topic} ({entry.id})"

    def _block(self, text: str) -> str:
        lines = (f"> {escape_markdown(line)}" for line in text.splitlines())
        return "\n".join(lines) if self.in_chat else text
