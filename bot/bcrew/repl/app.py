"""Holds a debate in this terminal: runs it, and waits for the human whenever it pauses."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from uuid import uuid4

from bcrew.commands.router import Delete, HumanMessage, Router, Unlogged, let_responses_out
from bcrew.commands.syntax import VERBS, parse_command
from bcrew.i18n import error_text, tr
from bcrew.links import LinkReader
from bcrew.presenter import Presenter
from bcrew.repl.publisher import TerminalPublisher
from bcrew.running import run_to_rest
from bcrew.signals import on_stop_signals
from bcrew.wiring import Services
from bcrew_adapters.terminal.json_screen import JsonScreen
from bcrew_adapters.terminal.keyboard import Keyboard, read_standard_input
from bcrew_adapters.terminal.screen import Screen
from bcrew_adapters.terminal.text_screen import StreamOutput, TextScreen
from bcrew_engine.answer.notes import Research
from bcrew_engine.debate.event_log import delete, load
from bcrew_engine.debate.events import EndRequested, HumanEvent, HumanInquired, PauseRequested
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BcrewError, Fenced
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Person

# A terminal has no accounts. The crew calls them by this name.
USER = Person(id="", name="User")
_LEAVE_WITHIN_S = 5
_SHORT_FORMS = {"q": "!bcrew end", "help": "!bcrew help"} | {
    f"/{it}": f"!bcrew {it}" for it in VERBS
}


class Deleted(Exception):
    """The human has erased the session."""


class Repl:
    def __init__(
        self,
        services: Services,
        debate_id: str,
        research: Sequence[Research] = (),
        *,
        as_json: bool,
    ) -> None:
        self._services = services
        self._id = debate_id
        self._research = research
        self._as_json = as_json
        self._keyboard = Keyboard()
        self._router = Router(services, Presenter("terminal"))
        self._interrupted = asyncio.Event()
        self._news = asyncio.Event()
        self._responding = asyncio.Lock()
        self._set_busy: Callable[[bool], None] = lambda busy: None

    async def run(self) -> Debate | None:
        """Return the debate once it has ended or cannot go on. None after Ctrl-C."""
        async with AsyncExitStack() as stack:
            stack.enter_context(on_stop_signals(self._interrupted.set))
            publisher = TerminalPublisher(await self._screen(stack), self._keyboard)
            publisher.open(await load(self._services.store, self._id))
            listening = asyncio.create_task(
                self._keyboard.listen(partial(self._on_line, publisher))
            )
            running = asyncio.create_task(self._run_until_done(publisher))
            interrupt = asyncio.create_task(self._interrupted.wait())
            stack.push_async_callback(cancel, listening, running, interrupt)
            await asyncio.wait([listening, running, interrupt], return_when="FIRST_COMPLETED")
            if interrupt.done():
                await self._leave(publisher, running)
                return None
            return (listening if listening.done() else running).result()

    async def _screen(self, stack: AsyncExitStack) -> Screen:
        if self._as_json or not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
            read_standard_input(self._keyboard)
            return JsonScreen() if self._as_json else TextScreen(StreamOutput())
        from bcrew_adapters.terminal.prompt import Hints, PromptOutput

        hints = Hints(tr("terminal.placeholder"), tr("terminal.thinking"), tr("terminal.waiting"))
        output = PromptOutput(self._keyboard, hints, self._interrupted.set)
        await stack.enter_async_context(output.open())
        self._set_busy = output.set_busy
        return TextScreen(output)

    async def _on_line(self, publisher: TerminalPublisher, line: str | None) -> None:
        if line:
            text = _SHORT_FORMS.get(line.strip().lower(), line)
            if (command := parse_command(text)) and command.verb == "delete":
                await let_responses_out(self._services.store, self._id)
            # The debate must not end, and the program with it, while a line is being stored.
            async with self._responding:
                await self._respond(
                    publisher,
                    HumanMessage(uuid4().hex, USER, text, piped=not self._keyboard.interactive),
                )
        self._news.set()

    async def _respond(self, publisher: TerminalPublisher, message: HumanMessage) -> None:
        store = self._services.store
        debate = await load(store, self._id)
        match await self._router.handle(debate, await self._with_links(debate, message)):
            case Unlogged(text):
                publisher.respond(text)
            case Delete():
                await delete(store, self._id)
                publisher.farewell(tr("terminal.deleted"))
                raise Deleted

    async def _with_links(self, debate: Debate, message: HumanMessage) -> HumanMessage:
        async with self._services.caller(debate) as (caller, calls):
            links = LinkReader(self._services.settings, debate.crew, caller)
            found = await links.read(message.for_crew(debate), debate.documents, debate.file_count)
        if calls:
            await self._add(HumanInquired(calls=tuple(calls)))
        return message.with_documents(found.documents, " ".join(map(error_text, found.notices)))

    async def _run_until_done(self, publisher: TerminalPublisher) -> Debate:
        while True:
            self._news.clear()
            debate = await self._run_to_rest(publisher)
            async with self._responding:
                pass
            if publisher.leaving:
                return debate
            if debate.phase == "ended":
                await self._keyboard.wait(0)  # A half-typed reply is not thrown away.
                if not self._news.is_set() and not publisher.invites_reply:
                    return debate
                await self._news.wait()
            elif self._news.is_set() or not self._keyboard.closed:
                await self._news.wait()
            elif debate.reason == "provider":
                return debate
            else:
                await self._add(EndRequested(reason=debate.reason or "user"))

    async def _run_to_rest(self, publisher: TerminalPublisher) -> Debate:
        self._set_busy(True)
        try:
            return await run_to_rest(
                self._services, self._id, publisher, self._research, paced=sys.stdout.isatty()
            )
        except Fenced:
            async with self._responding:
                pass  # If it was deleted from here, `run` hears of that first.
            raise BcrewError("sessions.taken_over", id=self._id) from None
        finally:
            self._set_busy(False)

    async def _leave(self, publisher: TerminalPublisher, running: asyncio.Task[Debate]) -> None:
        """Pause, which keeps a running speech as far as it was shown."""
        publisher.leaving = True
        self._keyboard.typing(False)
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEAVE_WITHIN_S):
                if not (await load(self._services.store, self._id)).at_rest:
                    await self._add(PauseRequested())
                self._news.set()
                await running

    async def _add(self, event: HumanEvent) -> None:
        await self._services.store.add(self._id, event, key=uuid4().hex)
