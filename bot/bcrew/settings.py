"""The settings, built once: a flag beats the environment, then `.env`, then `config.json`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

from pydantic import Field, TypeAdapter

from bcrew.sources import Sources
from bcrew.wording import word, word_error
from bcrew_adapters.llm.catalog import PROVIDERS, Access, ModelRef, parse_model, split_model
from bcrew_adapters.urls import is_url
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line

T = TypeVar("T")

MAX_TURNS = 10_000


@dataclass(frozen=True)
class Slack:
    bot_token: str = field(repr=False)
    app_token: str = field(repr=False)
    api_url: str | None


@dataclass(frozen=True)
class Discord:
    token: str = field(repr=False)
    api_url: str | None
    gateway_url: str | None


@dataclass(frozen=True)
class Settings:
    home: Path
    model: ModelRef
    model_is_fallback: bool
    """Nobody named a model and there is no key, so it is the local one."""
    bid_model: ModelRef | None
    access: Mapping[str, Access]
    max_turns: int
    pace_wpm: int | None
    """None leaves the default to the front."""
    opening: bool
    language: str | None
    context_tokens: int | None
    timeout_s: float | None
    debate_tokens: int
    workspace_tokens: int
    daily_tokens: int
    person_debates: int
    """How many debates of one person's may be running at once."""
    person_hourly: int
    """How many debates one person may start in an hour."""
    allowed_channels: frozenset[str]
    """Ids. Empty allows all."""
    retention_days: int | None
    health_host: str
    health_port: int | None
    redis_url: str | None = field(repr=False)


def read_settings(sources: Sources) -> Settings:
    access = {name: _access(sources, name) for name in PROVIDERS}
    keyed = next((name for name in PROVIDERS if access[name].api_key), None)
    named = _model(sources, "BCREW_MODEL", keyed)
    model = named or parse_model(keyed or "local")
    opening = _read(sources, "BCREW_OPENING", TypeAdapter(bool), word("settings.a_switch"))
    seconds: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(gt=0, le=86_400)])
    return Settings(
        home=sources.home,
        model=model,
        model_is_fallback=not named and not keyed,
        bid_model=_model(sources, "BCREW_BID_MODEL", model.provider),
        access=access,
        max_turns=_whole(sources, "BCREW_MAX_TURNS", 1, MAX_TURNS) or 10,
        pace_wpm=_whole(sources, "BCREW_PACE", 0, 1_000_000),
        opening=opening is not False,
        language=one_line(sources.text("BCREW_LANGUAGE") or "", 60) or None,
        context_tokens=_whole(sources, "BCREW_CONTEXT_TOKENS", 1_000, 10_000_000),
        timeout_s=_read(sources, "BCREW_TIMEOUT_S", seconds, word("settings.seconds")),
        debate_tokens=_whole(sources, "BCREW_DEBATE_TOKENS", 1, 10**12) or 500_000,
        workspace_tokens=_whole(sources, "BCREW_WORKSPACE_TOKENS", 1, 10**12) or 3_000_000,
        daily_tokens=_whole(sources, "BCREW_DAILY_TOKENS", 1, 10**12) or 10_000_000,
        person_debates=_whole(sources, "BCREW_PERSON_DEBATES", 1, 10**6) or 3,
        person_hourly=_whole(sources, "BCREW_PERSON_HOURLY", 1, 10**6) or 10,
        allowed_channels=_channels(sources, "BCREW_ALLOWED_CHANNELS"),
        retention_days=_whole(sources, "BCREW_RETENTION_DAYS", 1, 36_500),
        health_host=sources.text("BCREW_HEALTH_HOST") or "127.0.0.1",
        health_port=_whole(sources, "BCREW_HEALTH_PORT", 1, 65_535),
        redis_url=sources.text("REDIS_URL"),
    )


def read_slack(sources: Sources) -> Slack | None:
    names = "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"
    bot, app = (_secret(sources, name, "SLACK_API_URL") for name in names)
    if bot and app:
        return Slack(bot, app, _url(sources, "SLACK_API_URL"))
    if bot or app:
        raise BadInput("settings.half_slack", missing=names[1] if bot else names[0])
    return None


def read_discord(sources: Sources) -> Discord | None:
    token = _secret(sources, "DISCORD_BOT_TOKEN", "DISCORD_API_URL", "DISCORD_GATEWAY_URL")
    if not token:
        return None
    return Discord(
        token, _url(sources, "DISCORD_API_URL"), _url(sources, "DISCORD_GATEWAY_URL", "ws")
    )


def _access(sources: Sources, provider: str) -> Access:
    key, url = PROVIDERS[provider].key_setting, PROVIDERS[provider].url_setting
    return Access(api_key=_secret(sources, key, url), base_url=_url(sources, url))


def _secret(sources: Sources, name: str, *urls: str) -> str | None:
    secret = sources.secret(name, urls)
    # It travels in a header, and an HTTP client that refuses it would quote it in its error.
    if secret and not re.fullmatch(r"[!-~]+", secret):
        raise BadInput("settings.odd_secret", setting=sources.describe(name))
    return secret


def _url(sources: Sources, name: str, scheme: str = "http") -> str | None:
    url = sources.text(name)
    # A login would compete with the key for the Authorization header.
    if url and (not is_url(url, scheme) or "@" in urlsplit(url).netloc):
        raise BadInput("settings.bad_url", setting=sources.describe(name), scheme=scheme)
    return url


def _model(sources: Sources, name: str, provider: str | None) -> ModelRef | None:
    """`config.json` may name a model alone, and then it is one of `provider`'s."""
    text = sources.text(name)
    if text and provider and sources.in_config(name) and split_model(text)[0] not in PROVIDERS:
        text = f"{provider}:{text}"
    try:
        return parse_model(text) if text else None
    except BadInput as error:
        facts = {"setting": sources.describe(name), "problem": word_error(error)}
        raise BadInput("settings.bad_model", **facts) from None


def _channels(sources: Sources, name: str) -> frozenset[str]:
    """Not names: whoever can rename a channel could then let it in."""
    text = sources.text(name) or ""
    ids = frozenset(re.findall(r"[^\s,;]+", text))
    if text and not (ids and all(re.fullmatch(r"[A-Z0-9_]+", each) for each in ids)):
        facts = {"setting": sources.describe(name), "value": one_line(text, 40)}
        raise BadInput("settings.bad_value", expected=word("settings.channel_ids"), **facts)
    return ids


def _whole(sources: Sources, name: str, least: int, most: int) -> int | None:
    kind: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=least, le=most)])
    return _read(sources, name, kind, word("settings.whole", least=least, most=most))


def _read(sources: Sources, name: str, kind: TypeAdapter[T], expected: str) -> T | None:
    text = sources.text(name)
    if text is None:
        return None
    try:
        grouped = re.fullmatch(r"\d{1,3}(,\d{3})+", text)
        return kind.validate_python(text.replace(",", "") if grouped else text)
    except ValueError:
        facts = {"setting": sources.describe(name), "value": one_line(text, 40)}
        raise BadInput("settings.bad_value", expected=expected, **facts) from None
