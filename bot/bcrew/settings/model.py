"""Every setting, declared once.

To add one, add a field to `Settings` and a row to docs/settings.md. The environment, `.env`,
`config.json`, `bcrew config` and `bcrew doctor` all work from these fields.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from bcrew.settings.types import (
    ChannelIds,
    Folder,
    Host,
    Hosts,
    HttpUrl,
    Language,
    Model,
    ProviderName,
    Seconds,
    Switch,
    Text,
    Token,
    TokenBudget,
    WebSocketUrl,
    between,
)
from bcrew_adapters.llm.catalog import PROVIDERS, Access, ModelRef, Provider, parse_model

MAX_TURNS = 10_000
DEFAULT_HOME = Path("~/.brainstorm-crew")
MODEL, PROVIDER, BID_MODEL = "BCREW_MODEL", "defaultProvider", "BCREW_BID_MODEL"
ALIASES = {
    "OPENAI_API_BASE": "OPENAI_BASE_URL",
    "ANTHROPIC_API_BASE": "ANTHROPIC_BASE_URL",
    "ANTHROPIC_API_URL": "ANTHROPIC_BASE_URL",
    "GEMINI_API_BASE": "GEMINI_BASE_URL",
    "OLLAMA_API_BASE": "OLLAMA_BASE_URL",
    "AWS_DEFAULT_REGION": "AWS_REGION",
}
"""Older names, and other tools' names. One counts only if its setting is set nowhere, and a
bad value stops only its own provider."""


@dataclass(frozen=True)
class Setting:
    """Where users write a setting, and how it must be handled."""

    variable: str = ""
    key: str = ""
    """Its dotted path in `config.json`. A setting has a variable, a key or both."""
    _: KW_ONLY
    flag: str = ""
    secret: bool = False
    sent_to: tuple[str, ...] = ()
    """The variables of the addresses that receive this value. See `sources.py`."""
    platform: str = ""
    """Only this chat platform needs it, so a bad value stops no command but `serve`."""
    shared: bool = False
    """Other programs set it too. So only the provider that uses it checks it, and `config show`
    lists it only when it is set."""
    if_unset: str = "config.unset"
    """The locale sentence that `config show` prints when there is no value."""
    field: str = ""
    """Its name in `Settings`. This is filled in for you."""

    @property
    def name(self) -> str:
        """What the code calls it: its key in `SETTINGS`."""
        return self.variable or self.key

    @property
    def label(self) -> str:
        """What `bcrew config` calls it."""
        return self.key or self.variable


def secret(variable: str, key: str = "", *, sent_to: Iterable[str], platform: str = "") -> Setting:
    return Setting(variable, key, secret=True, sent_to=tuple(sent_to), platform=platform)


def shared(key: str = "", *, to: str = "", secret: bool = False) -> Setting:
    """A vendor's variable, named as its field in upper case. It is sent `to` a provider."""
    sent_to = (PROVIDERS[to].url_setting,) if to else ()
    return Setting(key=key, secret=secret, sent_to=sent_to, shared=True)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True, validate_default=False, hide_input_in_errors=True
    )

    home: Annotated[Folder, Setting("BCREW_HOME")] = DEFAULT_HOME

    # Models
    default_provider: Annotated[ProviderName | None, Setting(key=PROVIDER)] = None
    named_model: Annotated[Model | None, Setting(MODEL, "defaultModel", flag="--model")] = None
    bid_model: Annotated[Model | None, Setting(BID_MODEL, "bidModel")] = None

    # Providers
    openai_api_key: Annotated[
        Token | None,
        secret("OPENAI_API_KEY", "providers.openai.apiKey", sent_to=["OPENAI_BASE_URL"]),
    ] = None
    openai_base_url: Annotated[
        HttpUrl | None, Setting("OPENAI_BASE_URL", "providers.openai.baseUrl")
    ] = None
    anthropic_api_key: Annotated[
        Token | None,
        secret("ANTHROPIC_API_KEY", "providers.anthropic.apiKey", sent_to=["ANTHROPIC_BASE_URL"]),
    ] = None
    anthropic_base_url: Annotated[
        HttpUrl | None, Setting("ANTHROPIC_BASE_URL", "providers.anthropic.baseUrl")
    ] = None
    gemini_api_key: Annotated[
        Token | None,
        secret("GEMINI_API_KEY", "providers.google.apiKey", sent_to=["GEMINI_BASE_URL"]),
    ] = None
    gemini_base_url: Annotated[
        HttpUrl | None, Setting("GEMINI_BASE_URL", "providers.google.baseUrl")
    ] = None
    ollama_base_url: Annotated[
        HttpUrl | None, Setting("OLLAMA_BASE_URL", "providers.ollama.baseUrl")
    ] = None

    # The variables of the vendors' SDKs. `catalog.py` lists each under its provider too.
    openai_org_id: Annotated[Text | None, shared(to="openai")] = None
    openai_project_id: Annotated[Text | None, shared(to="openai")] = None
    openai_custom_headers: Annotated[Text | None, shared(to="openai", secret=True)] = None
    anthropic_auth_token: Annotated[Text | None, shared(to="anthropic", secret=True)] = None
    anthropic_workspace_id: Annotated[Text | None, shared(to="anthropic")] = None
    anthropic_custom_headers: Annotated[Text | None, shared(to="anthropic", secret=True)] = None
    anthropic_profile: Annotated[Text | None, shared(to="anthropic")] = None
    anthropic_federation_rule_id: Annotated[Text | None, shared(to="anthropic")] = None

    azure_openai_endpoint: Annotated[Text | None, shared("providers.azure.baseUrl")] = None
    azure_openai_api_key: Annotated[
        Text | None, shared("providers.azure.apiKey", to="azure", secret=True)
    ] = None
    azure_openai_ad_token: Annotated[Text | None, shared(to="azure", secret=True)] = None
    openai_api_version: Annotated[Text | None, shared()] = None

    anthropic_bedrock_base_url: Annotated[Text | None, shared("providers.bedrock.baseUrl")] = None
    aws_bearer_token_bedrock: Annotated[
        Text | None, shared("providers.bedrock.apiKey", to="bedrock", secret=True)
    ] = None
    aws_region: Annotated[Text | None, shared()] = None
    aws_profile: Annotated[Text | None, shared(to="bedrock")] = None
    aws_access_key_id: Annotated[Text | None, shared(to="bedrock", secret=True)] = None
    aws_secret_access_key: Annotated[Text | None, shared(to="bedrock", secret=True)] = None
    aws_session_token: Annotated[Text | None, shared(to="bedrock", secret=True)] = None

    anthropic_vertex_base_url: Annotated[Text | None, shared("providers.vertex.baseUrl")] = None
    anthropic_vertex_project_id: Annotated[Text | None, shared()] = None
    cloud_ml_region: Annotated[Text | None, shared()] = None
    google_application_credentials: Annotated[Text | None, shared()] = None

    # Not settings, but what `Sources` found out about them
    untrusted: frozenset[str] = frozenset()
    """The settings whose values come from a file that may be another project's."""
    unreadable: dict[str, str] = {}
    """The settings that have a bad value, each with the name that it was written under."""

    # Debates
    max_turns: Annotated[
        int, *between(0, MAX_TURNS), Setting("BCREW_MAX_TURNS", "maxTurns", flag="--turns")
    ] = 10
    pace_wpm: Annotated[
        int | None, *between(0, 1_000_000), Setting("BCREW_PACE", "pace", flag="--pace")
    ] = None
    """The default depends on whether anyone is reading: see `wiring.py`."""
    opening: Annotated[Switch, Setting("BCREW_OPENING", "opening")] = True
    language: Annotated[
        Language | None, Setting("BCREW_LANGUAGE", "language", if_unset="config.by_topic")
    ] = None
    context_tokens: Annotated[
        int | None,
        *between(1_000, 10_000_000),
        Setting("BCREW_CONTEXT_TOKENS", "contextTokens", if_unset="config.by_model"),
    ] = None
    timeout_s: Annotated[
        Seconds | None, Setting("BCREW_TIMEOUT_S", "timeoutS", if_unset="config.by_model")
    ] = None
    compact: Annotated[
        Switch | None, Setting("BCREW_COMPACT", "compact", if_unset="config.by_model")
    ] = None
    web_search: Annotated[Switch, Setting("BCREW_SEARCH", "search", flag="--search")] = False

    # Links
    links: Annotated[Switch, Setting("BCREW_LINKS", "links")] = True
    link_hosts: Annotated[Hosts, Setting("BCREW_LINK_HOSTS", "linkHosts")] = frozenset()
    """Hosts that may be read although their address is private."""

    # Limits
    debate_tokens: Annotated[TokenBudget, Setting("BCREW_DEBATE_TOKENS", "debateTokens")] = 500_000
    workspace_tokens: Annotated[
        TokenBudget, Setting("BCREW_WORKSPACE_TOKENS", "workspaceTokens")
    ] = 3_000_000
    daily_tokens: Annotated[TokenBudget, Setting("BCREW_DAILY_TOKENS", "dailyTokens")] = 10_000_000
    person_debates: Annotated[int, *between(1, 10**6), Setting("BCREW_PERSON_DEBATES")] = 3
    """How many debates one person may have running at once."""
    person_hourly: Annotated[int, *between(1, 10**6), Setting("BCREW_PERSON_HOURLY")] = 10
    """How many debates one person may start in an hour."""
    person_commands: Annotated[int, *between(1, 10**6), Setting("BCREW_PERSON_COMMANDS")] = 20
    """How many chat commands one person may send in a minute."""
    allowed_channels: Annotated[
        ChannelIds, Setting("BCREW_ALLOWED_CHANNELS", if_unset="config.every_channel")
    ] = frozenset()

    # The server
    retention_days: Annotated[
        int | None, *between(1, 36_500), Setting("BCREW_RETENTION_DAYS", if_unset="config.forever")
    ] = None
    health_host: Annotated[Host, Setting("BCREW_HEALTH_HOST")] = "127.0.0.1"
    health_port: Annotated[
        int | None, *between(1, 65_535), Setting("BCREW_HEALTH_PORT", if_unset="config.off")
    ] = None
    redis_url: Annotated[Text | None, Setting("REDIS_URL", if_unset="config.sqlite")] = None
    lease_s: Annotated[Seconds, Setting("BCREW_LEASE_S")] = 8
    slice_s: Annotated[Seconds, Setting("BCREW_SLICE_S")] = 15

    # Chat platforms. Without its prefix, each name is an argument of that adapter's `connect`.
    slack_bot_token: Annotated[
        Token | None, secret("SLACK_BOT_TOKEN", sent_to=["SLACK_API_URL"], platform="slack")
    ] = None
    slack_app_token: Annotated[
        Token | None, secret("SLACK_APP_TOKEN", sent_to=["SLACK_API_URL"], platform="slack")
    ] = None
    slack_api_url: Annotated[
        HttpUrl | None, Setting("SLACK_API_URL", platform="slack", if_unset="config.platform")
    ] = None
    discord_token: Annotated[
        Token | None,
        secret(
            "DISCORD_BOT_TOKEN",
            sent_to=["DISCORD_API_URL", "DISCORD_GATEWAY_URL"],
            platform="discord",
        ),
    ] = None
    discord_api_url: Annotated[
        HttpUrl | None, Setting("DISCORD_API_URL", platform="discord", if_unset="config.platform")
    ] = None
    discord_gateway_url: Annotated[
        WebSocketUrl | None,
        Setting("DISCORD_GATEWAY_URL", platform="discord", if_unset="config.platform"),
    ] = None

    @property
    def model(self) -> ModelRef:
        """The model that speaks: the named one, or else a provider's default."""
        return self.named_model or parse_model(self._provider or "local")

    @property
    def model_is_fallback(self) -> bool:
        """Whether the local model is used only because no model, provider or key is set."""
        return not (self.named_model or self._provider)

    @property
    def access(self) -> dict[str, Access]:
        return {name: self._access(provider) for name, provider in PROVIDERS.items()}

    def _access(self, provider: Provider) -> Access:
        return Access(
            self.value_of(provider.key_setting),
            self.value_of(provider.url_setting),
            extras={it: text for it in provider.extra_settings if (text := self.value_of(it))},
            untrusted_url=provider.url_setting in self.untrusted,
            bad_setting=next(filter(None, map(self.unreadable.get, provider.settings)), ""),
        )

    def value_of(self, name: str) -> Any:
        """By the setting's variable. An empty name, as of a provider with no key, gives None."""
        return getattr(self, SETTINGS[name].field) if name else None

    @property
    def _provider(self) -> str | None:
        return self.default_provider or first_provider_with_key(self.value_of)

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        shown = {it.field for it in SETTINGS.values() if not it.secret and it.name != "REDIS_URL"}
        return [(field, value) for field, value in super().__repr_args__() if field in shown]

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """`Settings(max_turns=3)` reads only its arguments. `Sources` supplies the real sources."""
        return (init_settings,)


