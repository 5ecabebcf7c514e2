"""One sitting at a terminal: drive the debate, and between drives wait for the human."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path
from uuid import uuid4

from bcrew.commands import HumanMessage, Response, Router
from bcrew.i18n import tr
from bcrew.presenter import Presenter
from bcrew.repl.sink import TerminalSink
from bcrew.signals import on_stop_signals
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import Attachment
from bcrew_adapters.terminal.json_screen import JsonScreen
from bcrew_adapters.terminal.keyboard import Keyboard, read_standard_input
from bcrew_adapters.terminal.screen import Screen
from bcrew_adapters.terminal.text_screen import StreamPaper, TextScreen
from bcrew_engine.debate.event_log import EventLog, load
from bcrew_engine.debate.events import EndRequested, HumanEvent, PauseRequested
from bcrew_engine.debate.runner import Runner
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BcrewError, Fenced
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Person

# Whoever sits here has no account. The crew calls them by this name.
USER = Person(id="", name="User")
_LEAVE_WITHIN_S = 5


class Deleted(Exception):
    """The human has erased the session."""


class Sitting:
    def __init__(self, services: Services, debate_id: str, *, as_json: bool) -> None:
        self._services = services
        self._id = debate_id
        self._as_json = as_json
        self._keyboard = Keyboard()
        self._router = Router(services, Presenter("terminal"))
        self._interrupted = asyncio.Event()
        self._news = asyncio.Event()
        self._answering = asyncio.Lock()
        self._set_busy: Callable[[bool], None] = lambda busy: None

    async def run(self) -> Debate | None:
        """Return the debate once nobody can take it further, or None after Ctrl-C."""
        async with AsyncExitStack() as stack:
            stack.enter_context(on_stop_signals(self._interrupted.set))
            sink = TerminalSink(await self._screen(stack), self._keyboard)
            sink.open(await load(self._services.store, self._id))
            listening = asyncio.create_task(self._keyboard.listen(partial(self._hear, sink)))
            attending = asyncio.create_task(self._attend(sink))
            interrupt = asyncio.create_task(self._interrupted.wait())
            stack.push_async_callback(cancel, listening, attending, interrupt)
            await asyncio.wait([listening, attending, interrupt], return_when="FIRST_COMPLETED")
            if interrupt.done():
                await self._leave(sink, attending)
                return None
            return (listening if listening.done() else attending).result()

    async def _screen(self, stack: AsyncExitStack) -> Screen:
        if self._as_json or not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
            read_standard_input(self._keyboard)
            return JsonScreen() if self._as_json else TextScreen(StreamPaper())
        from bcrew_adapters.terminal.live import Hints, LivePaper

        hints = Hints(tr("terminal.placeholder"), tr("terminal.thinking"), tr("terminal.waiting"))
        paper = LivePaper(self._keyboard, hints, self._interrupted.set)
        await stack.enter_async_context(paper.open())
        self._set_busy = paper.set_busy
        return TextScreen(paper)

    async def _hear(self, sink: TerminalSink, line: str | None) -> None:
        if line:
            text = "!bcrew end" if line.strip().lower() == "q" else line
            # The debate must not end, and the program with it, while an answer is owed.
            async with self._answering:
                await self._answer(
                    sink, HumanMessage(uuid4().hex, USER, text, piped=not self._keyboard.at_hand)
                )
        self._news.set()

    async def _answer(self, sink: TerminalSink, said: HumanMessage) -> None:
        owed = await self._router.handle(await load(self._services.store, self._id), said)
        answer = await owed() if callable(owed) else owed or Response()
        if answer.deleted:
            sink.farewell(answer.text)
            raise Deleted
        if text := _saved(answer.file) if answer.file else answer.text:
            sink.answer(text)

    async def _attend(self, sink: TerminalSink) -> Debate:
        while True:
            self._news.clear()
            debate = await self._drive(sink)
            async with self._answering:
                pass
            if sink.leaving:
                return debate
            if debate.phase == "ended":
                await self._keyboard.wait(0)  # A half-typed reply is not thrown away.
                if not self._news.is_set() and not sink.invites_reply:
                    return debate
                await self._news.wait()
            elif self._news.is_set() or not self._keyboard.closed:
                await self._news.wait()
            elif debate.reason == "provider":
                return debate
            else:
                await self._add(EndRequested(reason=debate.reason or "user"))

    async def _drive(self, sink: TerminalSink) -> Debate:
        services = self._services
        tuning = services.run_options(paced=sys.stdout.isatty())
        self._set_busy(True)
        try:
            with services.store.subscribe(self._id) as bell:
                event_log = await EventLog.claim(services.store, self._id, bell)
                return await Runner(event_log, sink, services.models, tuning).run()
        except Fenced:
            async with self._answering:
                pass  # If it was deleted from here, `run` hears of that first.
            raise BcrewError("sessions.taken_over", id=self._id) from None
        finally:
            self._set_busy(False)

    async def _leave(self, sink: TerminalSink, attending: asyncio.Task[Debate]) -> None:
        """Pause, which keeps a running speech as far as it was shown."""
        sink.leaving = True
        self._keyboard.typing(False)
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEAVE_WITHIN_S):
                if not (await load(self._services.store, self._id)).at_rest:
                    await self._add(PauseRequested())
                self._news.set()
                await attending

    async def _add(self, event: HumanEvent) -> None:
        await self._services.store.add(self._id, event, key=uuid4().hex)


def _saved(file: Attachment) -> str:
    """Write it in the current folder, over nothing that is there."""
    wanted = Path(file.name)
    paths = (wanted if n == 1 else wanted.with_stem(f"{wanted.stem}-{n}") for n in count(1))
    path = next(path for path in paths if not path.exists())
    try:
        with path.open("x", encoding="utf-8") as out:
            out.write(file.text)
    except OSError as error:
        return tr("terminal.not_saved", file=path, detail=error.strerror)
    return tr("terminal.saved", file=path)
