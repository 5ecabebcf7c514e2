"""The Messages API on Anthropic's SDK: for Anthropic, Bedrock, Vertex and any compatible server."""

import os
from base64 import b64encode
from collections.abc import Awaitable, Callable
from typing import Any

import anthropic
import httpx2

from bcrew_adapters.llm.capabilities import Attempt, is_marked, nonblank_parts
from bcrew_adapters.llm.client import Client, Json, T, http_client, omitting_inherited
from bcrew_adapters.llm.errors import RequestError, server_error
from bcrew_adapters.llm.remote import Delta
from bcrew_adapters.llm.servers import Server
from bcrew_engine.llm import Image, Text

_SdkClient = (
    anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex
)
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_MARK = {"cache_control": {"type": "ephemeral"}}
# `input_tokens` counts only those that were neither read from the cache nor written to it.
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicClient(Client):
    def __init__(self, server: Server) -> None:
        super().__init__(anthropic.APIConnectionError)
        self._signs_in = server.key is None
        self._sdk = _sdk_client(server)

    def request_for(self, attempt: Attempt) -> tuple[str, Json]:
        return "/v1/messages", _body(attempt)

    async def post(self, path: str, body: Json) -> httpx2.Response:
        try:
            response = await self._sdk.post(path, body=body, cast_to=httpx2.Response, stream=True)
        except anthropic.APIStatusError as error:
            raise server_error(error.body, error.status_code, error.response.headers) from None
        except Exception as error:
            if not self._signs_in or isinstance(error, anthropic.APIConnectionError):
                raise
            # Each cloud's credential library has errors of its own.
            raise RequestError("no_login", str(error)) from None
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


def _sdk_client(server: Server) -> _SdkClient:
    options: Json = {
        "base_url": server.base_url or None,
        "default_headers": omitting_inherited(
            "ANTHROPIC_CUSTOM_HEADERS", anthropic.omit, server.headers
        ),
        "default_query": server.query,
        "http_client": http_client(anthropic.DefaultAioHttpClient, server),
        "max_retries": 0,
        "timeout": None,
        "open_telemetry": False,
    }
    if server.provider == "bedrock":
        return _bedrock(server, options)
    if server.provider == "vertex":
        return _vertex(server, options)
    profile = None if server.key else server.settings.get("ANTHROPIC_PROFILE")
    try:
        return anthropic.AsyncAnthropic(api_key=server.key, profile=profile, **options)
    except anthropic.AnthropicError as error:
        raise RequestError("no_login", str(error)) from None


def _bedrock(server: Server, options: Json) -> anthropic.AsyncAnthropicBedrock:
    from botocore.exceptions import BotoCoreError

    setting = server.settings.get
    try:
        # With any middleware, the SDK turns AWS's binary frames into server-sent events.
        client = anthropic.AsyncAnthropicBedrock(
            aws_region=setting("AWS_REGION") or _profile_region(setting("AWS_PROFILE")),
            middleware=[_pass_on],
            **options,
        )
    except (ValueError, BotoCoreError):
        raise RequestError("bad_setting", setting="AWS_REGION") from None
    # Given no key, the constructor takes the environment's, which this address may not be sent.
    client.api_key = server.key
    client.aws_profile = setting("AWS_PROFILE")
    client.aws_access_key = setting("AWS_ACCESS_KEY_ID")
    client.aws_secret_key = setting("AWS_SECRET_ACCESS_KEY")
    client.aws_session_token = setting("AWS_SESSION_TOKEN")
    return client


def _profile_region(profile: str | None) -> str | None:
    import boto3

    region: str | None = boto3.Session(profile_name=profile).region_name
    return region


async def _pass_on(request: T, call_next: Callable[[T], Awaitable[Any]]) -> Any:
    return await call_next(request)


def _vertex(server: Server, options: Json) -> anthropic.AsyncAnthropicVertex:
    from google.oauth2.service_account import Credentials

    setting, variable = server.settings.get, "GOOGLE_APPLICATION_CREDENTIALS"
    if not (project := setting("ANTHROPIC_VERTEX_PROJECT_ID")):
        raise RequestError("bad_setting", setting="ANTHROPIC_VERTEX_PROJECT_ID")
    # Google's library reads only the environment. From `.env` we take just a service account's key,
    # since other kinds of file can tell the library to read a local secret and send it anywhere.
    if (path := setting(variable)) and path != os.environ.get(variable):
        try:
            load: Callable[..., object] = Credentials.from_service_account_file
            options["credentials"] = load(path, scopes=[_GOOGLE_SCOPE])
        except (OSError, ValueError, AttributeError):
            raise RequestError("bad_setting", setting=variable) from None
    region = setting("CLOUD_ML_REGION", "global")
    return anthropic.AsyncAnthropicVertex(region=region, project_id=project, **options)


def _body(attempt: Attempt) -> Json:
    request, marks = attempt.request, attempt.marks_cache
    body: Json = {
        "model": attempt.model,
        "messages": _messages(attempt),
        "max_tokens": attempt.output_tokens,
    }
    if request.system.strip():
        body["system"] = [_block(Text(request.system)) | (_MARK if marks else {})]
    if attempt.streams:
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
