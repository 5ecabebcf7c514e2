"""What a coding agent is told: progress while a debate runs, and then a short result."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Self

from pydantic import BaseModel, Field

from bcrew.export.decision_text import caveats
from bcrew.i18n import tr
from bcrew.presenter import Presenter, response_text, spending, stage_text
from bcrew_engine.answer.record import is_final
from bcrew_engine.debate import events as e
from bcrew_engine.debate.outcome import DecisionOffer
from bcrew_engine.debate.state import AgentFailure, Debate, Outgoing, Speech, Verdict
from bcrew_engine.errors import Unavailable
from bcrew_engine.ports import Entry
from bcrew_engine.text import one_line, paragraphs

Progress = Callable[[str], Awaitable[None]]

_ANSWER_CHARS, _LINE_CHARS, _PROGRESS_CHARS = 12_000, 600, 120
_MOST_QUESTIONS, _MOST_NOTES = 6, 10


class Result(BaseModel):
    session_id: str
    answer: str = Field(description="Markdown. It is advice: nobody has decided anything.")
    open_questions: list[str] = Field(description="What could change the answer. Use `reply`.")
    notes: list[str] = Field(description="What was not read, what failed, and reasons for doubt.")
    spent: str = Field(description="By the whole session so far.")


class PastDebate(BaseModel):
    session_id: str
    day: str
    topic: str
    advice: str = Field(description="The start of the crew's answer. Empty if it is unfinished.")
    decided: str = Field(description="What a person then decided. Empty if nobody recorded that.")
    owner: str
    turned_out: str

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(
            session_id=entry.id,
            day=entry.opened.at.date().isoformat(),
            topic=entry.opened.topic,
            advice=entry.answer,
            decided=entry.choice,
            owner=entry.owner,
            turned_out=entry.turned_out,
        )


class Found(BaseModel):
    debates: list[PastDebate] = Field(description="The best match first.")


class Report:
    """The publisher of one tool call. It keeps the news that belongs in the result."""

    streams = True

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._presenter = Presenter("terminal")
        self._answers: list[str] = []
        self._questions: list[str] = []
        self._notes: list[str] = []
        self._has_failed = False
        """Then a lack of news does not mean that the earlier answer stands."""

    def note(self, text: str, style: str = "") -> None:
        """This fits `folders.Say`."""
        if text:
            self._notes.append(one_line(text, _LINE_CHARS))

    async def wait(self, seconds: float) -> None:
        """Nobody is reading along."""

    async def begin(self, debate: Debate, speech: Speech) -> tuple[str, ...]:
        return ()

    def extend(self, text: str) -> None:
        """Only finished speeches are kept."""

    async def show(self, debate: Debate, outgoing: Outgoing) -> tuple[str, ...]:
        match news := outgoing.news:
            case Speech(kind="answer"):
                self._answers.append(news.text)
            case Speech(on_the_side=True):
                self._answers.append(f"{news.agent.name}: {news.text}")
            case Speech():
                await self.progress(f"{news.agent.name}: {one_line(news.text, _PROGRESS_CHARS)}")
            case e.CommandAnswered():
                self._answers.append(response_text(news))
            case e.QuestionsAsked():
                self._questions += news.questions
            case e.StageBegan():
                await self.progress(stage_text(news.stage))
            case e.RateLimited():
                await self.progress(self._presenter.notice(news))
            case AgentFailure():
                self._failure(self._presenter.notice(news))
            case e.FileTrimmed():
                self.note(self._presenter.notice(news))
            case e.SearchSkipped():
                self.note(self._presenter.search_skipped(news))
            case e.AnswerStepFailed():
                self._failure(self._presenter.step_failed(debate, news))
            case e.DebatePaused(reason="provider" | "budget" | "few_agents"):
                self._failure(self._presenter.paused(news, attended=False))
            case Verdict():
                self._has_failed |= not is_final(news.outcome)
                self.note(" ".join(caveats(replace(debate, verdict=news), news)))
            case DecisionOffer():
                self.note(tr("mcp.not_decided", id=debate.id))
        return ()

    def result(self, debate: Debate) -> Result:
        """Raises `Unavailable` if a failure left nothing to tell. It blocks, to load prices."""
        answer = paragraphs(*self._answers)
        notes = list(dict.fromkeys(self._notes))[-_MOST_NOTES:]
        if not answer:
            if not debate.answer or self._has_failed:
                raise Unavailable("mcp.no_answer", id=debate.id, cause=" ".join(notes))
            answer = debate.answer.text
            notes.append(tr("answer.nothing_added"))
        if len(answer) > _ANSWER_CHARS:
            answer = f"{answer[:_ANSWER_CHARS]}…"
            notes.append(tr("mcp.cut", id=debate.id))
        questions = dict.fromkeys([*self._questions, *(it.text for it in debate.ledger.questions)])
        return Result(
            session_id=debate.id,
            answer=answer,
            open_questions=[one_line(it, _LINE_CHARS) for it in questions][:_MOST_QUESTIONS],
            notes=notes,
            spent=spending(debate.spent.values()),
        )

    def _failure(self, text: str) -> None:
        self._has_failed = True
        self.note(text)
