"""The rows about waiting: between speeches, at a pace, after a human's line, and at launch."""

import asyncio
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.speed.children import BCREW, Child, Side, Speech, autogen, bare, bcrew
from benchmarks.speed.figures import SECONDS, TOKENS, Figure, Results
from benchmarks.speed.model import HOSTED, Call, serving
from benchmarks.speed.script import CREW, SPEECH_WORDS

PACE_WPM = 500
READING_S = SPEECH_WORDS * 60 / PACE_WPM
_TURNS, _PACED_TURNS, _LAUNCHES = 12, 4, 5
_CUT_IN_AFTER_S = (0.1, 0.35, 0.6, 0.85, 1.1)
_SDKS = {"openai", "anthropic", "slack_sdk", "slack_bolt", "discord", "redis", "aiohttp"}
# Openings are written together and have no silence between them, which would flatter the median.
_bidding = partial(bcrew, BCREW_OPENING="off")


async def silence(results: Results) -> None:
    (ours, calls), (theirs, _) = await _debate(_bidding), await _debate(autogen)
    gaps = (median(b.began_at - a.ended_at for a, b in pairwise(it)) for it in (ours, theirs))
    most = 1.15 * HOSTED.first_token_s
    results.add(
        Figure("Silence between speeches at pace 0, median", "{:.3f} s", *gaps, most=most),
        Figure("Speeches that did not see the last one whole", TOKENS, blind(ours, calls), most=0),
        Figure(f"Speeches thrown away in {_TURNS} turns", TOKENS, thrown_away(ours, calls)),
    )


async def pace(results: Results) -> None:
    async with serving(HOSTED) as model, _bidding(model, 99, BCREW_PACE=str(PACE_WPM)) as child:
        read = await child.turns(_PACED_TURNS)
        await asyncio.sleep(READING_S / 2)
        child.type("It has to work in winter.")
        wasted = thrown_away(await child.turns(_PACED_TURNS + 1), model.calls)
    off_s = max(abs(b.began_at - a.began_at - READING_S) for a, b in pairwise(read))
    results.add(
        Figure(f"Early or late for a reader at pace {PACE_WPM}, worst", SECONDS, off_s, most=0.4),
        Figure("Speeches thrown away by a reply at that pace", TOKENS, wasted),
    )


async def reply(results: Results) -> None:
    lines = {
        "to an agent": ([f"{name}, what about winter?" for name in (*CREW[1:], CREW[1])], 0.55),
        "to the room": (["It has to work in winter."] * len(_CUT_IN_AFTER_S), 1.5),
    }
    for whom, (typed, most) in lines.items():
        waits = [await _answer_s(side, typed) for side in (_bidding, autogen)]
        results.add(Figure(f"A line {whom} to its answer, median", SECONDS, *waits, most=most))


async def launch(results: Results) -> None:
    # In turns, so that a busy moment falls on both. The first of each compiles its modules.
    pairs = [[await _launch_s(side) for side in (bcrew, autogen)] for _ in range(_LAUNCHES + 1)]
    times = map(median, zip(*pairs[1:], strict=True))
    results.add(
        Figure("Launch to the first word, median", SECONDS, *times, most_ratio=0.8),
        Figure("SDKs that `--help` loads", TOKENS, len(_SDKS & _loaded_by_help()), most=0),
    )


def blind(speeches: Sequence[Speech], calls: Sequence[Call]) -> int:
    prompts = {call.reply: call.prompt for call in calls}
    return sum(last.text not in prompts[speech.text] for last, speech in pairwise(speeches))


def thrown_away(speeches: Sequence[Speech], calls: Sequence[Call]) -> int:
    """Of those that were asked for before the last one that was shown."""
    written = [call.reply for call in calls if call.job == "speech"]
    shown = {speech.text for speech in speeches}
    return sum(text not in shown for text in written[: written.index(speeches[-1].text)])


async def _debate(side: Side) -> tuple[list[Speech], list[Call]]:
    async with serving(HOSTED) as model, side(model, _TURNS) as child:
        return await child.turns(_TURNS), model.calls


async def _answer_s(side: Side, lines: Sequence[str]) -> float:
    """Each line is typed in the middle of a speech, a little later in it than the last."""
    waits = []
    async with serving(HOSTED) as model, side(model, 99) as child:
        await child.next_word()
        for line, delay_s in zip(lines, _CUT_IN_AFTER_S, strict=True):
            await asyncio.sleep(delay_s)
            typed_at = child.type(line)
            await child.until(partial(_has_heard, child, typed_at))
            waits.append(await child.next_word(child.last["human"]) - typed_at)
    return median(waits)


async def _launch_s(side: Side) -> float:
    async with serving(HOSTED) as model, side(model, _TURNS) as child:
        await child.next_word()
        return time.monotonic() - child.started_at


def _loaded_by_help() -> set[str]:
    env = bare(Path("unused")) | {"PYTHONPROFILEIMPORTTIME": "1"}
    log = subprocess.run([BCREW, "--help"], env=env, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in log.stderr.splitlines()}


def _has_heard(child: Child, since: float) -> bool:
    return child.last.get("human", 0) > since
