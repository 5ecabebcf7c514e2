"""The Messages API on Anthropic's SDK: for Anthropic, Bedrock, Vertex and any compatible server."""

from base64 import b64encode

import anthropic
import httpx2

from bcrew_adapters.llm.capabilities import Attempt, is_marked, nonblank_parts
from bcrew_adapters.llm.client import Client, Json, http_client, omitting_inherited
from bcrew_adapters.llm.errors import connection_error, server_error
from bcrew_adapters.llm.remote import Delta
from bcrew_adapters.llm.servers import Server
from bcrew_engine.llm import Image, Text

_MARK = {"cache_control": {"type": "ephemeral"}}
# `input_tokens` counts only those that were neither read from the cache nor written to it.
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicClient(Client):
    def __init__(self, server: Server) -> None:
        headers = omitting_inherited("ANTHROPIC_CUSTOM_HEADERS", anthropic.omit, server.headers)
        self._sdk = anthropic.AsyncAnthropic(
            api_key=server.api_key,
            base_url=server.base_url,
            default_headers=headers,  # type: ignore[arg-type]
            default_query=server.query,
            http_client=http_client(anthropic.DefaultAioHttpClient, server),
            max_retries=0,
            timeout=None,
            open_telemetry=False,
        )

    async def post(self, attempt: Attempt) -> httpx2.Response:
        try:
            response = await self._sdk.post(
                "/v1/messages", body=_body(attempt), cast_to=httpx2.Response, stream=True
            )
        except anthropic.APIStatusError as error:
            raise server_error(error.body, error.status_code, error.response.headers) from None
        except anthropic.APIConnectionError as error:
            raise connection_error(error) from None
        return response

    def read_event(self, event: Json) -> Delta:
        if event.get("type") == "message_stop":
            return Delta(finish="stop")
        delta = event.get("delta")
        blocks = [delta] if delta else event.get("content") or []
        usage = (event.get("message") or event).get("usage") or {}
        return Delta(
            text="".join(block.get("text") or "" for block in blocks),
            thinking="".join(block.get("thinking") or "" for block in blocks),
            finish=(delta or event).get("stop_reason"),
            input_tokens=sum(usage.get(count) or 0 for count in _INPUT_COUNTS),
            cached_tokens=usage.get("cache_read_input_tokens") or 0,
            output_tokens=usage.get("output_tokens") or 0,
        )

    async def aclose(self) -> None:
        await self._sdk.close()


def _body(attempt: Attempt) -> Json:
    request, marks = attempt.request, attempt.marks_cache
    body: Json = {
        "model": attempt.model,
        "messages": _messages(attempt),
        "max_tokens": attempt.output_tokens,
    }
    if request.system.strip():
        body["system"] = [_block(Text(request.system)) | (_MARK if marks else {})]
    if "stream" in attempt.features:
        body["stream"] = True
    output: Json = {}
    if attempt.thinking == "low":
        output["effort"] = "low"
    elif attempt.thinking:
        body["thinking"] = {"type": attempt.thinking}
    if schema := attempt.schema:
        output["format"] = {"type": "json_schema", "schema": schema}
    return body | {"output_config": output} if output else body


def _messages(attempt: Attempt) -> list[Json]:
    messages: list[Json] = []
    marked: list[Json] = []
    for message in attempt.request.messages:
        parts = nonblank_parts(message)
        content = [_block(part) for part in parts]
        marked += [it for it, part in zip(content, parts, strict=True) if is_marked(part)]
        messages.append({"role": message.role, "content": content})
    if marked and attempt.marks_cache:
        # Anthropic looks back from a mark, block by block, for where an earlier call ended.
        marked[-1] |= _MARK
    return messages


def _block(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    data = b64encode(part.data).decode()
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": part.media_type, "data": data},
    }
