"""The bot's own sentences. `locales/en/debate.toml` holds those whose code begins `debate.`.

One process runs many debates at once, so each asyncio task has its own language.
"""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files

from bcrew_engine.errors import BcrewError
from bcrew_engine.language import KOREAN, language_of

_locale = ContextVar("locale", default="en")


def tr(code: str, /, **facts: object) -> str:
    """The sentence for `code` in the current language, with `facts` in its placeholders."""
    topic, name = code.split(".")
    return _sentences(_locale.get(), topic)[name].format(**facts)


def error_text(error: BcrewError) -> str:
    return tr(error.code, **error.facts)


def set_language(setting: str | None) -> None:
    """Set the language of the messages that belong to no debate."""
    _locale.set(_locale_for("", setting))


@contextmanager
def in_language(topic: str, setting: str | None) -> Iterator[None]:
    """Use the language of a debate on `topic` in this block, and in the tasks that it starts."""
    before = _locale.set(_locale_for(topic, setting))
    try:
        yield
    finally:
        _locale.reset(before)


def _locale_for(topic: str, setting: str | None) -> str:
    return "ko" if language_of(topic, setting) == KOREAN else "en"


@cache
def _sentences(locale: str, topic: str) -> dict[str, str]:
    file = files("bcrew") / "locales" / locale / f"{topic}.toml"
    return tomllib.loads(file.read_text("utf-8"))
