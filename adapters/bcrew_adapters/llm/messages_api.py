"""Anthropic's Messages API. Events are read into the few fields that we use."""

from collections.abc import AsyncGenerator

from bcrew_adapters.llm.endpoint import Endpoint
from bcrew_adapters.llm.wire import Piece, Request
from bcrew_engine.types import Value


class MessagesApi:
    def __init__(self, api_key: str, base_url: str) -> None:
        headers = {"Anthropic-Version": "2026-10-21"}
        self._endpoint = Endpoint(base_url, "/v1/messages", api_key, headers)

    def stream(self, request: Request) -> AsyncGenerator[list[Piece]]:
        return self._endpoint.stream(_body(request), _piece)

    async def aclose(self) -> None:
        await self._endpoint.aclose()


def _body(request: Request) -> dict[str, object]:
    prompt = request.prompt
    system: dict[str, object] = {"type": "text", "text": prompt.system}
    content: list[dict[str, object]] = [{"type": "text", "text": text} for text in prompt.blocks]
    if "cache_marks" in request.options and content[1:]:
        # Anthropic looks back from a mark, block by block, for where an earlier call ended.
        system["cache_control"] = content[-2]["cache_control"] = {"type": "ephemeral"}
    body: dict[str, object] = {
        "model": request.model,
        "system": [system],
        "messages": [{"role": "user", "content": content}],
        "stream": True,
        "max_tokens": request.output_tokens,
    }
    output: dict[str, object] = {}
    if request.thinking == "low":
        output["effort"] = "low"
    elif request.thinking:
        body["thinking"] = {"type": request.thinking}
    if "schema" in request.options:
        output["format"] = {"type": "json_schema", "schema": prompt.schema}
    return body | {"output_config": output} if output else body


class _Usage(Value):
    input_tokens: int | None = None
    """Only those that were neither read from the cache nor written to it."""
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int | None = None

    @property
    def all_input_tokens(self) -> int:
        counts = (self.input_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens)
        return sum(count or 0 for count in counts)


class _Message(Value):
    usage: _Usage | None = None


class _Delta(Value):
    text: str = ""
    thinking: str = ""
    stop_reason: str | None = None


class _Event(Value):
    message: _Message | None = None
    delta: _Delta | None = None
    usage: _Usage | None = None


_NO_DELTA, _NO_USAGE = _Delta(), _Usage()


def _piece(fields: object) -> Piece:
    event = _Event.model_validate(fields)
    delta = event.delta or _NO_DELTA
    usage = (event.message or event).usage or _NO_USAGE
    return Piece(
        text=delta.text,
        thought=delta.thinking,
        finish=delta.stop_reason,
        input_tokens=usage.all_input_tokens,
        cached_tokens=usage.cache_read_input_tokens,
        output_tokens=usage.output_tokens,
    )
