"""The kinds of value. Each turns a setting's text into its value, or raises `Unfit`."""

import re
from collections.abc import Callable
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

from pydantic import Field, TypeAdapter

from bcrew.i18n import error_text, tr
from bcrew_adapters.llm.catalog import ModelRef, parse_model, split_model
from bcrew_adapters.urls import is_url
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.text import one_line

T = TypeVar("T")


class Unfit(BcrewError):
    """Its sentence still lacks `setting` and `value`, which the reader knows."""


def whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        kind: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=least, le=most)])
        return _validate(kind, text, tr("settings.whole", least=least, most=most))

    return parse


def seconds(text: str) -> float:
    kind: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(gt=0, le=86_400)])
    value = _validate(kind, text, tr("settings.seconds"))
    return int(value) if value.is_integer() else value


def switch(text: str) -> bool:
    return _validate(TypeAdapter(bool), text, tr("settings.a_switch"))


def language(text: str) -> str | None:
    return one_line(text, 60) or None


def secret(text: str) -> str:
    # It travels in a header, and an HTTP client that refuses it would quote it in its error.
    if not re.fullmatch(r"[!-~]+", text):
        raise Unfit("settings.odd_secret")
    return text


def url(scheme: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        # A login would compete with the key for the Authorization header.
        if not (text.isprintable() and is_url(text, scheme)) or "@" in urlsplit(text).netloc:
            raise Unfit("settings.bad_url", scheme=scheme)
        return text

    return parse


def host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(%\w+)?", text):
        raise Unfit("settings.bad_value", expected=tr("settings.a_host"))
    return text


def model(text: str) -> ModelRef:
    try:
        return parse_model(text)
    except BadInput as error:
        raise Unfit("settings.bad_model", problem=error_text(error)) from None


def provider(text: str) -> str:
    if split_model(text)[1]:
        raise Unfit("settings.bad_value", expected=tr("settings.a_provider"))
    return model(text).provider


def channels(text: str) -> frozenset[str]:
    """Not names: whoever can rename a channel could then let it in."""
    ids = frozenset(re.findall(r"[^\s,;]+", text))
    if not (ids and all(re.fullmatch(r"[A-Z0-9_]+", each) for each in ids)):
        raise Unfit("settings.bad_value", expected=tr("settings.channel_ids"))
    return ids


def _validate(kind: TypeAdapter[T], text: str, expected: str) -> T:
    grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text)
    try:
        return kind.validate_python(text.replace(",", "") if grouped else text)
    except ValueError:
        raise Unfit("settings.bad_value", expected=expected) from None
