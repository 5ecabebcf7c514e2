"""Where discord.py's and aiohttp's exceptions stop.

Their text can hold an address, and a webhook's address holds its token. So none is quoted or
chained: only Discord's own answer, or the name of the exception, goes any further.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import aiohttp
import discord

from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable
from bcrew_engine.text import one_line

FAILURES = (discord.DiscordException, aiohttp.ClientError, OSError)


class Code(IntEnum):
    UNKNOWN_CHANNEL = 10003
    UNKNOWN_GUILD = 10004
    UNKNOWN_MESSAGE = 10008
    UNKNOWN_WEBHOOK = 10015
    TOO_MANY_WEBHOOKS = 30007
    ALREADY_ACKNOWLEDGED = 40060
    MISSING_ACCESS = 50001
    MISSING_PERMISSIONS = 50013
    INVALID_BODY = 50035
    THREAD_ARCHIVED = 50083
    THREAD_LOCKED = 160005


_SHUT_OUT = {
    Code.UNKNOWN_CHANNEL,
    Code.UNKNOWN_GUILD,
    Code.MISSING_ACCESS,
    Code.MISSING_PERMISSIONS,
    Code.THREAD_LOCKED,
}


def code_of(error: BaseException) -> int | None:
    return error.code if isinstance(error, discord.HTTPException) else None


def describe(error: BaseException) -> str:
    if isinstance(error, discord.HTTPException):
        # Without a code, the body is a proxy's page, which may repeat the address.
        return one_line(f"{error.status} {error.text if error.code else ''}", 150)
    return type(error).__name__


def unavailable(error: BaseException) -> Unavailable:
    if isinstance(error, discord.HTTPException | discord.RateLimited):
        return Unavailable("discord.refused", detail=describe(error))
    return Unavailable("discord.unreachable", detail=describe(error))


@contextmanager
def translated() -> Iterator[None]:
    """Raise `ThreadGone` or `Unavailable` for whatever goes wrong in a thread."""
    try:
        yield
    except FAILURES as error:
        if code_of(error) in _SHUT_OUT:
            raise ThreadGone(describe(error)) from None
        if isinstance(error, discord.HTTPException) and error.code and error.status == 400:
            raise PostRejected("discord.refused", detail=describe(error)) from None
        raise unavailable(error) from None


@contextmanager
def ignoring(code: Code) -> Iterator[None]:
    try:
        yield
    except discord.HTTPException as error:
        if error.code != code:
            raise
