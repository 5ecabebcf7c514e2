"""What the bot's log may say of a record.

An exception's text, or a library's message, can quote whatever it was working on, which here is
people's messages. No filter could recognise those, so only what is known to be safe is kept: the
programmer's own words, types, numbers and places in the code.
"""

import logging
import traceback
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath

from bcrew_engine.errors import BcrewError

_WITHHELD = "…"


def message_of(record: logging.LogRecord) -> str:
    """Call this while the record is being logged: it looks at the caller's code."""
    # Not by the logger's name alone, since a library may have been lent a logger of ours.
    if record.name.startswith("bcrew") and record.name.endswith(f".{record.module}"):
        return _filled(record, kept=(int, float, str, PurePath))
    if _is_literal(record.msg):
        return _filled(record, kept=(int, float))
    return f"A library's message is withheld ({record.module}.{record.funcName}:{record.lineno})."


def error_of(error: BaseException) -> str:
    kind = type(error).__name__
    if isinstance(error, BcrewError):
        return f"{kind}({error.code})"
    if isinstance(error, BaseExceptionGroup):
        return f"{kind}({', '.join(map(error_of, error.exceptions))})"
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"{kind}(errno {error.errno})"
    return kind


def stack_of(error: BaseException) -> list[str]:
    """The innermost call is last."""
    return [
        f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]


def _is_literal(message: object) -> bool:
    """Whether it stands in the source as it is, and was not put together from data."""
    callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
    return isinstance(message, str) and any(message in code.co_consts for code in callers)


def _filled(record: logging.LogRecord, *, kept: tuple[type, ...]) -> str:
    def shown(value: object) -> object:
        if isinstance(value, BaseException):
            return error_of(value)
        return value if value is None or isinstance(value, kept) else _WITHHELD

    message = str(record.msg if isinstance(record.msg, str) else shown(record.msg))
    if record.args and not isinstance(record.args, Mapping):
        # If this failed, `logging` would print the arguments as they were.
        with suppress(TypeError, ValueError):
            return message % tuple(map(shown, record.args))
    return message
