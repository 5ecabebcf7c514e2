"""The arguments that several commands share, and what Tab offers for them.

Each completion imports what it needs only when it runs, and offers nothing if it meets an error.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

if TYPE_CHECKING:
    from bcrew.settings import Settings

_STORE_WAIT_S = 2


def agent_ids(context: Context) -> list[str]:
    from bcrew.wiring import load_agents

    settings = _settings(context)
    return _shell_safe(load_agents(settings).agents) if settings else []


def crews(context: Context, incomplete: str) -> list[str]:
    """Completes the last name of a list, with the agents that are not in it yet."""
    from bcrew_engine.types import FACILITATOR

    chosen, comma, _ = incomplete.rpartition(",")
    taken = {FACILITATOR, *chosen.split(",")}
    offers = [f"{chosen}{comma}{name}" for name in agent_ids(context) if name not in taken]
    return offers if comma else [*offers, "auto"]


def mode_ids(context: Context) -> list[str]:
    from bcrew.wiring import load_modes

    settings = _settings(context)
    return _shell_safe(["auto", *load_modes(settings).modes]) if settings else []


def session_ids(context: Context) -> list[str]:
    import asyncio

    from bcrew.wiring import open_store
    from bcrew_engine.errors import BcrewError

    async def stored(settings: "Settings") -> list[str]:
        async with asyncio.timeout(_STORE_WAIT_S), open_store(settings) as store:
            return list(await store.sessions())

    settings = _settings(context)
    # Opening the store would make a home folder where there is none.
    if not settings or not (settings.redis_url or settings.home.is_dir()):
        return []
    try:
        ids = asyncio.run(stored(settings))
    except (BcrewError, OSError):
        return []
    return _shell_safe(["last", *ids] if ids else [])


def providers() -> list[str]:
    from bcrew_adapters.llm.catalog import PROVIDERS

    return list(PROVIDERS)


def config_keys() -> list[str]:
    from bcrew.settings import SETTINGS

    return [setting.key for setting in SETTINGS.values() if setting.key]


def _settings(context: Context) -> "Settings | None":
    from bcrew.settings import Sources, read_settings
    from bcrew_engine.errors import BadInput

    named = context.find_root().params.get("env_file")
    try:
        env_file = Path(named).expanduser() if named else None
        return read_settings(Sources({}, os.environ, env_file=env_file))
    except (BadInput, OSError):
        return None


def _shell_safe(names: Iterable[str]) -> list[str]:
    """The shell inserts a completion without quotes, so leave out any name that needs them."""
    return [name for name in names if re.fullmatch(r"\w[\w.-]*", name)]


Id = Annotated[
    str,
    Argument(
        metavar="ID", help="A session's id, the start of one, or last.", autocompletion=session_ids
    ),
]
Model = Annotated[
    str | None,
    Option(
        "--model",
        metavar="P:M",
        help="A provider and model, as in ollama:gemma4.",
        autocompletion=providers,
    ),
]
Pace = Annotated[
    int | None, Option("--pace", metavar="WPM", help="Reading speed; 0 never waits for the reader.")
]
Search = Annotated[
    bool | None,
    Option("--search/--no-search", help="Let agents search the web through OpenAI or Anthropic."),
]
Events = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Array = Annotated[bool, Option("--json", help="Print a JSON array.")]
