"""Writes to standard error, leaving out secrets and terminal escape codes.

The server's log also leaves out what people wrote. An exception's text or a library's message can
quote it, and no filter could recognise that. So the log keeps only what is known to be safe: text
written in the source code, types, numbers and places in the code.
"""

import json
import logging
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import PurePath

from rich.console import Console
from rich.text import Text

from bcrew_engine.text import printable

_SHORTEST_SECRET = 6
_WITHHELD = "…"
_LEVEL_BY_STYLE = {"red": "ERROR", "yellow": "WARNING"}

_debate_id = ContextVar("debate_id", default="")


@contextmanager
def about(debate_id: str) -> Iterator[None]:
    """Add the debate's id to what is logged in this block, and in the tasks that it starts."""
    before = _debate_id.set(debate_id)
    try:
        yield
    finally:
        _debate_id.reset(before)


class Diagnostics(logging.Formatter):
    """Prints messages for the user, and formats log records, with the known secrets hidden."""

    def __init__(self, *, debug: bool) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self.debug = debug
        self._serving = False
        self._secrets: list[str] = []

    def hide(self, secrets: Iterable[str]) -> None:
        # Masking a placeholder such as "x" would damage every sentence.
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
            # Python would print warnings and errors in `__del__` itself, with all they quote.
            logging.captureWarnings(True)
            sys.unraisablehook = _log_unraisable

    def format(self, record: logging.LogRecord) -> str:
        if not self._serving:
            return self.safe(super().format(record))
        facts = {"debate": _debate_id.get()}
        if error := record.exc_info and record.exc_info[1]:
            facts |= {"error": _safe_error(error), "stack": " > ".join(_stack(error))}
        return self._line(record.levelname, record.name, _safe_message(record), **facts)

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


def _safe_message(record: logging.LogRecord) -> str:
    """Call this while the record is being logged: it looks at the caller's code."""
    # The logger's name is not enough, as a library may have been given one of our loggers.
    if record.name.startswith("bcrew") and record.name.endswith(f".{record.module}"):
        return _fill_in(record, kept=(int, float, str, PurePath))
    if _is_literal(record.msg):
        return _fill_in(record, kept=(int, float))
    return f"A library's message is withheld ({record.module}.{record.funcName}:{record.lineno})."


def _safe_error(error: BaseException) -> str:
    from bcrew_engine.errors import BcrewError  # Not at the top: `--help` would load pydantic.

    kind = type(error).__name__
    if isinstance(error, BcrewError):
        return f"{kind}({error.code})"
    if isinstance(error, BaseExceptionGroup):
        return f"{kind}({', '.join(map(_safe_error, error.exceptions))})"
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"{kind}(errno {error.errno})"
    return kind


def _stack(error: BaseException) -> list[str]:
    """The innermost call is last."""
    return [
        f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]


def _is_literal(message: object) -> bool:
    """Whether it is a constant in the caller's code, and so was not built from data."""
    callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
    return isinstance(message, str) and any(message in code.co_consts for code in callers)


def _fill_in(record: logging.LogRecord, *, kept: tuple[type, ...]) -> str:
    def shown(value: object) -> object:
        if isinstance(value, BaseException):
            return _safe_error(value)
        return value if value is None or isinstance(value, kept) else _WITHHELD

    message = str(record.msg if isinstance(record.msg, str) else shown(record.msg))
    if record.args and not isinstance(record.args, Mapping):
        # If this failed, `logging` would print the arguments as they were.
        with suppress(TypeError, ValueError):
            return message % tuple(map(shown, record.args))
    return message