def _declared_settings() -> Iterator[Setting]:
    for field, info in Settings.model_fields.items():
        for setting in info.metadata:
            if isinstance(setting, Setting):
                variable = field.upper() if setting.shared else setting.variable
                yield replace(setting, field=field, variable=variable)


SETTINGS = {setting.name: setting for setting in _declared_settings()}


def first_provider_with_key(value_of: Callable[[str], object]) -> str | None:
    keys = {name: it.key_setting for name, it in PROVIDERS.items() if not it.cloud}
    return next((name for name, key in keys.items() if key and value_of(key)), None)


def normalize(name: str) -> str:
    """The same for `maxTurns`, `MAXTURNS` and `max_turns`."""
    return re.sub(r"[\s_-]", "", name).lower()


def find_setting(name: str) -> Setting | None:
    """By its key or its variable, however that is spelt."""
    return _BY_SHORT_NAME.get(_short_name(name))


def closest_setting(name: str, cutoff: float) -> Setting | None:
    """The setting that a misspelt name may mean. `cutoff` is the least similarity, up to 1."""
    close = get_close_matches(_short_name(name), _BY_SHORT_NAME, n=1, cutoff=cutoff)
    return _BY_SHORT_NAME[close[0]] if close else None


def _short_name(name: str) -> str:
    """The same for `providers.openai.apiKey`, `openai.apiKey` and `OPENAI_API_KEY`."""
    return "".join(normalize(name).split(".")[-2:])


_BY_SHORT_NAME = {
    _short_name(spelling): setting
    for setting in SETTINGS.values()
    for name in (setting.variable, setting.key)
    if name
    for spelling in (name, re.sub("^(BCREW_|default)", "", name))
}
