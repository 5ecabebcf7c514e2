"""The crew's side: a real debate, with a scripted human who reads it in a terminal.

A model may take minutes to answer, so no clock can stand for the time that a person spends
reading. The human waits for the crew's background work instead.
"""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, replace
from io import StringIO
from uuid import uuid4

from bcrew.export.markdown import as_markdown
from bcrew.i18n import in_language
from bcrew.opening import DebateRequest
from bcrew.repl.publisher import TerminalPublisher
from bcrew.wiring import DEFAULT_PACE_WPM, Services
from bcrew_adapters.terminal.keyboard import Keyboard
from bcrew_adapters.terminal.text_screen import StreamOutput, TextScreen
from bcrew_engine.answer.record import Gap
from bcrew_engine.debate import events as e
from bcrew_engine.debate.addressing import explicit_addressee
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.replies import TURNS_AFTER_REPLY
from bcrew_engine.debate.runner import Runner
from bcrew_engine.debate.state import Debate, Outgoing, Speech
from bcrew_engine.errors import BcrewError, ModelError
from bcrew_engine.ports import Store
from bcrew_engine.types import Person
from benchmarks.quality.cases import Case
from benchmarks.quality.results import Answer

_PERSON = Person(id="", name="User")
_POLL_S = 0.05


@dataclass(frozen=True)
class Session:
    answer: Answer
    export: str
    terminal: str


class _RecordNotWanted(Exception):
    """Stops the runner after the answer, before it pays for the record."""


async def hold_debate(services: Services, case: Case, turns: int, *, record: bool) -> Session:
    """Raises `ModelError` or `BcrewError` if the crew gives no answer."""
    store, settings = services.store, services.settings
    request = DebateRequest(case.request, turns=turns, mode=case.mode)
    opened = request.open(_PERSON, settings)
    debate_id = await store.create([opened.model_copy(update={"documents": case.documents})])
    # With no pace the crew would bid on half a speech. `_Human.wait` ignores the pace itself.
    options = replace(services.run_options(), pace_wpm=DEFAULT_PACE_WPM, grace_s=math.inf)
    with in_language(case.request, settings.language), store.subscribe(debate_id) as notification:
        log = await EventLog.claim(store, debate_id, notification)
        human = _Human(store, log, case, record=record)
        if log.debate.is_silent:
            await human.add_lines()
        with suppress(_RecordNotWanted):
            while (await Runner(log, human, services.models, options).run()).phase != "ended":
                await human.answer_pause()
        debate = log.debate
        if not debate.answer:
            raise _why_no_answer(debate, settings.debate_tokens)
        model = services.models(debate.facilitator).main.name
        answer = Answer(text=debate.answer.text, model=model, tokens=human.tokens_at_answer)
        return Session(answer, as_markdown(debate), human.screen.getvalue())


def _why_no_answer(debate: Debate, budget: int) -> Exception:
    outcome = debate.verdict and debate.verdict.outcome
    if fault := (outcome.fault if isinstance(outcome, Gap) else None) or debate.fault:
        return ModelError(fault)
    return BcrewError("paused.budget", detail=f"{budget:,}")


class _Human:
    """A publisher that adds the request's lines after the openings, and ends after the turns."""

    streams = False

    def __init__(self, store: Store, log: EventLog, case: Case, *, record: bool) -> None:
        self.screen = StringIO()
        self.tokens_at_answer = 0
        self._store = store
        self._log = log
        self._case = case
        self._record = record
        self._last_turn: int | None = None
        """Known once the lines are added."""
        with self._capturing():
            self._terminal = TerminalPublisher(TextScreen(StreamOutput()), Keyboard())
            self._terminal.open(log.debate)

    async def wait(self, seconds: float) -> None:
        while self._log.background and not self._log.debate.to_open:
            await asyncio.wait(self._log.background)

    async def begin(self, debate: Debate, speech: Speech) -> tuple[str, ...]:
        return ()

    def extend(self, text: str) -> None:
        pass

    async def show(self, debate: Debate, outgoing: Outgoing) -> tuple[str, ...]:
        with self._capturing():
            await self._terminal.show(debate, outgoing)
        if isinstance(outgoing.news, Speech):
            await self._react_to(outgoing.news, debate)
        return ()

    async def add_lines(self) -> None:
        debate = self._log.debate
        turns = debate.opened.rules.max_turns
        self._last_turn = max(turns, debate.turns_taken + min(turns, TURNS_AFTER_REPLY))
        for line in self._case.lines:
            addressee = explicit_addressee(line, debate.crew)
            await self._add(
                e.HumanReplied(
                    message_id=uuid4().hex,
                    author=_PERSON,
                    text=line,
                    addressee=addressee,
                    read="later" if addressee else "first",
                    piped=True,
                )
            )

    async def answer_pause(self) -> None:
        """The human has no more facts, so a crew that asks for some is told to go on."""
        debate = self._log.debate
        if debate.reason in ("provider", "few_agents") and debate.fault:
            raise ModelError(debate.fault)
        if self._last_turn is None:
            await self.add_lines()
        else:
            asked = debate.reason == "question"
            await self._add(e.ContinueRequested() if asked else e.EndRequested())

    async def _react_to(self, speech: Speech, debate: Debate) -> None:
        if speech.kind == "answer":
            self.tokens_at_answer = debate.tokens
            if not self._record:
                raise _RecordNotWanted
        elif speech.kind == "summary":
            await self._let_background_work_land()
        elif self._last_turn is None:
            if not debate.to_open or debate.turns_left <= 0:
                await self._let_background_work_land()
                await self.add_lines()
        elif debate.turns_taken >= self._last_turn:
            await self._let_background_work_land()
            await self._add(e.EndRequested())

    async def _let_background_work_land(self) -> None:
        """The runner is held up in `show`, so the results that it would store are stored here."""
        while self._log.background:
            await asyncio.wait(self._log.background, timeout=_POLL_S)
            await self._log.flush()

    async def _add(self, event: e.HumanEvent) -> None:
        await self._store.add(self._log.debate.id, event, key=uuid4().hex)

    @contextmanager
    def _capturing(self) -> Iterator[None]:
        """Debates cannot mix their output, as the terminal prints without yielding to others."""
        with redirect_stdout(self.screen), redirect_stderr(self.screen):
            yield
