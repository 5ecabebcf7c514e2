"""The local model's part: the README's first command, with five turns."""

import os

from benchmarks.speed import children
from benchmarks.speed.children import BCREW, Broken
from benchmarks.speed.figures import Figure, Results
from benchmarks.speed.script import TOPIC

_TURNS = 5


async def local(results: Results) -> None:
    command = [BCREW, "start", TOPIC, "--turns", str(_TURNS), "--model", "local", "--json"]
    hub = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "XDG_"))}
    # The first launch is not timed, since it may have to download the model.
    async with children.running(command, hub, crew=()) as child:
        child.timeout_s = None
        await child.until(lambda: child.speaking or "paused" in child.last)
        if not child.speaking:
            raise Broken("the local model did not start; try `bcrew doctor`")
    async with children.running(command, hub, crew=()) as child:
        whole_s = await child.to_the_end() - child.started_at
    first_word_s, turns = child.speeches[0].began_at - child.started_at, len(child.speeches)
    results.add(
        Figure("Local model: launch to the first word", "{:.1f} s", first_word_s),
        Figure(f"Local model: {turns} turns, summary and decision", "{:.1f} s", whole_s),
    )
