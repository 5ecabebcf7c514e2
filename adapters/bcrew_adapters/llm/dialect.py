"""Which optional parts of a request one model on one server takes.

No table can know every model, so we ask for what we want and give up what is refused. What a
server takes is remembered only once a request without the refused part has been accepted: a
rejection that was about something else must not cost us a feature for good.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from bcrew_adapters.llm.catalog import PROVIDERS, ModelRef
from bcrew_adapters.llm.wire import Failure, Option, Request
from bcrew_engine.prompt import Prompt

_THINKING_TOKENS = 4_000
_STILL_THINKING = ("minimal", "low")
# Known exceptions to a provider's strictest setting. Listing one only saves a refused request.
_LEAST_THINKING = {
    "gpt-6.2-sol": "low",
    "claude-sonnet-5-5": "between_tools",
    "claude-sonnet-5-6": "low",
}
_NAMED_BY: Mapping[Option, str] = {
    "cache_key": r"prompt_cache_key",
    "cache_marks": r"cache_control|prompt_cache_(breakpoint|options)",
    "usage": r"stream_options|include_usage",
    "thinking": r"think|reasoning|effort",
    "schema": r"response.format|output_config|schema|structured|grammar",
    "max_tokens": r"max_completion_tokens",
}


class Dialect:
    def __init__(self, ref: ModelRef, *, official: bool) -> None:
        self._model = ref.model
        self._options = _options(ref, official=official)
        self._all_settings = self._settings = _thinking_settings(ref, official=official)
        self._thinks = False

    def request(self, prompt: Prompt, cache_key: str) -> Request:
        options = self._options if prompt.schema else self._options - {"schema"}
        return self._with(Request(self._model, prompt, cache_key, options, None, 0), self._settings)

    def plainer(self, request: Request, failure: Failure) -> Request | None:
        """What to send in place of a request that may have been refused for an optional part."""
        # Some servers answer 500 to a field that fails their validation.
        if failure.status not in (400, 422, 500, 501) or failure.cause not in ("refused", "busy"):
            return None
        for option, words in _NAMED_BY.items():
            if option in request.options and re.search(words, failure.said, re.IGNORECASE):
                return self._without(request, option)
        if failure.cause == "busy" or request.options <= {"max_tokens"}:
            return None
        if "schema" in request.options:
            return self._without(request, "schema")
        return self._with(replace(request, options=request.options & {"max_tokens"}), ())

    def accepted(self, request: Request) -> None:
        self._options &= request.options if request.prompt.schema else request.options | {"schema"}
        if request.thinking in (*self._settings, None):
            self._settings = _from(self._settings, request.thinking)

    def thinks_anyway(self) -> None:
        self._thinks = True

    def _without(self, request: Request, option: Option) -> Request:
        settings = _from(self._all_settings, request.thinking)
        if option == "thinking":
            return self._with(request, settings[1:])
        return self._with(replace(request, options=request.options - {option}), settings)

    def _with(self, request: Request, settings: tuple[str, ...]) -> Request:
        """Use the strictest of `settings`. Thinking counts in the output limit, so leave room."""
        thinking = settings[0] if settings else None
        room = _THINKING_TOKENS if self._thinks or thinking in _STILL_THINKING else 0
        return replace(
            request,
            options=request.options | {"thinking"} if thinking else request.options - {"thinking"},
            thinking=thinking,
            output_tokens=request.prompt.max_output_tokens + room,
        )


def _options(ref: ModelRef, *, official: bool) -> frozenset[Option]:
    if PROVIDERS[ref.provider].api == "messages":
        return frozenset({"schema", "cache_marks"})
    if ref.provider == "openai" and official:
        return frozenset({"schema", "usage", "cache_key", "cache_marks"})
    return frozenset({"schema", "usage", "max_tokens"})


def _thinking_settings(ref: ModelRef, *, official: bool) -> tuple[str, ...]:
    provider = PROVIDERS[ref.provider]
    if not official and not ref.model.startswith(provider.family):
        return ()
    return _from(provider.thinking, _LEAST_THINKING.get(ref.model)) or provider.thinking


def _from(settings: tuple[str, ...], first: str | None) -> tuple[str, ...]:
    return settings[settings.index(first) :] if first in settings else ()
