"""Anthropic's Messages API, through its SDK. Events are read as in `chat_api`."""

from collections.abc import AsyncGenerator

import anthropic

from bcrew_adapters.llm.failures import read_failure
from bcrew_adapters.llm.wire import Failure, Piece, Request
from bcrew_engine.values import Value


class MessagesApi:
    def __init__(self, api_key: str, base_url: str) -> None:
        self._client = anthropic.AsyncAnthropic(
            api_key=api_key,
            base_url=base_url,
            max_retries=0,
            timeout=None,
            open_telemetry=False,
            http_client=anthropic.DefaultAioHttpClient(),
        )
        # The SDK fills these from the environment, and would send them to any server.
        self._client._custom_headers = {}

    async def stream(self, request: Request) -> AsyncGenerator[Piece]:
        try:
            async with await self._client.post(
                "/v1/messages",
                body=_body(request),
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            ) as events:
                async for event in events:
                    yield _piece(_Event.model_validate(event))
        except anthropic.APIConnectionError:
            raise Failure("unreachable") from None
        except anthropic.APIStatusError as error:
            status = None if error.response.is_success else error.status_code
            raise read_failure(error.body, status, error.response.headers) from None
        except (anthropic.APIError, ValueError):
            raise Failure("invalid", "the stream could not be read") from None

    async def aclose(self) -> None:
        await self._client.close()


def _body(request: Request) -> dict[str, object]:
    prompt = request.prompt
    mark = {"cache_control": {"type": "ephemeral"}} if "cache_marks" in request.options else {}
    content = [
        {"type": "text", "text": prompt.shared, **mark},
        {"type": "text", "text": f"\n\n{prompt.tail}"},
    ]
    body: dict[str, object] = {
        "model": request.model,
        "system": [{"type": "text", "text": prompt.system, **mark}],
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


def _piece(event: _Event) -> Piece:
    delta = event.delta or _Delta()
    usage = (event.message or event).usage or _Usage()
    return Piece(
        text=delta.text,
        thought=delta.thinking,
        finish=delta.stop_reason,
        input_tokens=usage.all_input_tokens,
        cached_tokens=usage.cache_read_input_tokens,
        output_tokens=usage.output_tokens,
    )
