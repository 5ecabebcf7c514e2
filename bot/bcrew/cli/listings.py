"""The commands that only read: `sessions list`, `sessions export` and `agents list`."""

import asyncio
import json
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bcrew import export as exports
from bcrew.cli.invocation import Invocation
from bcrew.cli.lookup import newest_first, resolve
from bcrew.wiring import load_roster, open_store
from bcrew.wording import word, word_error
from bcrew_adapters.terminal.text_screen import label, plain
from bcrew_engine.debate.journal import load
from bcrew_engine.debate.state import Debate
from bcrew_engine.ports import Card
from bcrew_engine.text import one_line


def sessions(run: Invocation, *, as_json: bool) -> None:
    async def read() -> dict[str, Card]:
        async with open_store(run.settings()) as store:
            return await store.cards()

    cards = newest_first(asyncio.run(read()))
    if as_json:
        _print_json([_session(*item) for item in cards])
    elif cards:
        _print_table(word("sessions.columns"), (_session_row(*item) for item in cards))
    else:
        run.diagnostics.say(word("sessions.none"))


def export(run: Invocation, name: str, *, as_json: bool) -> None:
    async def read() -> Debate:
        async with open_store(run.settings()) as store:
            return await load(store, await resolve(store, name))

    debate = asyncio.run(read())
    if as_json:
        _print_json(exports.as_json(debate))
    else:
        print(exports.as_markdown(debate), flush=True)


def agents(run: Invocation, *, as_json: bool) -> None:
    roster = load_roster(run.settings())
    for error in roster.broken.values():
        run.diagnostics.say(word_error(error), "yellow")
    if as_json:
        shown = {"id", "name", "emoji", "color", "role", "provider", "model"}
        _print_json(
            [
                agent.model_dump(include=shown) | {"builtIn": agent.id not in roster.own}
                for agent in roster.agents.values()
            ]
        )
    else:
        rows = (
            [plain(a.id), label(a), plain(one_line(a.role, 120))] for a in roster.agents.values()
        )
        _print_table(word("agents.columns"), rows)


def _session(debate_id: str, card: Card) -> dict[str, object]:
    return {
        "id": debate_id,
        "topic": card.title,
        "agents": card.agents,
        "status": card.phase,
        "reason": card.reason,
        "turns": card.turns,
        "platform": card.platform or "terminal",
        "createdAt": exports.timestamp(card.created_at),
        "updatedAt": exports.timestamp(card.updated_at),
    }


def _session_row(debate_id: str, card: Card) -> list[Text]:
    updated = card.updated_at.astimezone().strftime("%Y-%m-%d %H:%M")
    cells = debate_id, word(f"phase.{card.phase}"), str(card.turns), updated, card.title
    return [plain(cell) for cell in cells]


def _print_table(columns: str, rows: Iterable[Sequence[Text]]) -> None:
    *fixed, last = columns.split("|")
    if not sys.stdout.isatty():
        # A row a line, whatever its length, so that grep and cut work.
        lines = ([cell.plain for cell in row] for row in rows)
        print("\n".join(map("\t".join, [[*fixed, last], *lines])), flush=True)
        return
    table = Table(*(Column(name, no_wrap=True) for name in fixed), last, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console().print(table)


def _print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2), flush=True)
