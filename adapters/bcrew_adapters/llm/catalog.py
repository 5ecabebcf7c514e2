"""The providers, their default models, and how a model is named."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal

from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line


@dataclass(frozen=True, kw_only=True)
class Provider:
    api: Literal["chat", "messages", "local"]
    """Chat Completions, Anthropic's Messages, or a model in our own process."""
    model: str
    bid_model: str | None = None
    """A cheaper model. Where there is none, the one that speaks also bids."""
    family: str = ""
    """How the names of its own models begin."""
    key_setting: str = ""
    token_setting: str = ""
    """The variable of a bearer token, which is used if there is no key."""
    url_setting: str = ""
    extra_settings: tuple[str, ...] = ()
    """Its other variables, the token's included."""
    cloud: bool = False
    """It is used only when it is named, since other programs set the same variables."""
    base_url: str = ""
    thinking: tuple[str, ...] = ()
    """The levels that limit its models' thinking, the strictest first."""
    context_tokens: int = 8_000
    timeout_s: float = 30
    parallel: bool = True
    compact: bool = False
    """Whether its models are usually small."""
    searches: bool = False
    """Whether we can use its web search."""

    @property
    def settings(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.key_setting, self.url_setting, *self.extra_settings)))


_CLAUDE_THINKING = ("disabled", "between_tools", "low")
PROVIDERS: Mapping[str, Provider] = {
    "openai": Provider(
        api="chat",
        model="gpt-6.1-terra",
        bid_model="gpt-6-luna",
        family="gpt",
        key_setting="OPENAI_API_KEY",
        url_setting="OPENAI_BASE_URL",
        extra_settings=("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS"),
        base_url="https://api.openai.com/v1",
        searches=True,
        thinking=("none", "low"),
    ),
    "anthropic": Provider(
        api="messages",
        model="claude-sonnet-5-5",
        bid_model="claude-haiku-5-5",
        family="claude",
        key_setting="ANTHROPIC_API_KEY",
        token_setting="ANTHROPIC_AUTH_TOKEN",
        url_setting="ANTHROPIC_BASE_URL",
        extra_settings=(
            *("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_WORKSPACE_ID", "ANTHROPIC_CUSTOM_HEADERS"),
            *("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"),
        ),
        base_url="https://api.anthropic.com",
        searches=True,
        thinking=_CLAUDE_THINKING,
    ),
    "google": Provider(
        api="chat",
        model="gemini-3.8-flash",
        bid_model="gemini-3.5-flash-lite",
        family="gemini",
        key_setting="GEMINI_API_KEY",
        url_setting="GEMINI_BASE_URL",
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        thinking=("minimal", "low"),
    ),
    "ollama": Provider(
        api="chat",
        model="gemma4",
        url_setting="OLLAMA_BASE_URL",
        base_url="http://localhost:11434/v1",
        thinking=("none", "low"),
        # It silently truncates to a context that is often 4,096 tokens, the reply included.
        context_tokens=3_000,
        # It loads the model on the first call, and answers one call at a time.
        timeout_s=120,
        parallel=False,
        compact=True,
    ),
    "local": Provider(api="local", model="auto", compact=True),
    "azure": Provider(
        api="chat",
        model="gpt-6.1-terra",
        cloud=True,
        key_setting="AZURE_OPENAI_API_KEY",
        token_setting="AZURE_OPENAI_AD_TOKEN",
        url_setting="AZURE_OPENAI_ENDPOINT",
        extra_settings=("AZURE_OPENAI_AD_TOKEN", "OPENAI_API_VERSION"),
        thinking=("none", "low"),
    ),
    "bedrock": Provider(
        api="messages",
        model="global.anthropic.claude-sonnet-5-5",
        bid_model="global.anthropic.claude-haiku-5-5",
        cloud=True,
        key_setting="AWS_BEARER_TOKEN_BEDROCK",
        url_setting="ANTHROPIC_BEDROCK_BASE_URL",
        extra_settings=(
            *("AWS_REGION", "AWS_PROFILE"),
            *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
        ),
        thinking=_CLAUDE_THINKING,
    ),
    "vertex": Provider(
        api="messages",
        model="claude-sonnet-5-5",
        bid_model="claude-haiku-5-5",
        cloud=True,
        url_setting="ANTHROPIC_VERTEX_BASE_URL",
        extra_settings=(
            "CLOUD_ML_REGION",
            "ANTHROPIC_VERTEX_PROJECT_ID",
            "GOOGLE_APPLICATION_CREDENTIALS",
        ),
        thinking=_CLAUDE_THINKING,
    ),
}


