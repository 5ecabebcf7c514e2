"""The row about the local model: a default debate, and llama.cpp alone writing as much text."""

import os
import time
from contextlib import aclosing

from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.server import Server

from bcrew_adapters.llm.local.catalog import candidates
from bcrew_adapters.llm.local.machine import this_machine
from bcrew_engine.errors import ModelError
from benchmarks.speed import children
from benchmarks.speed.children import BCREW, Broken
from benchmarks.speed.figures import TOKENS, Figure, Results
from benchmarks.speed.script import TOPIC

_SECONDS = "{:.1f} s"


async def local(results: Results) -> None:
    # Once unmeasured, since this may be the download.
    await (await _load()).aclose()
    hub = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "XDG_"))}
    command = [BCREW, "start", TOPIC, "--model", "local", "--json"]
    async with children.running(command, hub, crew=()) as child:
        whole_s = await child.to_the_end() - child.started_at
    text = "\n".join([*(speech.text for speech in child.speeches), child.summary])
    first_s, text_s, tokens = await _bare(text)
    results.add(
        Figure(
            "Local model: the first word", _SECONDS, child.speeches[0].began_at - child.started_at
        ),
        Figure("llama.cpp alone: its first token", _SECONDS, first_s),
        Figure(
            "Local model: the end of the summary", _SECONDS, child.last["delta"] - child.started_at
        ),
        Figure(f"llama.cpp alone: the same {TOKENS.format(tokens)} tokens", _SECONDS, text_s),
        Figure(
            f"Local model: {len(child.speeches)} turns, summary and decision", _SECONDS, whole_s
        ),
    )


async def _load() -> Server:
    machine = this_machine()
    try:
        return await Server.start(
            candidates("auto", machine.memory_bytes)[0],
            window_tokens=3_600,
            threads=machine.cores,
            timeout_s=120,
        )
    except ModelError as error:
        raise Broken(error.fault.detail) from None


async def _bare(text: str) -> tuple[float, float, int]:
    """From its start, in one reply to the bare topic, with no bid, second draft or transcript."""
    started_at, server = time.monotonic(), await _load()
    async with aclosing(server):
        await Call(server).complete(TOPIC, n_predict=1)
        first_s = time.monotonic() - started_at
        tokens = len((await server.ask("/tokenize", {"content": text}))["tokens"])
        await Call(server).complete(TOPIC, n_predict=tokens - 1, ignore_eos=True)
        return first_s, time.monotonic() - started_at, tokens
