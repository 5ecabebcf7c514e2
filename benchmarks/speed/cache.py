"""Counts a request's tokens, and simulates the providers' prefix caches.

Both vendors store a prefix only where a block is marked, and only from a least length. Anthropic
looks for one at each mark and the 19 blocks before it. OpenAI looks at the last 80 marks and stores
the last four; unless told not to, it takes the end of each message for a mark and stores the last.
Gemini promises no hit, so it gets none. No run lasts long enough for an entry to expire.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.speed.replies import BYTES_PER_TOKEN
from standins.models import Request

_MESSAGE_TOKENS = 4
_LEAST_TOKENS = {"gpt": 1_024, "claude": 512}
_LOOKBACK_BLOCKS = 20
_MARKS_READ, _MARKS_WRITTEN = 80, 4


@dataclass(frozen=True)
class Prefix:
    """A request up to the end of one block."""

    key: int
    tokens: int
    marked: bool
    ends_message: bool


@dataclass(frozen=True)
class Lookup:
    tokens: int
    read: int = 0
    written: int = 0
    keys: tuple[int, ...] = ()


@dataclass
class PrefixCache:
    _stored: set[int] = field(default_factory=set)

    def look_up(self, request: Request) -> Lookup:
        prefixes = list(_prefixes(request))
        least = _LEAST_TOKENS.get(request.model.partition("-")[0], math.inf)
        sought, kept = (_anthropic if request.api == "anthropic" else _openai)(request, prefixes)
        kept = [prefix for prefix in kept if prefix.tokens >= least]
        read = max((it.tokens for it in sought if it.key in self._stored), default=0)
        written = max([read, *(prefix.tokens for prefix in kept)]) - read
        return Lookup(prefixes[-1].tokens, read, written, tuple(prefix.key for prefix in kept))

    def store(self, lookup: Lookup) -> None:
        """Call when the answer begins, so that calls made at the same time all miss."""
        self._stored.update(lookup.keys)


def _anthropic(request: Request, prefixes: list[Prefix]) -> tuple[list[Prefix], list[Prefix]]:
    marks = [n for n, prefix in enumerate(prefixes) if prefix.marked]
    sought = [it for n in marks for it in prefixes[max(0, n + 1 - _LOOKBACK_BLOCKS) : n + 1]]
    return sought, [prefixes[n] for n in marks]


def _openai(request: Request, prefixes: list[Prefix]) -> tuple[list[Prefix], list[Prefix]]:
    marks = [prefix for prefix in prefixes if prefix.marked]
    if request.body.get("prompt_cache_options", {}).get("mode") == "explicit":
        return marks[-_MARKS_READ:], marks[-_MARKS_WRITTEN:]
    sought = [prefix for prefix in prefixes if prefix.marked or prefix.ends_message]
    return sought[-_MARKS_READ:], [*marks, prefixes[-1]][-_MARKS_WRITTEN:]


def schema_text(request: Request) -> str:
    return json.dumps(request.schema, separators=(",", ":")) if request.schema else ""


def _prefixes(request: Request) -> Iterator[Prefix]:
    """Providers put the schema before the messages, and charge for it."""
    body, schema = request.body, schema_text(request)
    key, size = hash((request.model, body.get("prompt_cache_key"), schema)), len(schema)
    system = [{"role": "system", "content": body["system"]}] if "system" in body else []
    for message in (*system, *body["messages"]):
        content, name = message["content"], message.get("name", "")
        blocks = [{"text": content}] if isinstance(content, str) else content
        key = hash((key, message["role"], name))
        size += _MESSAGE_TOKENS * BYTES_PER_TOKEN + len(name)
        for block in blocks:
            key, size = hash((key, block["text"])), size + len(block["text"].encode())
            marked = "cache_control" in block or "prompt_cache_breakpoint" in block
            yield Prefix(key, math.ceil(size / BYTES_PER_TOKEN), marked, block is blocks[-1])
