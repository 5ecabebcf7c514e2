"""Chat Completions: OpenAI, Gemini, Ollama and any compatible server.

Events are read into the few fields that we use.
"""

from collections.abc import AsyncGenerator

from bcrew_adapters.llm.endpoint import Endpoint
from bcrew_adapters.llm.wire import Piece, Request
from bcrew_engine.types import Value

_MARKS_KEPT = 20


class ChatApi:
    def __init__(self, api_key: str, base_url: str) -> None:
        self._endpoint = Endpoint(base_url, "/chat/completions", api_key, {})

    def stream(self, request: Request) -> AsyncGenerator[list[Piece]]:
        return self._endpoint.stream(_body(request), _piece)

    async def aclose(self) -> None:
        await self._endpoint.aclose()


def _body(request: Request) -> dict[str, object]:
    options = request.options
    limit = "max_tokens" if "max_tokens" in options else "max_completion_tokens"
    body: dict[str, object] = {
        "model": request.model,
        "messages": _messages(request),
        "stream": True,
        limit: request.output_tokens,
    }
    if "usage" in options:
        body["stream_options"] = {"include_usage": True}
    if "thinking" in options:
        body["reasoning_effort"] = request.thinking
    if "schema" in options:
        schema = {"name": "reply", "strict": True, "schema": request.prompt.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if "cache_key" in options:
        body["prompt_cache_key"] = request.cache_key
    if "cache_marks" in options:
        # The implicit mark would pay to store the tail, which no later call repeats.
        body["prompt_cache_options"] = {"mode": "explicit"}
    return body


def _messages(request: Request) -> list[dict[str, object]]:
    prompt = request.prompt
    system: object = prompt.system
    user: object = f"{prompt.shared}\n\n{prompt.tail}"
    if "cache_marks" in request.options and (blocks := prompt.blocks)[1:]:
        # OpenAI finds a stored prefix only at a mark, so where an earlier call ended has one too.
        *repeated, rest = blocks
        old, new = repeated[:-_MARKS_KEPT], repeated[-_MARKS_KEPT:]
        system = [_cached(prompt.system)]
        user = [*map(_text, old), *map(_cached, new), _text(rest)]
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def _text(text: str) -> dict[str, object]:
    return {"type": "text", "text": text}


def _cached(text: str) -> dict[str, object]:
    return _text(text) | {"prompt_cache_breakpoint": {"mode": "explicit"}}


class _Delta(Value):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(Value):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _PromptDetails(Value):
    cached_tokens: int | None = None


class _Usage(Value):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None

    @property
    def output_tokens(self) -> int | None:
        # Some servers count thinking in the total only.
        if self.total_tokens and self.prompt_tokens:
            return self.total_tokens - self.prompt_tokens
        return self.completion_tokens


class _Chunk(Value):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


_NO_CHOICE, _NO_DELTA, _NO_USAGE = _Choice(), _Delta(), _Usage()


def _piece(event: object) -> Piece:
    chunk = _Chunk.model_validate(event)
    choice = chunk.choices[0] if chunk.choices else _NO_CHOICE
    delta, usage = choice.delta or _NO_DELTA, chunk.usage or _NO_USAGE
    details = usage.prompt_tokens_details
    return Piece(
        text=delta.content or "",
        thought=delta.reasoning or delta.reasoning_content or "",
        finish="refusal" if delta.refusal else choice.finish_reason,
        input_tokens=usage.prompt_tokens,
        cached_tokens=details.cached_tokens if details else None,
        output_tokens=usage.output_tokens,
    )
