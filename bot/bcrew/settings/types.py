"""The types that settings have. A failed check names the locale sentence that gives the fix."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import PydanticCustomError

from bcrew.i18n import error_text, tr
from bcrew_adapters.llm.catalog import ModelRef, parse_model, split_model
from bcrew_adapters.urls import host_entry, is_url
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line


def invalid(code: str, **facts: object) -> PydanticCustomError:
    """The sentence for `code` may also use `{setting}` and `{value}`, which are added later."""
    return PydanticCustomError(code, code, facts)


def expecting(code: str, **facts: object) -> WrapValidator:
    """Replace pydantic's message for the checks before this one with "make it {expected}"."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise invalid("settings.bad_value", expected=tr(code, **facts)) from None

    return WrapValidator(validate)


def between(least: int, most: int) -> tuple[object, ...]:
    """The checks of a whole number. Unpack them into `Annotated`."""
    message = expecting("settings.whole", least=least, most=most)
    return Field(ge=least, le=most), BeforeValidator(_without_thousands_commas), message


def home_folder(text: str | Path) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise BadInput("settings.no_home") from None


def _without_thousands_commas(value: object) -> object:
    grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", str(value))
    return str(value).replace(",", "") if grouped else value


def _token(text: str) -> str:
    # It is sent in a header, and an HTTP client that refuses it would quote it in its error.
    if not re.fullmatch(r"[!-~]+", text):
        raise invalid("settings.odd_secret")
    return text


def _url(scheme: str) -> AfterValidator:
    def validate(text: str) -> str:
        # A login in the address would compete with the key for the Authorization header.
        if not (text.isprintable() and is_url(text, scheme)) or "@" in urlsplit(text).netloc:
            raise invalid("settings.bad_url", scheme=scheme)
        return text

    return AfterValidator(validate)


def _hosts(text: object) -> frozenset[str]:
    from yarl import URL  # Slow to import, and few set this.

    hosts = set()
    for entry in re.findall(r"[^\s,;]+", str(text)):
        is_bare_ipv6 = entry.count(":") > 1 and "[" not in entry
        try:
            url = URL(f"//[{entry}]" if is_bare_ipv6 else f"//{entry}")
            if not url.raw_host or url.explicit_port == 0 or re.search(r"[/@*?#]", entry):
                raise ValueError
            hosts.add(host_entry(url.raw_host, url.explicit_port))
        except ValueError:
            raise invalid("settings.bad_value", expected=tr("settings.hosts")) from None
    return frozenset(hosts)


def _model(text: object) -> ModelRef:
    try:
        return parse_model(str(text))
    except BadInput as error:
        raise invalid("settings.bad_model", problem=error_text(error)) from None


def _provider(text: str) -> str:
    if split_model(text)[1]:
        raise invalid("settings.bad_value", expected=tr("settings.a_provider"))
    return _model(text).provider


Seconds = Annotated[
    float,
    Field(gt=0, le=86_400),
    BeforeValidator(_without_thousands_commas),
    AfterValidator(lambda value: int(value) if value.is_integer() else value),
    expecting("settings.seconds"),
]
TokenBudget = Annotated[int, *between(1, 10**12)]
Switch = Annotated[bool, expecting("settings.a_switch")]
Folder = Annotated[Path, PlainValidator(home_folder), Field(validate_default=True)]
# Plain, as pydantic's `str` refuses the lone surrogates that an ASCII locale puts in a variable.
Text = Annotated[str, PlainValidator(str)]
Language = Annotated[Text, AfterValidator(lambda text: one_line(text, 60) or None)]
Token = Annotated[Text, AfterValidator(_token)]
HttpUrl = Annotated[Text, _url("http")]
WebSocketUrl = Annotated[Text, _url("ws")]
Host = Annotated[
    str,
    Field(pattern=r"^([\w.-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(%\w+)?)$"),
    expecting("settings.a_host"),
]
Hosts = Annotated[frozenset[str], PlainValidator(_hosts)]
Model = Annotated[ModelRef, PlainValidator(_model)]
ProviderName = Annotated[Text, AfterValidator(_provider)]
# Ids and not names, because anyone who can rename a channel could otherwise let it in.
ChannelIds = Annotated[
    frozenset[Annotated[str, Field(pattern=r"^[A-Z0-9_]+$")]],
    Field(min_length=1),
    BeforeValidator(lambda text: re.findall(r"[^\s,;]+", text)),
    expecting("settings.channel_ids"),
]
