"""Chat Completions, through OpenAI's SDK: OpenAI, Gemini, Ollama and any compatible server.

Events are read into the few fields that we use. The SDK's own types take whatever a server sends
unchecked, and cost more to build for every token.
"""

from collections.abc import AsyncGenerator

import aiohttp
import openai

from bcrew_adapters.llm.failures import read_failure
from bcrew_adapters.llm.wire import Failure, Piece, Request
from bcrew_engine.values import Value


class ChatApi:
    def __init__(self, api_key: str, base_url: str) -> None:
        self._client = openai.AsyncOpenAI(
            api_key=api_key,
            base_url=base_url,
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAioHttpClient(),
        )
        # The SDK fills these from the environment, and would send them to any server.
        self._client.admin_api_key = self._client.organization = self._client.project = None
        self._client._custom_headers = {}

    async def stream(self, request: Request) -> AsyncGenerator[Piece]:
        try:
            async with await self._client.post(
                "/chat/completions",
                body=_body(request),
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            ) as chunks:
                async for chunk in chunks:
                    yield _piece(_Chunk.model_validate(chunk))
        # The SDK lets aiohttp's own error through when the answer is not HTTP.
        except (openai.APIConnectionError, aiohttp.ClientError):
            raise Failure("unreachable") from None
        except openai.APIStatusError as error:
            raise read_failure(error.body, error.status_code, error.response.headers) from None
        except openai.APIError as error:
            raise read_failure(error.body, None, {}) from None
        except ValueError:
            raise Failure("invalid", "the stream could not be read") from None

    async def aclose(self) -> None:
        await self._client.close()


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
    if "cache_marks" in request.options:
        system = [_cached(prompt.system)]
        user = [_cached(prompt.shared), {"type": "text", "text": f"\n\n{prompt.tail}"}]
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def _cached(text: str) -> dict[str, object]:
    return {"type": "text", "text": text, "prompt_cache_breakpoint": {"mode": "explicit"}}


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


def _piece(chunk: _Chunk) -> Piece:
    choice = chunk.choices[0] if chunk.choices else _Choice()
    delta, usage = choice.delta or _Delta(), chunk.usage or _Usage()
    details = usage.prompt_tokens_details
    return Piece(
        text=delta.content or "",
        thought=delta.reasoning or delta.reasoning_content or "",
        finish="refusal" if delta.refusal else choice.finish_reason,
        input_tokens=usage.prompt_tokens,
        cached_tokens=details.cached_tokens if details else None,
        output_tokens=usage.output_tokens,
    )
