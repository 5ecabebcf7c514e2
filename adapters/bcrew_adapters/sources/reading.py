"""Turns the bytes of a file or a page into a `Document`, or into images for a model to look at.

Plain text is decoded here. Every other kind is parsed by `formats`, in a child process, since a
small file can make a parser hang, crash or fill the memory.
"""

import asyncio
import base64
import json
import os
import re
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from functools import lru_cache
from typing import Any

import webencodings

from bcrew_adapters.sources.formats import MAX_TEXT_BYTES, MAX_UNPACKED_BYTES
from bcrew_adapters.sources.kinds import MAX_FILE_BYTES, kind_of
from bcrew_engine.errors import BadInput
from bcrew_engine.llm import Image
from bcrew_engine.text import decode, one_line, printable
from bcrew_engine.types import Document, Section

TIME_LIMIT_S = 60
MEMORY_LIMIT_BYTES = 768 * 2**20
READERS_AT_ONCE = 2
_WATCH_S = 0.05
_INHERITED = ("SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
"""What Python may need in order to start. The child gets no other variable."""
_UNMARKED_UTF16 = re.compile(rb"(?:[^\0]\0){2}|(?:\0[^\0]){2}")


@dataclass(frozen=True)
class Content:
    document: Document | None
    """Its text. None only if there are `images`."""
    is_cut: bool = False
    """Whether only the first `MAX_TEXT_BYTES` of the text were kept."""
    images: tuple[tuple[str, Image], ...] = ()
    """For a model to look at, each after its label: "p. 3" for a scanned page, else ""."""
    images_left_out: int = 0
    """The scanned pages past the limit."""


async def read(name: str, data: bytes, media_type: str = "") -> Content:
    """Raises `BadInput` with the cause and the fix. `name` is the document's, and the errors'.

    `media_type` is the whole `Content-Type` of a fetched page, with its charset. A page of plain
    text is cut at the limit, where a text file is refused.
    """
    header = Message()
    header["Content-Type"] = media_type
    charset = header.get_content_charset("")
    kind = kind_of(name, data, header.get_content_type() if media_type else "")
    check_size(name, len(data), MAX_FILE_BYTES if kind != "text" or media_type else MAX_TEXT_BYTES)
    if kind == "text":
        return await asyncio.to_thread(_plain_text, name, data, charset)
    async with _slots(asyncio.get_running_loop()):
        output = await _parse_in_child(name, data, kind, charset)
    return await asyncio.to_thread(_content, name, output)


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise BadInput("input.big_file", file=name, limit=limit // 2**20)


def _plain_text(name: str, data: bytes, charset: str) -> Content:
    try:
        if webencodings.lookup(charset):
            data = webencodings.decode(data, charset)[0].encode()
        text = decode(data)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        is_binary = b"\0" in data and not _UNMARKED_UTF16.match(data)
        raise BadInput("input.not_text" if is_binary else "input.not_utf8", file=name)
    is_cut = len(data) > MAX_TEXT_BYTES
    if is_cut:
        text = text.encode()[:MAX_TEXT_BYTES].decode(errors="ignore")
    if not (text := printable(text).strip()):
        raise BadInput("input.empty_file", file=name)
    return Content(Document(name=name, text=text), is_cut=is_cut)


@lru_cache(1)
def _slots(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """A semaphore belongs to one event loop."""
    return asyncio.Semaphore(READERS_AT_ONCE)


async def _parse_in_child(name: str, data: bytes, kind: str, charset: str) -> bytes:
    child = await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",  # or a `docx.py` in the user's folder would be imported
        "-m",
        "bcrew_adapters.sources.formats",
        kind,
        charset if webencodings.lookup(charset) else "",
        str(2 * TIME_LIMIT_S),
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        env={key: os.environ[key] for key in _INHERITED if key in os.environ},
        start_new_session=True,  # Only the parent should get Ctrl-C.
    )
    exchange = asyncio.create_task(child.communicate(data))
    try:
        async with asyncio.timeout(TIME_LIMIT_S):
            while not (await asyncio.wait([exchange], timeout=_WATCH_S))[0]:
                if _memory_bytes(child) > MEMORY_LIMIT_BYTES:
                    raise BadInput("files.memory", file=name, limit=MEMORY_LIMIT_BYTES // 2**20)
    except TimeoutError:
        raise BadInput("files.slow", file=name, limit=TIME_LIMIT_S) from None
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await asyncio.wait([exchange])
    if child.returncode:
        raise BadInput("files.damaged", file=name)
    return exchange.result()[0]


def _memory_bytes(child: Process) -> int:
    """Watched from outside, since neither macOS nor Windows enforces `setrlimit` on memory."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(child.pid)
        # On Windows, a virtual environment's Python is a launcher that starts the real one.
        others = process.children() if sys.platform == "win32" else []
        return sum(it.memory_info().rss for it in (process, *others))
    return 0


def _content(name: str, output: bytes) -> Content:
    found: dict[str, Any] = json.loads(output)
    match found.get("problem"):
        case "locked":
            raise BadInput("files.locked", file=name)
        case "unpacks":
            raise BadInput("files.unpacks", file=name, limit=MAX_UNPACKED_BYTES // 2**20)
        case "pixels":
            raise BadInput("files.pixels", file=name)
        case "unknown":
            raise BadInput("input.not_text", file=name)
        case "not_utf8":
            raise BadInput("input.not_utf8", file=name)
    text, sections = "", []
    for label, part in found["texts"]:
        if part := printable(part).strip():
            text += "\n\n" if text else ""
            if label:
                sections.append(Section(start=len(text), label=one_line(label, 60)))
            text += part
    images = tuple(
        (label, Image(base64.b64decode(data), media_type))
        for label, media_type, data in found["images"]
    )
    if not text and not images:
        raise BadInput("files.no_text", file=name)
    return Content(
        Document(name=name, text=text, sections=tuple(sections)) if text else None,
        found["is_cut"],
        images,
        found["images_left_out"],
    )
