"""`bcrew profile`, `bcrew usage` and `bcrew sessions search`."""

import asyncio
from getpass import getuser
from typing import Annotated

from typer import Argument, Context, Option

from bcrew.cli.console import print_json, print_table
from bcrew.cli.context import CliContext
from bcrew.cli.options import Array
from bcrew.export.json_export import timestamp
from bcrew.i18n import tr
from bcrew.memory import Asker
from bcrew.memory.search import query_of, search_store
from bcrew.memory.team import profile_command
from bcrew.memory.wording import Wording, result_of
from bcrew.wiring import open_store
from bcrew_adapters.llm.pricing import cost_usd
from bcrew_adapters.terminal.text_screen import plain
from bcrew_engine.debate.events import now
from bcrew_engine.ports import Entry, Spending
from bcrew_engine.types import Person, Usage

_WORDING = Wording(in_chat=False, command="bcrew")
_NOTICEABLE_BACKLOG = 200


def search(
    context: Context,
    words: Annotated[list[str], Argument(metavar="WORDS", help="What to look for.")],
    limit: Annotated[int, Option(metavar="N", min=1, max=1_000, help="The most to show.")] = 20,
    as_json: Array = False,
) -> None:
    """Find sessions by their topics, answers and outcomes, the best match first."""
    cli: CliContext = context.obj
    settings, query = cli.settings(), query_of(" ".join(words), "bcrew sessions search pricing")

    def announce(debates: int) -> None:
        if debates > _NOTICEABLE_BACKLOG:
            cli.diagnostics.say(tr("memory.indexing", count=debates), "dim")

    async def find() -> list[Entry]:
        async with open_store(settings) as store:
            return await search_store(store.index, None, query, limit, announce)

    entries = asyncio.run(find())
    if as_json:
        print_json([_entry_json(it) for it in entries])
    elif entries:
        rows = ([plain(it.id), plain(it.opened.topic), plain(result_of(it))] for it in entries)
        print_table(tr("memory.columns"), rows, wrapped=2)
    else:
        cli.diagnostics.say(tr("memory.no_match"))


def profile(cli: CliContext, typed: str) -> None:
    async def obey() -> str:
        async with open_store(cli.settings()) as store:
            asker = Asker(Person(id="", name=getuser()))
            return await profile_command(store.index, asker, typed, _WORDING)

    print(asyncio.run(obey()), flush=True)


def usage(cli: CliContext, *, as_json: bool) -> None:
    async def read() -> Spending:
        async with open_store(cli.settings()) as store:
            # What older versions spent is counted as their debates are indexed.
            await store.index.update(await store.index.backlog())
            return await store.index.spending(None, at)

    at = now()
    spent = asyncio.run(read())
    if not as_json:
        print(_WORDING.usage(spent, at), flush=True)
        return
    models = [{"model": it.model} | _usage_json(it) for it in spent.models]
    month = {"month": at.strftime("%Y-%m"), "debates": spent.debates}
    print_json(month | _usage_json(*spent.models) | {"models": models})


def _usage_json(*usages: Usage) -> dict[str, object]:
    return {
        "tokens": sum(it.tokens for it in usages),
        "inputTokens": sum(it.input_tokens for it in usages),
        "outputTokens": sum(it.output_tokens for it in usages),
        "cachedTokens": sum(it.cached_tokens for it in usages),
        "searches": sum(it.searches for it in usages),
        "estimated": any(it.estimated for it in usages),
        "costUsd": cost_usd(usages),
    }


def _entry_json(entry: Entry) -> dict[str, object]:
    thread = entry.opened.thread
    return {
        "id": entry.id,
        "topic": entry.opened.topic,
        "platform": thread.platform if thread else "terminal",
        "createdAt": timestamp(entry.opened.at),
        "answer": entry.answer or None,
        "outcome": {"choice": entry.choice, "owner": entry.owner or None} if entry.choice else None,
        "turnedOut": entry.turned_out or None,
    }
