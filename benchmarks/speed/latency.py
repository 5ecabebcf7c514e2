"""Waiting: at launch, between speeches, after a message, for the answer, and on the local model."""

import asyncio
import os
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.speed import processes
from benchmarks.speed.model import HOSTED, Call, serving
from benchmarks.speed.processes import (
    BCREW,
    CannotMeasure,
    Child,
    Side,
    Speech,
    autogen,
    bcrew,
    bcrew_as_text,
    clean_env,
)
from benchmarks.speed.replies import CREW, SPEECH_WORDS, TOPIC
from benchmarks.speed.report import SECONDS, TOKENS, Figure, Results

PACE_WPM = 500
READING_S = SPEECH_WORDS * 60 / PACE_WPM
_TURNS, _PACED_TURNS, _LAUNCHES = 12, 4, 5
_INTERRUPT_AFTER_S = (0.1, 0.35, 0.6, 0.85, 1.1)
_MESSAGE = "It has to work in winter, and we cannot spend over 4,000 euros this year."
_QUESTION = "what about winter, when our hill is icy until ten in the morning?"
_SDKS = {"openai", "anthropic", "slack_sdk", "slack_bolt", "discord", "redis", "aiohttp"}
# Openings are written together and have no silence between them, which would flatter the median.
_bcrew_without_openings = partial(bcrew, BCREW_OPENING="off")

_LOCAL_TURNS = 5


async def silence(results: Results) -> None:
    (ours, calls), (theirs, _) = await _debate(_bcrew_without_openings), await _debate(autogen)
    gaps = (median(b.began_at - a.ended_at for a, b in pairwise(it)) for it in (ours, theirs))
    limit = 1.15 * HOSTED.first_token_s
    results.add(
        Figure("Silence between speeches at pace 0, median", "{:.3f} s", *gaps, limit=limit),
        Figure(
            "Speeches that did not see the last one whole",
            TOKENS,
            missed_last_speech(ours, calls),
            limit=0,
        ),
        Figure(f"Speeches discarded in {_TURNS} turns", TOKENS, discarded(ours, calls)),
    )


async def pace(results: Results) -> None:
    async with (
        serving(HOSTED) as model,
        _bcrew_without_openings(model, 99, typing=True, BCREW_PACE=str(PACE_WPM)) as child,
    ):
        read = await child.turns(_PACED_TURNS)
        await asyncio.sleep(READING_S / 2)
        child.type(_MESSAGE)
        wasted = discarded(await child.turns(_PACED_TURNS + 1), model.calls)
    off_s = max(abs(b.began_at - a.began_at - READING_S) for a, b in pairwise(read))
    results.add(
        Figure(f"Early or late for a reader at pace {PACE_WPM}, worst", SECONDS, off_s, limit=0.4),
        Figure("Speeches discarded by a reply at that pace", TOKENS, wasted),
    )


async def reply(results: Results) -> None:
    named = [f"{name}, {_QUESTION}" for name in (*CREW[1:], CREW[1])]
    # Those two forms address an agent at once. A model must first read any other message.
    lines = {
        "to `@name`": ([f"@{line}" for line in named], 0.55),
        "of the form `name, …?`": (named, 0.55),
        "to the room": ([_MESSAGE] * len(_INTERRUPT_AFTER_S), 1.5),
    }
    sides = partial(_bcrew_without_openings, typing=True), partial(autogen, typing=True)
    for whom, (typed, limit) in lines.items():
        waits = [await _answer_s(side, typed) for side in sides]
        results.add(
            Figure(f"Wait for the answer to a message {whom}, median", SECONDS, *waits, limit=limit)
        )


async def ending(results: Results) -> None:
    quiet, told = [await _ending_s(message) for message in ("", _MESSAGE)]
    summary_s = max(quiet[0], told[0])
    results.add(
        Figure("From `end` to the summary's first word", SECONDS, summary_s, limit=0.6),
        Figure("From `end` to the answer's first word", "{:.1f} s", quiet[1], limit=25),
        Figure("The same if a message has outdated the notes", "{:.1f} s", told[1], limit=25),
    )


async def launch(results: Results) -> None:
    # The sides alternate, so that load affects both. The first pair only compiles bytecode.
    pairs = [[await _launch_s(side) for side in (bcrew, autogen)] for _ in range(_LAUNCHES + 1)]
    times = map(median, zip(*pairs[1:], strict=True))
    results.add(
        Figure("Launch to the first word, median", SECONDS, *times, max_ratio=1),
        Figure("SDKs that `--help` loads", TOKENS, len(_SDKS & _loaded_by_help()), limit=0),
    )


def missed_last_speech(speeches: Sequence[Speech], calls: Sequence[Call]) -> int:
    prompts = {call.reply: call.prompt for call in calls}
    return sum(last.text not in prompts[speech.text] for last, speech in pairwise(speeches))


def discarded(speeches: Sequence[Speech], calls: Sequence[Call]) -> int:
    """Count the speeches that were requested before the last shown one, but never shown."""
    written = [call.reply for call in calls if call.kind == "speech"]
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
        for line, delay_s in zip(lines, _INTERRUPT_AFTER_S, strict=True):
            await asyncio.sleep(delay_s)
            typed_at = child.type(line)
            await child.until(partial(_has_heard, child, typed_at))
            waits.append(await child.next_word(child.last["human"]) - typed_at)
    return median(waits)


async def _ending_s(message: str) -> tuple[float, float]:
    """The waits for the summary and the answer. `end` comes in a speech, once the notes are in."""
    async with serving(HOSTED) as model, bcrew_as_text(model, 99) as child:
        await child.prints(lambda: model.replies("speech")[_TURNS - 1 :])
        if message:
            child.type(message)
            await child.prints(lambda: model.replies("speech")[_TURNS:])
        typed_at = child.type("!bcrew end")
        summary_at = await child.prints(lambda: model.replies("summary"))
        answer_at = await child.prints(lambda: model.replies("answer"))
    if len(model.replies("notes")) != len(CREW) * (2 if message else 1):
        raise CannotMeasure("the notes were not written as often as this part assumes")
    return summary_at - typed_at, answer_at - typed_at


async def _launch_s(side: Side) -> float:
    async with serving(HOSTED) as model, side(model, _TURNS) as child:
        await child.next_word()
        return time.monotonic() - child.started_at


def _loaded_by_help() -> set[str]:
    env = clean_env(Path("unused")) | {"PYTHONPROFILEIMPORTTIME": "1"}
    log = subprocess.run([BCREW, "--help"], env=env, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in log.stderr.splitlines()}


def _has_heard(child: Child, since: float) -> bool:
    return child.last.get("human", 0) > since


async def local(results: Results) -> None:
    command = [BCREW, "start", TOPIC, "--turns", str(_LOCAL_TURNS), "--model", "local", "--json"]
    hub = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "XDG_"))}
    # The first launch is not timed, since it may have to download the model.
    async with processes.running(command, hub, crew=()) as child:
        child.timeout_s = None
        await child.until(lambda: child.speaking or "paused" in child.last)
        if not child.speaking:
            raise CannotMeasure("the local model did not start; try `bcrew doctor`")
    async with processes.running(command, hub, crew=()) as child:
        whole_s = await child.to_the_end() - child.started_at
    first_word_s, turns = child.speeches[0].began_at - child.started_at, len(child.speeches)
    results.add(
        Figure("Local model: launch to the first word", "{:.1f} s", first_word_s),
        Figure(f"Local model: {turns} turns, summary and answer", "{:.1f} s", whole_s),
    )