@dataclass(frozen=True)
class ModelRef:
    provider: str
    model: str

    def __str__(self) -> str:
        return f"{self.provider}:{self.model}"


@dataclass(frozen=True)
class Access:
    """What the user has set for one provider."""

    api_key: str | None = field(default=None, repr=False)
    base_url: str | None = None
    extras: Mapping[str, str] = field(default_factory=dict, repr=False, kw_only=True)
    """Those of its `extra_settings` that are set."""
    untrusted_url: bool = field(default=False, kw_only=True, compare=False)
    """The address may be another project's, so it must not be sent this machine's credentials."""
    bad_setting: str = field(default="", kw_only=True)
    """One of its settings whose value could not be read. The provider is then never called."""


def base_url(provider: str, access: Access) -> str:
    """The user's address for a provider, or else its own. Empty for a cloud that has none set."""
    url = (access.base_url or PROVIDERS[provider].base_url).strip().rstrip("/")
    # People paste the address of the call itself, and add or leave out `/v1`.
    url = re.sub(r"(/chat/completions|(?<=/v1)/messages)$", "", url)
    if provider == "anthropic":
        return url.removesuffix("/v1")
    return url.removesuffix("/v1") + "/v1" if provider == "ollama" else url


def cheap_model(main: ModelRef, access: Access) -> ModelRef:
    """The provider's cheap model, or `main` on another server, which need not have that one."""
    provider = PROVIDERS[main.provider]
    if provider.bid_model and base_url(main.provider, access) == provider.base_url:
        return ModelRef(main.provider, provider.bid_model)
    return main


def parse_model(text: str) -> ModelRef:
    """Read `provider:model`, or a bare provider for its default model."""
    provider, model = split_model(text)
    if provider in PROVIDERS:
        return ModelRef(provider, model or PROVIDERS[provider].model)
    name = one_line(provider, 60)
    if guess := _guess(provider, model):
        raise BadInput("models.misspelt_provider", name=name, guess=guess)
    raise BadInput("models.unknown_provider", name=name, providers=", ".join(PROVIDERS))


def split_model(text: str) -> tuple[str, str]:
    """Only the first colon splits: `ollama:gemma4:12b` has one in the model's name."""
    provider, _, model = text.partition(":")
    return provider.strip().lower(), model.strip()


def plain_name(model: str) -> str:
    """The maker's own name for a model that a router or a cloud has renamed.

    `anthropic/claude-sonnet-5.5` and `us.anthropic.claude-sonnet-5-5-v1:0` are `claude-sonnet-5-5`.
    """
    families = "|".join(it.family for it in PROVIDERS.values() if it.family)
    found = re.search(rf"(?:^|[/.])((?:{families})-[^/:@]+?)(?:(?:-v\d+)?[:@][^/]*)?$", model)
    if not found:
        return model
    return found[1].replace(".", "-") if maker_of(found[1]) == "anthropic" else found[1]


def maker_of(plain: str) -> str | None:
    """The provider whose own model has this plain name."""
    makers = (name for name, it in PROVIDERS.items() if it.family)
    return next((name for name in makers if plain.startswith(f"{PROVIDERS[name].family}-")), None)


def _guess(typed: str, model: str) -> str | None:
    families = {provider.family: name for name, provider in PROVIDERS.items() if provider.family}
    if owner := maker_of(typed):
        return f"{owner}:{typed}"
    for match in get_close_matches(typed, [*PROVIDERS, *families], n=1):
        provider = families.get(match, match)
        return f"{provider}:{model}" if model else provider
    return None
