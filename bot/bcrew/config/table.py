"""Every setting, once. Reading, `config show` and `config set` all work from this table."""

import re
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from typing import Any

from bcrew.config import kinds
from bcrew.config.kinds import secret, url, whole
from bcrew_adapters.llm.catalog import PROVIDERS

MAX_TURNS = 10_000
MODEL, PROVIDER, BID_MODEL = "BCREW_MODEL", "defaultProvider", "BCREW_BID_MODEL"


@dataclass(frozen=True)
class Setting:
    variable: str
    key: str
    """Its place in `config.json`. A setting may lack either this or its variable."""
    kind: Callable[[str], Any]
    default: object = None
    _: KW_ONLY
    flag: str = ""
    sent_to: tuple[str, ...] = ()
    """For a secret, the settings that hold the addresses it goes to."""

    @property
    def name(self) -> str:
        return self.variable or self.key

    @property
    def label(self) -> str:
        return self.key or self.variable

    @property
    def is_secret(self) -> bool:
        return self.kind is secret


def _of_providers() -> Iterator[Setting]:
    for name, provider in PROVIDERS.items():
        key, address = provider.key_setting, provider.url_setting
        if key:
            yield Setting(key, f"providers.{name}.apiKey", secret, sent_to=(address,))
        if address:
            yield Setting(address, f"providers.{name}.baseUrl", url("http"))


_tokens = whole(1, 10**12)
_ALL = (
    Setting("BCREW_HOME", "", str),
    Setting("", PROVIDER, kinds.provider),
    Setting(MODEL, "defaultModel", kinds.model, flag="--model"),
    Setting(BID_MODEL, "bidModel", kinds.model),
    *_of_providers(),
    Setting("BCREW_MAX_TURNS", "maxTurns", whole(1, MAX_TURNS), 10, flag="--turns"),
    Setting("BCREW_PACE", "pace", whole(0, 1_000_000), flag="--pace"),
    Setting("BCREW_OPENING", "opening", kinds.switch, True),
    Setting("BCREW_LANGUAGE", "language", kinds.language),
    Setting("BCREW_CONTEXT_TOKENS", "contextTokens", whole(1_000, 10_000_000)),
    Setting("BCREW_TIMEOUT_S", "timeoutS", kinds.seconds),
    Setting("BCREW_DEBATE_TOKENS", "debateTokens", _tokens, 500_000),
    Setting("BCREW_WORKSPACE_TOKENS", "workspaceTokens", _tokens, 3_000_000),
    Setting("BCREW_DAILY_TOKENS", "dailyTokens", _tokens, 10_000_000),
    Setting("BCREW_PERSON_DEBATES", "", whole(1, 10**6), 3),
    Setting("BCREW_PERSON_HOURLY", "", whole(1, 10**6), 10),
    Setting("BCREW_ALLOWED_CHANNELS", "", kinds.channels, frozenset()),
    Setting("BCREW_RETENTION_DAYS", "", whole(1, 36_500)),
    Setting("BCREW_HEALTH_HOST", "", kinds.host, "127.0.0.1"),
    Setting("BCREW_HEALTH_PORT", "", whole(1, 65_535)),
    Setting("REDIS_URL", "", str),
    Setting("BCREW_LEASE_S", "", kinds.seconds, 8),
    Setting("BCREW_SLICE_S", "", kinds.seconds, 15),
    Setting("SLACK_BOT_TOKEN", "", secret, sent_to=("SLACK_API_URL",)),
    Setting("SLACK_APP_TOKEN", "", secret, sent_to=("SLACK_API_URL",)),
    Setting("SLACK_API_URL", "", url("http")),
    Setting("DISCORD_BOT_TOKEN", "", secret, sent_to=("DISCORD_API_URL", "DISCORD_GATEWAY_URL")),
    Setting("DISCORD_API_URL", "", url("http")),
    Setting("DISCORD_GATEWAY_URL", "", url("ws")),
)
SETTINGS = {setting.name: setting for setting in _ALL}


def fold(name: str) -> str:
    """What `maxTurns`, `MAXTURNS` and `max_turns` have in common."""
    return re.sub(r"[\s_-]", "", name).lower()


def _gist(name: str) -> str:
    """The same for `providers.openai.apiKey`, `openai.apiKey` and `OPENAI_API_KEY`."""
    return "".join(fold(name).split(".")[-2:])


_SPELLINGS = {
    _gist(spelling): setting
    for setting in _ALL
    for name in (setting.variable, setting.key)
    if name
    for spelling in (name, re.sub("^(BCREW_|default)", "", name))
}


def find(name: str) -> Setting | None:
    """By its key or its variable, however they are spelt."""
    return _SPELLINGS.get(_gist(name))


def nearest(name: str, likeness: float) -> Setting | None:
    close = get_close_matches(_gist(name), _SPELLINGS, n=1, cutoff=likeness)
    return _SPELLINGS[close[0]] if close else None
