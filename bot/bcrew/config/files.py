"""The bytes of a settings file."""

from pathlib import Path

from bcrew_engine.errors import BadInput
from bcrew_engine.text import decode

MAX_FILE_MB = 1


def read_bytes(path: Path) -> bytes:
    limit = MAX_FILE_MB * 2**20
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput("input.unreadable", file=path, detail=error.strerror) from None
    if len(data) > limit:
        raise BadInput("settings.too_big", file=path, limit=MAX_FILE_MB)
    return data


def to_text(data: bytes, path: Path) -> str:
    try:
        text = decode(data)
    except UnicodeDecodeError:
        text = None
    if "\0" in (data.decode("latin-1") if text is None else text):
        raise BadInput("settings.zero_bytes", file=path)
    if text is None:
        raise BadInput("input.not_utf8", file=path)
    return text
