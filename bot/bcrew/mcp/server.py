"""The three tools, on standard input and output. Their descriptions are a coding agent's prompt.

While it serves, the SDK points file descriptor 1 at standard error. So nothing that a library or a
child process prints can reach the client.
"""

import asyncio
import os
import traceback
from collections.abc import Coroutine
from contextlib import nullcontext
from importlib.metadata import version
from itertools import count
from typing import Annotated, Any, TypeVar

from mcp.server.mcpserver import Context, ListRoots, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, ListRootsResult, ToolAnnotations
from pydantic import AliasChoices, BeforeValidator, Field

from bcrew.i18n import error_text, in_language, tr
from bcrew.logs import Diagnostics
from bcrew.mcp.debates import Debates
from bcrew.mcp.project import Project
from bcrew.mcp.results import Found, Report, Result
from bcrew.opening import DebateRequest
from bcrew.settings import Settings
from bcrew.signals import on_stop_signals
from bcrew.wiring import open_services
from bcrew_engine.debate.events import MAX_TOPIC_CHARS
from bcrew_engine.errors import BcrewError
from bcrew_engine.tasks import cancel
from bcrew_engine.text import one_line

T = TypeVar("T")
Call = Context[Debates, Any]

_DEFAULT_TURNS = 4
"""The default crew's three openings, and one rebuttal. Some clients wait only a minute."""
_PAUSE_WITHIN_S = 5

_BRAINSTORM = """\
Have a crew of AI agents with opposed roles debate a question, attack their own draft and return \
one answer of about 500 words, with a session_id for `reply`.

Use it when the user asks for a debate or a second opinion, or before a choice that is costly to \
undo: an architecture, a migration, a public API, what to build first. It is at its best finding \
how a plan will fail. Do not use it for facts, debugging, writing code or anything that a test \
would settle. It makes dozens of model calls on the user's own key and can take minutes, so call \
it once for a question. Try `search_decisions` first: the user may have settled this already.

The crew sees nothing of your conversation, runs no code and opens no links. Its answer is \
advice: check what it says about the code, and leave the decision to the user. If the call times \
out, do not start again: `reply` to the session "last" with "!bcrew end"."""

_REPLY = """\
Go on with a `brainstorm` session. A new fact, constraint or objection, or an answer to one of \
its open_questions, has the crew debate again and returns a new answer, at nearly the cost of \
the first. A plain question ("why not a queue?", "@tech how long would it take?") is quick, and \
returns one agent's answer. Put all that you have to say in one message.

"!bcrew end" returns the session's answer, and first writes it if the session was interrupted. \
"!bcrew continue" debates further. You cannot record a decision: only the user can."""

_SEARCH = """\
Search the user's past debates for what the crew advised and what the user then decided. It is \
quick and calls no model. Use it before `brainstorm`, or to learn why something was done this \
way. Only `decided` is a person's decision; `advice` is not. Debates from all of the user's \
projects are searched, so check that a match is about this one."""


_OTHER_NAMES = {
    "topic": ("question", "prompt"),
    "context": ("files", "paths"),
    "session_id": ("session", "sessionId", "id"),
    "message": ("text", "reply", "question", "prompt"),
    "query": ("words", "q", "topic", "text"),
}
"""What a model might guess for an argument. The schema does not show them."""


def _argument(description: str, name: str = "", **limits: Any) -> Any:
    aliases = AliasChoices(name, *_OTHER_NAMES[name]) if name else None
    return Field(description=description, validation_alias=aliases, **limits)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) and value else value or []


def _roots_for_context(call: Call, context: list[str]) -> ListRoots | ListRootsResult:
    """They are asked for only when needed, since the call fails if the client cannot answer."""
    has_roots = call.client_capabilities and call.client_capabilities.roots is not None
    return ListRoots() if has_roots and context else ListRootsResult(roots=[])


async def _roots_for_session(call: Call, session_id: str) -> ListRoots | ListRootsResult:
    debates = call.request_context.lifespan_context
    return _roots_for_context(call, await debates.folders(session_id))


Topic = Annotated[
    str,
    _argument(
        "The question, complete in itself: the goal, the options that you see, the constraints "
        "(scale, deadline, team, stack), what has been tried, and what you want back. Up to "
        f"{MAX_TOPIC_CHARS:,} characters: give code and long plans as files, in `context`.",
        "topic",
    ),
]
Mode = Annotated[
    str | None,
    _argument(
        "decide (one recommendation), review (findings on a plan or on code), premortem (how a "
        "plan will fail), ideas (many, and the best three), or one of the user's own. If left out, "
        "a model picks."
    ),
]
Turns = Annotated[
    int | None,
    _argument(
        f"The most speeches before the answer; {_DEFAULT_TURNS} if left out. 0 is the quickest: "
        "the agents only write notes. Give more only if the user wants a longer debate."
    ),
]
Agents = Annotated[
    list[str],
    BeforeValidator(_as_list),
    _argument(
        "Who debates; devil, tech and pm if left out. There are also security, designer, customer, "
        'finance, marketer, wildcard and the user\'s own. ["auto"] has a model pick.'
    ),
]
Paths = Annotated[
    list[str],
    BeforeValidator(_as_list),
    _argument(
        "Paths of files or folders in the project, which are sent to the user's model provider. "
        "The crew can search a folder. No prose, URLs, .env files or files that git ignores.",
        "context",
    ),
]
SessionId = Annotated[
    str,
    _argument(
        'From `brainstorm` or `search_decisions`, or "last" for the newest session.',
        "session_id",
    ),
]
Message = Annotated[
    str,
    _argument("What to tell or ask the crew.", "message"),
]
Query = Annotated[
    str,
    _argument(
        'A few keywords, such as "billing queue". They are matched as words, not by meaning.',
        "query",
    ),
]
Limit = Annotated[int, _argument("The most debates to return.", ge=1, le=20)]


