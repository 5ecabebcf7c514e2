"""The bot's status messages about a debate, for a chat or for a terminal."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from bcrew.i18n import tr
from bcrew_engine.answer.web_search import SEARCHES_PER_DEBATE
from bcrew_engine.debate.events import (
    AgentJoined,
    AgentLeft,
    AnswerStage,
    AnswerStepFailed,
    CommandAnswered,
    DebateEnded,
    DebateOpened,
    DebatePaused,
    FileTrimmed,
    OutcomeDecided,
    QuestionsAsked,
    RateLimited,
    SearchSkipped,
)
from bcrew_engine.debate.outcome import Vote
from bcrew_engine.debate.speaker_selection import QUIET_SCORE
from bcrew_engine.debate.state import AgentFailure, Debate, Speech
from bcrew_engine.errors import BcrewError
from bcrew_engine.text import one_line, paragraphs
from bcrew_engine.types import DEFAULT_MODE, Agent, Bid, Fault, Mode, Usage

_MARKUP = re.compile(r"[\\`*~|\[\]<>#]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def speech_text(speech: Speech) -> str:
    return f"{tr('debate.by_code')}\n{speech.text}".strip() if speech.by_code else speech.text


def response_text(response: CommandAnswered) -> str:
    return tr("debate.withdrawn") if response.withdrawn else response.text


def caption(speech: Speech) -> str:
    codes = {"opening": "debate.opening", "summary": "debate.summary", "answer": "answer.caption"}
    return tr(codes[speech.kind]) if speech.kind in codes else ""


def stage_text(stage: AnswerStage) -> str:
    return tr(f"answer.stage_{stage}")


def scores(debate: Debate, bids: Iterable[Bid]) -> list[tuple[Agent, int]]:
    crew = {agent.id: agent for agent in debate.crew}
    return [(crew[bid.agent], bid.score) for bid in bids if bid.agent in crew]


def footnote(debate: Debate, speech: Speech) -> str:
    """The small line under a speech in a chat."""
    others = [
        f"{agent.label} {score}"
        for agent, score in sorted(scores(debate, speech.bids), key=lambda scored: -scored[1])
        if agent.id != speech.agent.id and score > QUIET_SCORE
    ]
    hands = tr("debate.other_hands", hands=", ".join(others)) if others else ""
    if speech.bids and not others:
        hands = tr("debate.no_other_hands")
    cut = tr("debate.interrupted") if speech.interrupted else ""
    return " · ".join(filter(None, (cut, caption(speech), hands)))


def spending(usages: Collection[Usage]) -> str:
    from bcrew_adapters.llm.pricing import cost_usd

    usd = cost_usd(usages)
    cost = (
        tr("debate.no_price") if usd is None else f"${usd:,.{2 if usd >= 0.1 or not usd else 4}f}"
    )
    about = any(usage.estimated for usage in usages)
    tokens = sum(usage.tokens for usage in usages)
    spent = tr("debate.spent_about" if about else "debate.spent", tokens=tokens, cost=cost)
    searches = sum(usage.searches for usage in usages)
    return f"{tr('search.count', searches=searches)} {spent}" if searches else spent


@dataclass(frozen=True)
class Presenter:
    front: Literal["chat", "terminal"]
    """A chat gets Markdown, in which every name and quotation is escaped."""

    def welcome(self, opened: DebateOpened) -> str:
        code = "chat.welcome" if opened.rules.max_turns else "chat.welcome_silent"
        crew = _crew_and_mode(opened.crew, opened.mode)
        welcome = self._tr("team.joined" if opened.joined else code, crew=crew)
        return paragraphs(welcome, self.given_past(opened))

    def given_past(self, opened: DebateOpened) -> str:
        """Empty if the crew was told of no earlier debate."""
        past = [
            f"{_linked(it.topic, it.link)} ({it.day})"
            if self.front == "chat"
            else f"{one_line(it.topic, 60)} ({it.id})"
            for it in opened.past
        ]
        return tr("team.given_past", decisions="; ".join(past)) if past else ""

    def help(self, *, everything: bool = False) -> str:
        if everything:
            return tr("debate.commands")
        return paragraphs(tr(f"{self.front}.help"), tr("debate.more_commands"))

    def vote(self, vote: Vote, *, is_open: bool) -> str:
        lines = (
            self._tr("team.tally", number=n, option=option, count=len(names), names=_some(names))
            if names
            else f"{n}. {self._quote(option)}"
            for n, (option, names) in enumerate(vote.tally, 1)
        )
        heading = tr("team.vote" if is_open else "team.vote_closed")
        return paragraphs(heading, "\n".join(lines), tr("team.how_to_vote") if is_open else "")

    def decided(self, decided: OutcomeDecided) -> str:
        parts = [self._tr("team.decided", choice=decided.choice, by=decided.by)]
        if decided.owner:
            parts.append(self._tr("team.owner", owner=decided.owner))
        if decided.review_on:
            day = max(decided.review_on, decided.at.date())
            parts.append(tr(f"{self.front}.review_on", day=day.isoformat()))
        return "\n".join(parts)

    def offer(self, choice: str) -> str:
        return self._tr(f"{self.front}.offer", choice=one_line(choice, 300))

    def review_question(self, decided: OutcomeDecided) -> str:
        facts = {"choice": decided.choice, "day": decided.at.date().isoformat()}
        return self._tr("team.review", who=decided.owner or decided.by, **facts)

    def status(self, debate: Debate) -> str:
        return self._tr(
            "debate.status",
            id=debate.id,
            phase=tr(f"phase.{debate.phase}"),
            taken=debate.turns_taken,
            left=debate.turns_left,
            spent=spending(debate.spent.values()),
            crew=_crew_and_mode(debate.crew, debate.opened.mode),
        )

    def paused(self, pause: DebatePaused, *, attended: bool = True) -> str:
        shared = pause.reason == "budget" and pause.budget != "debate"
        why = self._tr(f"paused.{pause.budget if shared else pause.reason}", detail=pause.detail)
        match pause.reason:
            case "user":
                then = "held"
            case "question":
                then = "answer"
            case "provider" | "budget" | "too_many":
                then = "fix"
            case _:
                then = "choose"
        cause = self.fault(pause.fault) if pause.fault else ""
        ask = tr(f"{self.front}.then_{then}") if attended else ""
        return " ".join(filter(None, (why.strip(), cause, ask)))

    def ended(self, debate: Debate, end: DebateEnded) -> str:
        how = "quiet" if end.reason == "quiet" else "closed"
        why = tr(f"debate.ended_{how}")
        if not end.summed_up and (debate.summary or debate.answer):
            why = tr("debate.nothing_added" if debate.summary else "answer.nothing_added")
        tally = tr("debate.tally", turns=debate.turns_taken, spent=spending(debate.spent.values()))
        then = tr(f"{self.front}.after_{how}", id=debate.id)
        if self.front == "chat":
            if debate.opened.joined:
                return f"{tr('team.left' if debate.answer else 'team.left_unanswered')} {tally}"
            wakes = debate.is_silent and end.reason != "user"
            return f"{why} {tally} {tr('chat.after_quiet') if wakes else then}"
        record = [tr("terminal.after_closed", id=debate.id)] if how == "quiet" else []
        return "\n".join([f"{why} {tally}", *record, then])

    def notice(
        self, news: AgentFailure | AgentJoined | AgentLeft | FileTrimmed | RateLimited
    ) -> str:
        if isinstance(news, RateLimited):
            return self._tr("debate.rate_limited", model=news.model, wait_s=news.wait_s)
        if isinstance(news, FileTrimmed):
            return self._tr("debate.trimmed", name=news.name)
        if not isinstance(news, AgentFailure):
            code = "debate.joined" if isinstance(news, AgentJoined) else "debate.left"
            return self._tr(code, agent=news.agent.label)
        names = ", ".join(agent.name for agent in news.agents)
        if news.fault.cause == "timeout":
            what = self._tr("debate.no_answer", names=names, waited_s=news.fault.waited_s)
        else:
            what = f"{self._tr('debate.failed', names=names)} {self.fault(news.fault)}"
        return f"{what} {tr('debate.benched')}" if news.benched else what

    def search_skipped(self, skipped: SearchSkipped) -> str:
        what = self._tr(f"search.{skipped.why}", model=skipped.model, cap=SEARCHES_PER_DEBATE)
        return f"{what} {self.fault(skipped.fault)}" if skipped.fault else what

    def questions(self, debate: Debate, asked: QuestionsAsked) -> str:
        """Empty if the facilitator had nothing to ask."""
        if not asked.questions:
            return ""
        heading = self._tr("answer.questions", name=debate.facilitator.label)
        items = (f"{n}. {self._quote(text)}" for n, text in enumerate(asked.questions, 1))
        gap = "\n\n" if self.front == "chat" else "\n"
        return gap.join([heading, "\n".join(items), tr("answer.meanwhile")])

    def step_failed(self, debate: Debate, failed: AnswerStepFailed) -> str:
        names = {agent.id: agent.name for agent in (*debate.opened.crew, *debate.crew)}
        if failed.step == "notes":
            names[debate.facilitator.id] = tr("answer.generalist")
        what = self._tr(f"answer.failed_{failed.step}", name=names.get(failed.agent, failed.agent))
        return f"{what} {self.fault(failed.fault) if failed.fault else tr('answer.over_budget')}"

    def fault(self, fault: Fault) -> str:
        facts = fault.model_dump() | {"key_setting": fault.key_setting or tr("fault.some_key")}
        sentence = self._tr(f"fault.{fault.cause}", **facts)
        return f"{sentence} ({self._quote(fault.detail)})" if fault.detail else sentence

    def error(self, error: BcrewError) -> str:
        if self.front == "chat" and error.code.startswith("store."):
            return tr("chat.store_down")  # The others say where the store is.
        return self._tr(error.code, **error.facts)

    def _tr(self, code: str, /, **facts: object) -> str:
        quoted = {key: self._quote(it) if isinstance(it, str) else it for key, it in facts.items()}
        return tr(code, **quoted)

    def _quote(self, text: str) -> str:
        return escape_markdown(text) if self.front == "chat" else text


def fault_text(fault: Fault) -> str:
    """As plain text: for a terminal, or to be escaped later as part of another message."""
    return Presenter("terminal").fault(fault)


def mode_line(mode: Mode) -> str:
    """Empty for the default mode, which needs no mention."""
    return "" if mode.id == DEFAULT_MODE else tr("modes.named", mode=mode.id)


def _linked(text: str, address: str) -> str:
    label = escape_markdown(one_line(text, 60))
    return f"[{label}]({address})" if address else label


def _some(names: list[str]) -> str:
    return one_line(", ".join(names), 100)


def _crew_and_mode(agents: Iterable[Agent], mode: Mode) -> str:
    crew = " · ".join(agent.label for agent in agents)
    return f"{crew}\n{mode_line(mode)}".strip()
