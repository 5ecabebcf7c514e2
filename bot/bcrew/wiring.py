"""Chooses the implementations. Each heavy library is imported only when it is chosen."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial

from bcrew.i18n import tr
from bcrew.settings import Settings, Sources, read_platform
from bcrew_adapters.chat.platform import Connector, Place
from bcrew_adapters.llm.registry import ModelRegistry
from bcrew_adapters.search import search
from bcrew_agents.mode_files import ModeRegistry
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.budget import Allowance, Budget, OverBudget, SharedLimit
from bcrew_engine.calls import Caller
from bcrew_engine.citations import Doubts
from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.debate.runner import RunOptions
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BcrewError
from bcrew_engine.llm import ModelsFor
from bcrew_engine.ports import Store
from bcrew_engine.types import Thread, Usage

DEFAULT_PACE_WPM = 300
_SQLITE_FILE = "sessions.db"


@dataclass(frozen=True)
class Services:
    settings: Settings
    store: Store
    models: ModelsFor

    def run_options(self, opened: DebateOpened | None = None, *, paced: bool = True) -> RunOptions:
        pace_wpm = self.settings.pace_wpm
        if pace_wpm is None:
            pace_wpm = DEFAULT_PACE_WPM if paced else 0
        doubts = Doubts(tr("record.unread"), tr("record.misquoted"))
        allowance, web_search = self._allowance(opened), self.settings.web_search
        return RunOptions(pace_wpm, allowance, search, doubts=doubts, web_search=web_search)

    @asynccontextmanager
    async def caller(
        self, spender: Place | Debate | None
    ) -> AsyncIterator[tuple[Caller, list[Usage]]]:
        """For calls that no runner makes, under the same budgets. The list gets their tokens."""
        calls: list[Usage] = []
        if isinstance(spender, Debate):
            budget = Budget(self._allowance(spender.opened), spender.tokens, calls.append)
        else:
            budget = Budget(self._allowance(spender), report=calls.append)
        try:
            with worded_budget_errors():
                yield Caller(self.models, budget), calls
        finally:
            await budget.settle()

    def _allowance(self, spender: Place | DebateOpened | None) -> Allowance:
        """Daily budgets apply only in chat. A debate in the terminal has just its own budget."""
        settings = self.settings
        place = spender.thread if isinstance(spender, DebateOpened) else spender
        if not place:
            return Allowance(settings.debate_tokens)
        # A runner that has lost its claim may still be spending, so the debate has a tally too.
        own = (
            [SharedLimit("debate", f"{place.key}:{spender.at.timestamp()}", settings.debate_tokens)]
            if isinstance(spender, DebateOpened) and isinstance(place, Thread)
            else []
        )
        shares = (
            *own,
            SharedLimit(
                "workspace", f"{place.platform}:{place.workspace}", settings.workspace_tokens
            ),
            SharedLimit("daily", "all", settings.daily_tokens),
        )
        return Allowance(settings.debate_tokens, shares, self.store)


@contextmanager
def worded_budget_errors() -> Iterator[None]:
    try:
        yield
    except OverBudget as over:
        code = "paused.budget" if over.budget == "debate" else f"paused.{over.budget}"
        raise BcrewError(code, detail=f"{over.limit:,}") from None


@asynccontextmanager
async def open_services(settings: Settings) -> AsyncIterator[Services]:
    async with open_store(settings) as store, aclosing(model_registry(settings)) as models:
        yield Services(settings, store, models.models_for)


def model_registry(settings: Settings) -> ModelRegistry:
    return ModelRegistry(
        model=settings.model,
        bid_model=settings.bid_model,
        access=settings.access,
        context_tokens=settings.context_tokens,
        timeout_s=settings.timeout_s,
        compact=settings.compact,
    )


def load_agents(settings: Settings) -> AgentRegistry:
    return AgentRegistry.load(settings.home / "agents")


def load_modes(settings: Settings) -> ModeRegistry:
    return ModeRegistry.load(settings.home / "modes")


def open_store(settings: Settings) -> AbstractAsyncContextManager[Store]:
    if settings.redis_url:
        from bcrew_adapters.store.redis import open_redis

        return open_redis(settings.redis_url)
    from bcrew_adapters.store.sqlite import open_sqlite

    return open_sqlite(settings.home / _SQLITE_FILE)


def store_name(settings: Settings) -> str:
    if settings.redis_url:
        from bcrew_adapters.store.redis import public_address

        return f"Redis ({public_address(settings.redis_url)})"
    return f"SQLite ({settings.home / _SQLITE_FILE})"


def platforms(sources: Sources) -> dict[str, Connector]:
    """The chat platforms that have a token, by name."""
    found: dict[str, Connector] = {}
    if slack := read_platform(sources, "slack"):
        from bcrew_adapters.slack import app as slack_app

        found["slack"] = partial(slack_app.connect, **slack)
    if discord := read_platform(sources, "discord"):
        from bcrew_adapters.discord import app as discord_app

        found["discord"] = partial(discord_app.connect, **discord)
    return found