class Tools:
    def __init__(self, debates: Debates, settings: Settings, diagnostics: Diagnostics) -> None:
        self._debates = debates
        self._settings = settings
        self._diagnostics = diagnostics
        self._running: set[asyncio.Task[Any]] = set()

    async def brainstorm(
        self,
        call: Call,
        roots: Annotated[ListRootsResult, Resolve(_roots_for_context)],
        topic: Topic,
        mode: Mode = None,
        turns: Turns = None,
        agents: Agents = [],  # noqa: B006 (pydantic copies it)
        context: Paths = [],  # noqa: B006
    ) -> Result:
        turns = min(_DEFAULT_TURNS, self._settings.max_turns) if turns is None else turns
        request = DebateRequest(topic, ",".join(agents) or None, turns, mode or None)
        work = self._debates.brainstorm(request, context, self._project(roots), self._report(call))
        return await self._run(work, topic)

    async def reply(
        self,
        call: Call,
        roots: Annotated[ListRootsResult, Resolve(_roots_for_session)],
        session_id: SessionId,
        message: Message,
    ) -> Result:
        work = self._debates.reply(session_id, message, self._project(roots), self._report(call))
        return await self._run(work, message)

    async def search_decisions(self, query: Query, limit: Limit = 5) -> Found:
        return await self._run(self._debates.search(query, limit), query)

    async def close(self) -> None:
        """The calls have been cancelled. Let their debates be paused."""
        if self._running:
            await asyncio.wait(self._running, timeout=_PAUSE_WITHIN_S)
        await cancel(*self._running)

    async def _run(self, work: Coroutine[Any, Any, T], text: str) -> T:
        """The one place where errors become messages, in the language of `text`.

        The SDK cancels every `await` of a cancelled call. So the work has a task of its own, which
        is cancelled once and can then still write to the store.
        """
        with in_language(text, self._settings.language):
            self._running.add(task := asyncio.create_task(work))
            task.add_done_callback(self._running.discard)
            try:
                return await asyncio.shield(task)
            except Exception as error:
                raise ToolError(self._diagnostics.safe(self._explain(error))) from None
            finally:
                task.cancel()

    def _explain(self, error: Exception) -> str:
        if self._diagnostics.debug:
            self._diagnostics.say(traceback.format_exc())
        if isinstance(error, BcrewError):
            return error_text(error)
        if isinstance(error, OSError) and error.strerror:
            return tr("cli.system", detail=error.strerror)
        return tr("cli.crashed", error=repr(error))

    def _project(self, roots: ListRootsResult) -> Project:
        return Project.of([str(it.uri) for it in roots.roots], self._settings.home)

    def _report(self, call: Call) -> Report:
        steps = count(1)
        return Report(lambda text: call.report_progress(next(steps), message=text))


async def serve(settings: Settings, diagnostics: Diagnostics) -> None:
    """Until the client closes standard input, or sends a signal."""
    # Nobody reads along, so a pace that the user has set for the terminal would only add delay.
    async with open_services(settings.model_copy(update={"pace_wpm": 0})) as services:
        tools = Tools(debates := Debates(services), settings, diagnostics)
        serving = asyncio.create_task(_server(tools, debates).run_stdio_async())
        stopped = asyncio.Event()
        serving.add_done_callback(lambda _: stopped.set())
        with on_stop_signals(stopped.set):
            await stopped.wait()
            serving.cancel()
            await tools.close()
    if not serving.done():
        os._exit(0)  # The SDK reads standard input in a thread, which nothing can interrupt.
    serving.result()


class _Server(MCPServer[Debates]):
    """The SDK ignores an unknown argument, so a misspelt `context` would go unnoticed."""

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Call | None = None
    ) -> CallToolResult | InputRequiredResult:
        if tool := next((it for it in await self.list_tools() if it.name == name), None):
            known = tool.input_schema["properties"]
            accepted = {*known, *(it for key in known for it in _OTHER_NAMES.get(key, ()))}
            if unknown := ", ".join(arguments.keys() - accepted):
                names = {"names": one_line(unknown, 200), "known": ", ".join(known)}
                raise ToolError(tr("mcp.unknown_argument", **names))
        return await super().call_tool(name, arguments, context)


def _server(tools: Tools, debates: Debates) -> MCPServer[Debates]:
    server = _Server(
        "bcrew",
        "Brainstorm Crew",
        version=version("brainstorm-crew"),
        log_level=None,
        lifespan=lambda _: nullcontext(debates),
    )
    adds = ToolAnnotations(read_only_hint=False, destructive_hint=False)
    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    server.add_tool(tools.brainstorm, description=_BRAINSTORM, annotations=adds)
    server.add_tool(tools.reply, description=_REPLY, annotations=adds)
    server.add_tool(tools.search_decisions, description=_SEARCH, annotations=reads)
    return server
