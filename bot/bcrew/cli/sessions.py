"""The work of `bcrew sessions`, but for `resume`, which holds a debate."""

import asyncio

from rich.text import Text

from bcrew import export as exports
from bcrew.cli.invocation import Invocation
from bcrew.cli.lookup import newest_first, resolve
from bcrew.cli.printing import print_json, print_table
from bcrew.wiring import open_store
from bcrew.wording import word
from bcrew_adapters.terminal.text_screen import plain
from bcrew_engine.debate.journal import load
from bcrew_engine.debate.state import Debate
from bcrew_engine.ports import Card


def show_all(run: Invocation, *, as_json: bool) -> None:
    async def read() -> dict[str, Card]:
        async with open_store(run.settings()) as store:
            return await store.cards()

    cards = newest_first(asyncio.run(read()))
    if as_json:
        print_json([_session(*item) for item in cards])
    elif cards:
        print_table(word("sessions.columns"), (_session_row(*item) for item in cards))
    else:
        run.diagnostics.say(word("sessions.none"))


def export(run: Invocation, name: str, *, as_json: bool) -> None:
    async def read() -> Debate:
        async with open_store(run.settings()) as store:
            return await load(store, await resolve(store, name))

    debate = asyncio.run(read())
    if as_json:
        print_json(exports.as_json(debate))
    else:
        print(exports.as_markdown(debate), flush=True)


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
