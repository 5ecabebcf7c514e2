"""Each case prepares its input at a share of the limit, and returns the work to measure."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from random import Random

from bcrew.commands.syntax import MAX_REPLY_CHARS
from bcrew.documents import MAX_FILES
from bcrew.export.markdown import as_markdown
from bcrew.opening import DebateRequest
from bcrew_adapters.chat.platform import Post
from bcrew_adapters.discord import formatting as discord
from bcrew_adapters.search import search
from bcrew_adapters.slack import formatting as slack
from bcrew_adapters.sources.formats import MAX_TEXT_BYTES
from bcrew_adapters.sources.reading import read
from bcrew_agents.mode_files import parse_mode
from bcrew_agents.parser import MAX_FILE_KB, parse_agent
from bcrew_engine.calls import Caller
from bcrew_engine.debate.addressing import explicit_addressee, likely_addressee
from bcrew_engine.debate.events import MAX_TOPIC_CHARS
from bcrew_engine.debate.output_filter import MAX_SPEECH_CHARS, OutputFilter
from bcrew_engine.debate.prompts import SpeechPrompt
from bcrew_engine.debate.speaker_selection import Grant
from bcrew_engine.debate.streaming import Draft
from bcrew_engine.errors import BadInput
from bcrew_engine.text import find_quote
from bcrew_engine.types import Document
from standins.debates import AGENTS, CREW, ScriptedModel, debate_of, reply

Work = Callable[[], Awaitable[object]]
Case = Callable[[float], Awaitable[Work]]


async def _speak(said: str = "Why?", files: tuple[Document, ...] = (), speech: str = "No.") -> None:
    """One turn after a human has `said` something. Its `speech` comes in chunks, with no pause."""
    debate, agent, model = debate_of(reply(said), documents=files), AGENTS["pm"], ScriptedModel()
    model.says = lambda call: [speech[at : at + 4] for at in range(0, len(speech), 4)]
    explicit_addressee(said, CREW)
    likely_addressee(said, CREW)
    prompt = SpeechPrompt(debate, Grant(agent, "speak"), search)
    draft = Draft(Caller(model.models), agent, prompt, OutputFilter(debate, agent), set())
    assert await draft.task is None


def _repeated(unit: str, limit: int, work: Callable[[str], object]) -> Case:
    async def prepare(share: float) -> Work:
        text = f"a{unit * (int(limit * share - 2) // len(unit))}z"

        async def run() -> None:
            with suppress(BadInput):
                if asyncio.iscoroutine(result := work(text)):
                    await result

        return run

    return prepare


def _numbers(size: int, seed: int) -> str:
    rng = Random(seed)
    return " ".join(str(rng.randrange(10**5)) for _ in range(size // 6))


def _prose(size: int, seed: int) -> str:
    """Words as unevenly common as those of a language."""
    rng = Random(seed)
    return " ".join(f"w{int(20_000 ** rng.random())}" for _ in range(size // 4))[:size]


def _marks(size: int, seed: int) -> str:
    return "a" + "\u0301\u0316" * (size // 4 - 1)


def _files(text_of: Callable[[int, int], str], count: int, *, known: int = 0) -> Case:
    """A turn with `count` files, after one with the first `known` of them."""

    async def prepare(share: float) -> Work:
        size = int(MAX_TEXT_BYTES * share)
        files = [text_of(size, n).encode() for n in range(max(count, known))]
        question = text_of(400, 99)

        async def turn(first: int) -> None:
            contents = [await read(f"{n}.txt", data) for n, data in enumerate(files[:first])]
            await _speak(question, tuple(it.document for it in contents if it.document))

        await turn(known)
        return lambda: turn(count)

    return prepare


def _export(text: str) -> str:
    return as_markdown(debate_of(reply(text)))


def _post(text: str) -> None:
    slack.sections(text, slack.to_mrkdwn)
    discord.fit(Post("key", text))


def _stream(text: str) -> Awaitable[None]:
    return _speak(speech=text)


_FILE_CHARS = MAX_FILE_KB * 1024
CASES: dict[str, Case] = {
    "A topic of spaces": _repeated(" ", MAX_TOPIC_CHARS, DebateRequest.parse),
    "A reply of U+0F73": _repeated("\u0f73", MAX_REPLY_CHARS, _speak),
    "A reply of 0s and 1s": _repeated("0 1 ", MAX_REPLY_CHARS, _speak),
    "A near quotation of such a reply": _repeated(
        "0 1 ", MAX_REPLY_CHARS, lambda text: find_quote(f"{text[1:2_000]} x", text)
    ),
    "Exporting a reply of `![`": _repeated("![", MAX_REPLY_CHARS, _export),
    "A file of combining marks": _files(_marks, 1),
    "20 files of numbers": _files(_numbers, MAX_FILES),
    "A turn after one of ten is deleted": _files(_numbers, 9, known=10),
    "The 20th file of prose": _files(_prose, MAX_FILES, known=MAX_FILES - 1),
    "A stream of speakers' labels": _repeated("Tech Lead: so? ", MAX_SPEECH_CHARS, _stream),
    "A stream of one-letter lines": _repeated("a\n", MAX_SPEECH_CHARS, _stream),
    "Posting a speech of `![`": _repeated("![", MAX_SPEECH_CHARS, _post),
    "Posting the longest list that is styled": _repeated("\n- a", 3_300, _post),
    "An agent's file of headings": _repeated("\n# a", _FILE_CHARS, lambda it: parse_agent("a", it)),
    "A mode's file of headings": _repeated(
        "\n# a", _FILE_CHARS, lambda it: parse_mode("a", it, "")
    ),
}
