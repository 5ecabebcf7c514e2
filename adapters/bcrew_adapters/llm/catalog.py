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
    """None where a second model would have to be loaded: the one that speaks bids too."""
    family: str = ""
    """How the names of its own models begin."""
    key_setting: str = ""
    url_setting: str = ""
    base_url: str = ""
    thinking: tuple[str, ...] = ()
    """The settings that hold its models' thinking down, the strictest first."""
    context_tokens: int = 8_000
    timeout_s: float = 30
    parallel: bool = True
    compact: bool = False
    """Whether its models are usually small."""

    def makes(self, model: str) -> bool:
        return bool(self.family) and model.startswith(f"{self.family}-")


PROVIDERS: Mapping[str, Provider] = {
    "openai": Provider(
        api="chat",
        model="gpt-6.1-terra",
        bid_model="gpt-6-luna",
        family="gpt",
        key_setting="OPENAI_API_KEY",
        url_setting="OPENAI_BASE_URL",
        base_url="https://api.openai.com/v1",
        thinking=("none", "low"),
    ),
    "anthropic": Provider(
        api="messages",
        model="claude-sonnet-5-5",
        bid_model="claude-haiku-5-5",
        family="claude",
        key_setting="ANTHROPIC_API_KEY",
        url_setting="ANTHROPIC_BASE_URL",
        base_url="https://api.anthropic.com",
        thinking=("disabled", "between_tools", "low"),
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
    """The provider's other settings, by their variables' names."""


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
    return found[1].replace(".", "-") if PROVIDERS["anthropic"].makes(found[1]) else found[1]


def _guess(typed: str, model: str) -> str | None:
    families = {provider.family: name for name, provider in PROVIDERS.items() if provider.family}
    if owner := next((families[each] for each in families if typed.startswith(f"{each}-")), None):
        return f"{owner}:{typed}"
    for match in get_close_matches(typed, [*PROVIDERS, *families], n=1):
        provider = families.get(match, match)
        return f"{provider}:{model}" if model else provider
    return None
