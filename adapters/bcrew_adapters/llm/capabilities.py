"""Which optional features of a request one model on one server accepts.

No table can know every model, so we ask for what we want and drop what is refused. A feature is
dropped for later calls only once a request without it has been accepted, since the rejection may
have been about something else.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from bcrew_adapters.llm.catalog import PROVIDERS, ModelRef, maker_of, plain_name
from bcrew_adapters.llm.errors import RequestError
from bcrew_engine.llm import ChatMessage, Image, Request, Text
from bcrew_engine.structured import JsonSchema

Feature = Literal["stream", "usage", "schema", "bounds", "cache_key", "cache_marks", "max_tokens"]
"""`bounds` are a schema's limits on numbers and lengths. `max_tokens` is the output limit's older
name in Chat Completions: without that feature, the newer name is used."""

_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "minItems", "maxItems", "uniqueItems"),
)
# How a rejection names what it objects to. The first match wins.
_NAMED_BY: Mapping[Feature | Literal["thinking"], str] = {
    "cache_key": r"prompt_cache_key",
    "cache_marks": r"cache_control|prompt_cache_(breakpoint|options)",
    "usage": r"stream_options|include_usage",
    "thinking": r"think|reasoning|effort",
    "bounds": "|".join(_BOUNDS),
    "schema": r"response.format|output_config|schema|structured|grammar",
    "max_tokens": r"max_completion_tokens",
    "stream": r"\bstream(ing)?\b",
}
_BASIC: frozenset[Feature] = frozenset({"stream", "max_tokens"})
_THINKING_TOKENS = 4_000
_STILL_THINKING = ("minimal", "low")
# Models that refuse their provider's strictest level. Listing one only saves a refused request.
_LEAST_THINKING = {
    "gpt-6.2-sol": "low",
    "claude-sonnet-5-5": "between_tools",
    "claude-sonnet-5-6": "low",
}


@dataclass(frozen=True)
class Attempt:
    """A request, and the form in which it is sent this time."""

    model: str
    request: Request
    full_schema: JsonSchema | None
    features: frozenset[Feature]
    thinking_levels: tuple[str, ...]
    """The first is sent. The others are left to try."""
    always_thinks: bool
    prefers_whole: bool = False
    """The reply is asked for in one piece, although the server could stream it."""

    @property
    def streams(self) -> bool:
        return "stream" in self.features and not self.prefers_whole

    @property
    def thinking(self) -> str | None:
        return self.thinking_levels[0] if self.thinking_levels else None

    @property
    def output_tokens(self) -> int:
        """Thinking counts towards the output limit, so a model that thinks needs room for it."""
        thinks = self.always_thinks or self.thinking in _STILL_THINKING
        return self.request.max_output_tokens + (_THINKING_TOKENS if thinks else 0)

    @property
    def schema(self) -> JsonSchema | None:
        if not self.full_schema or "schema" not in self.features:
            return None
        return self.full_schema if "bounds" in self.features else _without_bounds(self.full_schema)

    @property
    def marks_cache(self) -> bool:
        parts = (part for message in self.request.messages for part in message.parts)
        return "cache_marks" in self.features and any(map(is_marked, parts))

    def uses(self, feature: str) -> bool:
        match feature:
            case "thinking":
                return bool(self.thinking)
            case "schema":
                return bool(self.schema)
            case "bounds":
                return bool(self.schema) and self.schema != _without_bounds(self.schema or {})
        return feature in self.features

    def without(self, feature: str) -> "Attempt":
        if feature == "thinking":
            return replace(self, thinking_levels=self.thinking_levels[1:])
        return replace(self, features=self.features - {feature})


class Capabilities:
    def __init__(self, ref: ModelRef, *, official: bool) -> None:
        """`official` means that the server is the provider's own."""
        self._model = ref.model
        self._official = official
        self._at_maker = official and bool(PROVIDERS[ref.provider].family)
        self._features = _features(ref, official=official)
        self._thinking_levels = _thinking_levels(ref, official=official)
        self.always_thinks = False

    def first_attempt(
        self, request: Request, schema: JsonSchema | None, *, crowded: bool = False
    ) -> Attempt:
        """Nobody watches a structured reply arrive, so a `crowded` process does not stream it.

        That is only at a model maker's own address. Another server may take only streams, cut a
        silent connection, or ignore the output limit.
        """
        return Attempt(
            self._model,
            request,
            schema,
            self._features,
            self._thinking_levels,
            self.always_thinks,
            prefers_whole=crowded and bool(schema) and self._at_maker,
        )

    def next_attempt(self, failed: Attempt, error: RequestError) -> Attempt | None:
        """A plainer attempt, if `failed` may have been refused for an optional feature."""
        # Some servers answer 500 to a field that fails their validation.
        if error.status not in (400, 422, 500, 501) or error.cause not in ("refused", "busy"):
            return None
        for feature, pattern in _NAMED_BY.items():
            if failed.uses(feature) and re.search(pattern, error.message, re.IGNORECASE):
                return failed.without(feature)
        if error.cause == "busy":
            return None
        # The server did not say what it objects to, so go by what is most often refused.
        for feature in ("bounds", "schema"):
            if failed.uses(feature):
                return failed.without(feature)
        if extras := [it for it in (*failed.features - _BASIC, "thinking") if failed.uses(it)]:
            return replace(failed, features=failed.features - set(extras), thinking_levels=())
        return failed.without("stream") if failed.uses("stream") and not self._official else None

    def with_other_thinking(self, failed: Attempt, error: RequestError) -> Attempt | None:
        """The next level of thinking, if the server refused this one by name."""
        named = re.search(_NAMED_BY["thinking"], error.message, re.IGNORECASE)
        refused = error.cause == "refused" and error.status and failed.thinking
        return failed.without("thinking") if refused and named else None

    def note_accepted(self, attempt: Attempt) -> None:
        self._features &= attempt.features
        self._thinking_levels = min(self._thinking_levels, attempt.thinking_levels, key=len)


