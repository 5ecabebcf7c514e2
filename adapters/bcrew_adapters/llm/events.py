"""Reading server-sent events, from bytes that may be cut anywhere."""

import json
from collections.abc import Callable

from bcrew_adapters.llm.failures import read_failure
from bcrew_adapters.llm.wire import Failure, Piece

MOST_BYTES = 2**22
"""Of one event, or of an error."""


class Events:
    def __init__(self, read: Callable[[object], Piece]) -> None:
        self.over = False
        self.failure: Failure | None = None
        """Kept rather than raised, so that what came before it is not lost."""
        self._read = read
        self._rest = self._name = self._data = b""

    def feed(self, chunk: bytes) -> list[Piece]:
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        pieces: list[Piece] = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data += line[5:] + b"\n"
            elif line in (b"", b"\r"):
                if not self.over and (piece := self._piece(self._name, self._data.strip())):
                    pieces.append(piece)
                self._name = self._data = b""
            elif line.startswith(b"event:"):
                self._name = line[6:].strip()
        if len(self._rest) + len(self._data) > MOST_BYTES:
            self._end(Failure("invalid", "the stream could not be read"))
        return pieces

    def _piece(self, name: bytes, data: bytes) -> Piece | None:
        if data.startswith(b"[DONE]"):
            self._end(None)
        elif data and name != b"ping":
            try:
                event = error_in(data) if name == b"error" else json.loads(data.decode())
                if name != b"error" and not (isinstance(event, dict) and event.get("error")):
                    return self._read(event)
                self._end(read_failure(event, None, {}))
            except (ValueError, RecursionError):
                self._end(Failure("invalid", "the stream could not be read"))
        return None

    def _end(self, failure: Failure | None) -> None:
        if not self.over:
            self.over, self.failure = True, failure


def error_in(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body.decode(errors="replace").strip()
