"""The child process: takes a file on standard input, and writes what it holds as JSON."""

import base64
import faulthandler
import json
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from importlib import import_module
from itertools import groupby

from bcrew_adapters.sources.formats import (
    MAX_IMAGES,
    MAX_TEXT_BYTES,
    Part,
    Picture,
    Text,
    Unreadable,
)


def main(kind: str, charset: str, lifetime_s: str) -> None:
    # The parent keeps the time limit. This ends a child whose parent was killed.
    faulthandler.dump_traceback_later(float(lifetime_s), exit=True)
    try:
        with redirect_stdout(sys.stderr):
            reader = import_module(f"{__package__}.{kind}")
            found = _collect(reader.read(sys.stdin.buffer.read(), charset))
    except Unreadable as error:
        found = {"problem": error.problem}
    json.dump(found, sys.stdout)


def _collect(parts: Iterable[Part]) -> dict[str, object]:
    texts: list[Text] = []
    images: list[tuple[str, str, str]] = []
    pictures, room = 0, MAX_TEXT_BYTES
    for part in parts:
        match part:
            case Picture():
                if (pictures := pictures + 1) <= MAX_IMAGES:
                    media_type, data = part.encode()
                    images.append((part.label, media_type, base64.b64encode(data).decode()))
            case Text() if data := part.text.strip().encode(errors="ignore"):
                texts.append(Text(data[:room].decode(errors="ignore"), part.label))
                if (room := room - len(data) - len("\n\n")) < 0:
                    break
    sections = groupby(texts, lambda it: it.label)
    return {
        "texts": [(label, "\n".join(it.text for it in lines)) for label, lines in sections],
        "is_cut": room < 0,
        "images": images,
        "images_left_out": pictures - len(images),
    }


if __name__ == "__main__":
    main(*sys.argv[1:])