def is_marked(part: Text | Image) -> bool:
    return isinstance(part, Text) and part.cache


def nonblank_parts(message: ChatMessage) -> list[Text | Image]:
    """Providers refuse a blank text block, so a blank part is joined to the text after it."""
    parts: list[Text | Image] = []
    blank = ""
    for part in message.parts:
        if isinstance(part, Image):
            parts.append(part)
        elif part.text.strip():
            parts.append(Text(blank + part.text, part.cache) if blank else part)
            blank = ""
        else:
            blank += part.text
    return parts


def _features(ref: ModelRef, *, official: bool) -> frozenset[Feature]:
    if PROVIDERS[ref.provider].api == "messages":
        return frozenset({"stream", "schema", "cache_marks"})
    common: frozenset[Feature] = frozenset({"stream", "schema", "usage"})
    if official and ref.provider == "openai":
        return common | {"cache_key", "cache_marks"}
    if ref.provider == "azure":
        return common
    if official and ref.provider == "google":
        return common | {"max_tokens"}
    return common | {"max_tokens", "bounds"}


def _thinking_levels(ref: ModelRef, *, official: bool) -> tuple[str, ...]:
    provider, name = PROVIDERS[ref.provider], plain_name(ref.model)
    levels = provider.thinking
    if not official and not name.startswith(provider.family):
        # A router serves other makers' models, and translates `reasoning_effort` for them.
        maker = PROVIDERS.get(maker_of(name) or "")
        if not maker or provider.api != "chat":
            return ()
        levels = maker.thinking if maker.api == "chat" else levels
    least = _LEAST_THINKING.get(name)
    return levels[levels.index(least) :] if least in levels else levels


def _without_bounds(node: JsonSchema) -> JsonSchema:
    node = {key: value for key, value in node.items() if key not in _BOUNDS}
    if "items" in node:
        node["items"] = _without_bounds(node["items"])
    if "anyOf" in node:
        node["anyOf"] = [_without_bounds(it) for it in node["anyOf"]]
    if "properties" in node:
        node["properties"] = {name: _without_bounds(it) for name, it in node["properties"].items()}
    return node
