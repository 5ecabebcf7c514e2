"""Shows a debate's news on a terminal's screen."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from threading import Thread
from typing import assert_never

from bcrew.commands.router import exported
from bcrew.export.decision_text import caveats
from bcrew.export.digest import first_sentence, shows_ranking, terminal_ranking
from bcrew.export.json_export import decision_json
from bcrew.i18n import tr
from bcrew.presenter import (
    Presenter,
    caption,
    mode_line,
    response_text,
    scores,
    speech_text,
    stage_text,
)
from bcrew_adapters.chat.platform import Attachment
from bcrew_adapters.llm.pricing import load_prices
from bcrew_adapters.terminal.keyboard import Keyboard
from bcrew_adapters.terminal.screen import Screen
from bcrew_engine.answer.record import Gap
from bcrew_engine.debate import events as e
from bcrew_engine.debate.outcome import DecisionOffer
from bcrew_engine.debate.state import (
    AgentFailure,
    Debate,
    Outgoing,
    RecordOutdated,
    Retraction,
    Speech,
    Verdict,
)
from bcrew_engine.types import Bid

_RECALLED_MESSAGES = 4


class TerminalPublisher:
    streams = True

    def __init__(self, screen: Screen, keyboard: Keyboard) -> None:
        self.leaving = False
        """The human is on the way out, and need not be asked how to go on."""
        self._screen = screen
        self._keyboard = keyboard
        self._presenter = Presenter("terminal")
        self._speech: Speech | None = None
        self._shown = ""
        self._responses: list[str] = []
        self._ended_with_nothing_new = False

    @property
    def invites_reply(self) -> bool:
        """Whoever resumes a quiet debate at a keyboard has come to say something."""
        return (
            self._ended_with_nothing_new
            and self._keyboard.interactive
            and not self._keyboard.closed
        )

    def open(self, debate: Debate) -> None:
        mode = debate.opened.mode
        self._screen.opened(debate.id, debate.opened.topic, debate.crew, mode.id, mode_line(mode))
        if not debate.messages and (told := self._presenter.given_past(debate.opened)):
            self._screen.notice(told)
        unshown = [outgoing.news for outgoing in debate.outbox]
        for said in debate.transcript[-_RECALLED_MESSAGES:]:
            if said in unshown:
                continue
            if isinstance(said, Speech):
                self._screen.recall(said.agent, caption(said), speech_text(said))
            else:
                self._screen.recall(None, _heading(debate, said), said.text)
        answer = debate.answer
        if answer and answer.heard == len(debate.messages) and not debate.outbox:
            self._screen.recall(
                debate.facilitator, tr("answer.caption"), first_sentence(answer.text)
            )

    def respond(self, text: str) -> None:
        """Show the response to a command, though never in the middle of a speech."""
        if text and self._speech:
            self._responses.append(text)
        elif text:
            self._screen.notice(text)

    def farewell(self, text: str) -> None:
        if self._speech:
            self._screen.retract(self._speech.agent, tr("terminal.retracted"))
        self._speech = None
        self._screen.notice(text)

    async def wait(self, seconds: float) -> None:
        await self._keyboard.wait(seconds)

    async def begin(self, debate: Debate, speech: Speech) -> tuple[str, ...]:
        self._hands(debate, speech.bids)
        self._screen.begin(speech.agent, caption(speech), answer=speech.kind == "answer")
        self._speech, self._shown = speech, ""
        self.extend(speech_text(speech))
        return ()

    def extend(self, text: str) -> None:
        if self._speech and text != self._shown:
            self._screen.delta(self._speech.agent, text[len(self._shown) :])
            self._shown = text

    async def show(self, debate: Debate, outgoing: Outgoing) -> tuple[str, ...]:
        match news := outgoing.news:
            case Speech():
                await self._finish(debate, news)
            case Retraction():
                if self._speech:  # Otherwise it was on an earlier run's screen.
                    self._screen.retract(news.speech.agent, tr("terminal.retracted"))
            case e.HumanReplied():
                self._screen.human(_heading(debate, news), news.text)
            case (
                AgentFailure() | e.AgentJoined() | e.AgentLeft() | e.FileTrimmed() | e.RateLimited()
            ):
                self._screen.notice(self._presenter.notice(news))
            case e.SearchSkipped():
                self._screen.notice(self._presenter.search_skipped(news))
            case e.QuestionsAsked():
                if text := self._presenter.questions(debate, news):
                    self._screen.notice(text)
            case e.CommandAnswered():
                self.respond(
                    _saved(await exported(debate, "-export"))
                    if news.export
                    else response_text(news)
                )
                return ()
            case e.StageBegan():
                self._screen.progress(news.stage, stage_text(news.stage))
            case e.AnswerStepFailed():
                self._screen.notice(self._presenter.step_failed(debate, news))
            case e.TalkRanOut():
                self._hands(debate, news.bids)
            case Verdict():
                _show_verdict(self._screen, replace(debate, verdict=news))
            case e.DebatePaused():
                self._paused(debate, news)
            case e.DebateEnded():
                self._ended(debate, news)
            case e.VoteOpened() | e.VoteCast():
                assert debate.vote
                self._screen.notice(self._presenter.vote(debate.vote, is_open=True))
            case DecisionOffer():
                self._screen.notice(self._presenter.offer(debate.reply(news.message_id).choice))
            case e.OutcomeDecided():
                self._screen.notice(self._presenter.decided(news))
            case e.ReviewAsked() | e.ButtonPressed() | RecordOutdated():
                pass  # They happen only in a thread.
            case _:
                assert_never(news)
        self._speech = None
        while self._responses:
            self._screen.notice(self._responses.pop(0))
        return ()

    async def _finish(self, debate: Debate, speech: Speech) -> None:
        if not self._speech:
            await self.begin(debate, speech)
        self.extend(speech_text(speech))
        cut = f"[{tr('debate.interrupted')}]" if speech.interrupted else ""
        self._screen.finish(speech.agent, speech.text, turn=speech.kind != "summary", cut_note=cut)
        if speech.kind == "summary":
            # While the answer is being written, and the summary read.
            Thread(target=load_prices, args=(list(debate.spent),)).start()

    def _paused(self, debate: Debate, pause: e.DebatePaused) -> None:
        self._hands(debate, pause.bids)
        attended = not self.leaving and not self._keyboard.closed
        if attended or pause.reason == "provider":
            text = self._presenter.paused(pause, attended=attended)
            self._screen.paused(pause.reason, text)
        elif not self.leaving and pause.reason != "user":
            # The pause is about to become the end, and its reason is still worth knowing.
            self._screen.notice(self._presenter.paused(pause, attended=False))

    def _ended(self, debate: Debate, end: e.DebateEnded) -> None:
        self._ended_with_nothing_new = end.reason == "quiet" and not end.summed_up
        summary = speech_text(debate.summary) if debate.summary else ""
        text = (
            tr("terminal.invitation") if self.invites_reply else self._presenter.ended(debate, end)
        )
        self._screen.ended(end.reason, summary, debate.answer.text if debate.answer else "", text)

    def _hands(self, debate: Debate, bids: tuple[Bid, ...]) -> None:
        if bids:
            self._screen.hands(scores(debate, bids))


def _show_verdict(screen: Screen, debate: Debate) -> None:
    assert debate.verdict
    outcome, notes = debate.verdict.outcome, caveats(debate, debate.verdict)
    if isinstance(outcome, Gap):
        for note in notes:
            screen.notice(note)
    else:
        ranking = terminal_ranking(outcome) if shows_ranking(debate.verdict) else None
        screen.decision(notes, ranking, decision_json(outcome, debate))


def _heading(debate: Debate, reply: e.HumanReplied) -> str:
    name = reply.author.name if reply.author.id else tr("terminal.you")
    asked = (agent.name for agent in debate.crew if agent.id == reply.addressee)
    return " → ".join([f"💬 {name}", *asked])


def _saved(file: Attachment) -> str:
    """Write it in the current folder, under a new name if that one is taken."""
    wanted = Path(file.name)
    paths = (wanted if n == 1 else wanted.with_stem(f"{wanted.stem}-{n}") for n in count(1))
    path = next(path for path in paths if not path.exists())
    try:
        with path.open("x", encoding="utf-8") as out:
            out.write(file.text)
    except OSError as error:
        return tr("terminal.not_saved", file=path, detail=error.strerror)
    return tr("terminal.saved", file=path)
