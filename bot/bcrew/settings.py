"""The settings, built once: a flag beats the environment, then `.env`, then `config.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bcrew.config.table import BID_MODEL
from bcrew.config.table import MAX_TURNS as MAX_TURNS
from bcrew.config.values import chosen_model, read
from bcrew.sources import Sources
from bcrew_adapters.llm.catalog import PROVIDERS, Access, ModelRef, Provider, parse_model
from bcrew_engine.errors import BadInput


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
    lease_s: float
    slice_s: float


def read_settings(sources: Sources) -> Settings:
    value = partial(read, sources)
    model = chosen_model(sources)
    return Settings(
        home=sources.home,
        model=model or parse_model("local"),
        model_is_fallback=model is None,
        bid_model=value(BID_MODEL),
        access={name: _access(sources, provider) for name, provider in PROVIDERS.items()},
        max_turns=value("BCREW_MAX_TURNS"),
        pace_wpm=value("BCREW_PACE"),
        opening=value("BCREW_OPENING"),
        language=value("BCREW_LANGUAGE"),
        context_tokens=value("BCREW_CONTEXT_TOKENS"),
        timeout_s=value("BCREW_TIMEOUT_S"),
        debate_tokens=value("BCREW_DEBATE_TOKENS"),
        workspace_tokens=value("BCREW_WORKSPACE_TOKENS"),
        daily_tokens=value("BCREW_DAILY_TOKENS"),
        person_debates=value("BCREW_PERSON_DEBATES"),
        person_hourly=value("BCREW_PERSON_HOURLY"),
        allowed_channels=value("BCREW_ALLOWED_CHANNELS"),
        retention_days=value("BCREW_RETENTION_DAYS"),
        health_host=value("BCREW_HEALTH_HOST"),
        health_port=value("BCREW_HEALTH_PORT"),
        redis_url=value("REDIS_URL"),
        lease_s=value("BCREW_LEASE_S"),
        slice_s=value("BCREW_SLICE_S"),
    )


def read_slack(sources: Sources) -> Slack | None:
    names = "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"
    bot, app = (read(sources, name) for name in names)
    if bot and app:
        return Slack(bot, app, read(sources, "SLACK_API_URL"))
    if bot or app:
        raise BadInput("settings.half_slack", missing=names[1] if bot else names[0])
    return None


def read_discord(sources: Sources) -> Discord | None:
    token = read(sources, "DISCORD_BOT_TOKEN")
    if not token:
        return None
    return Discord(token, read(sources, "DISCORD_API_URL"), read(sources, "DISCORD_GATEWAY_URL"))


def _access(sources: Sources, provider: Provider) -> Access:
    names = provider.key_setting, provider.url_setting
    return Access(*(read(sources, name) if name else None for name in names))
