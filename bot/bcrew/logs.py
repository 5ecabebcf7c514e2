"""Everything for standard error passes through here, so that no key or escape reaches it."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from rich.console import Console
from rich.text import Text

from bcrew_engine.text import printable

_SHORTEST_SECRET = 6
_LEVEL_BY_STYLE = {"red": "ERROR", "yellow": "WARNING"}

_debate_id = ContextVar("debate_id", default="")


@contextmanager
def about(debate_id: str) -> Iterator[None]:
    """What is logged here, and in the tasks started from here, carries the debate's id."""
    before = _debate_id.set(debate_id)
    try:
        yield
    finally:
        _debate_id.reset(before)


class Diagnostics(logging.Formatter):
    def __init__(self, *, debug: bool) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self.debug = debug
        self._serving = False
        self._secrets: list[str] = []

    def hide(self, secrets: Iterable[str]) -> None:
        # Masking a placeholder such as "x" would shred every sentence.
        real = (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        self._secrets = sorted({*self._secrets, *real}, key=len, reverse=True)

    def safe(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return printable(text)

    def say(self, text: str, style: str = "") -> None:
        if self._serving and not sys.stderr.isatty():
            line = self._line(_LEVEL_BY_STYLE.get(style, "INFO"), "bcrew", text)
            print(line, file=sys.stderr, flush=True)
        else:
            Console(stderr=True, soft_wrap=True).print(Text(self.safe(text), style))

    def start_logging(self, *, serving: bool) -> None:
        """Libraries never log below a warning: their debug lines hold people's messages."""
        self._serving = serving
        handler = logging.StreamHandler() if serving or self.debug else logging.NullHandler()
        handler.setFormatter(self)
        logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
        logging.getLogger("bcrew").setLevel(logging.DEBUG if self.debug else logging.INFO)
        if serving:
            # Python would write both straight to standard error, with whatever they quote.
            logging.captureWarnings(True)
            sys.unraisablehook = _log_unraisable

    def format(self, record: logging.LogRecord) -> str:
        if not self._serving:
            return self.safe(super().format(record))
        from bcrew.log_text import error_of, message_of, stack_of

        facts = {"debate": _debate_id.get()}
        if error := record.exc_info and record.exc_info[1]:
            facts |= {"error": error_of(error), "stack": " > ".join(stack_of(error))}
        return self._line(record.levelname, record.name, message_of(record), **facts)

    def _line(self, level: str, logger: str, message: str, **facts: str) -> str:
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        message = self.safe(message)
        facts = {name: self.safe(fact) for name, fact in facts.items() if fact}
        if sys.stderr.isatty():
            notes = "".join(f" [{name}: {fact}]" for name, fact in facts.items())
            return f"{time} {level} {logger}: {message}{notes}"
        entry = {"time": time, "level": level, "logger": logger, "message": message}
        return json.dumps(entry | facts, ensure_ascii=False)


def _log_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    logging.getLogger(__name__).warning("A clean-up failed.", exc_info=unraisable.exc_value)
