"""The work of `bcrew agents`."""

from bcrew.cli.invocation import Invocation
from bcrew.cli.printing import print_json, print_table
from bcrew.wiring import load_roster
from bcrew.wording import word, word_error
from bcrew_adapters.terminal.text_screen import label, plain
from bcrew_engine.text import one_line


def show_all(run: Invocation, *, as_json: bool) -> None:
    roster = load_roster(run.settings())
    for error in roster.broken.values():
        run.diagnostics.say(word_error(error), "yellow")
    if as_json:
        shown = {"id", "name", "emoji", "color", "role", "provider", "model"}
        print_json(
            [
                agent.model_dump(include=shown) | {"builtIn": agent.id not in roster.own}
                for agent in roster.agents.values()
            ]
        )
    else:
        rows = (
            [plain(a.id), label(a), plain(one_line(a.role, 120))] for a in roster.agents.values()
        )
        print_table(word("agents.columns"), rows)
