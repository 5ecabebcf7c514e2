"""Chat Completions on OpenAI's SDK: for OpenAI, Azure, Gemini, Ollama and any compatible server."""

import re
from base64 import b64encode

import httpx2
import openai

from bcrew_adapters.llm.capabilities import Attempt, is_marked, nonblank_parts
from bcrew_adapters.llm.client import Client, Json, http_client, omitting_inherited
from bcrew_adapters.llm.errors import server_error
from bcrew_adapters.llm.remote import Delta
from bcrew_adapters.llm.servers import Server
from bcrew_engine.llm import Image, Text

_FROM_ENVIRONMENT = ("authorization", "openai-organization", "openai-project")
_MARKS_KEPT = 20
_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


class OpenAIClient(Client):
    def __init__(self, server: Server) -> None:
        super().__init__(openai.APIConnectionError)
        self._extra_body = server.extra_body
        self._sdk = _sdk_client(server)
        # Given with each request, since those outrank whatever the SDK found in the environment.
        self._headers = dict.fromkeys(_FROM_ENVIRONMENT, openai.omit) | omitting_inherited(
            "OPENAI_CUSTOM_HEADERS", openai.omit, server.headers
        )

    def request_for(self, attempt: Attempt) -> tuple[str, Json]:
        return "/chat/completions", {**_body(attempt), **self._extra_body}

    async def post(self, path: str, body: Json) -> httpx2.Response:
        # `chat.completions.create` would walk the body against its types. A test does that instead.
        try:
            response = await self._sdk.post(
                path,
                body=body,
                cast_to=httpx2.Response,
                stream=True,
                options={"headers": self._headers},
            )
        except openai.APIStatusError as error:
            raise server_error(error.body, error.status_code, error.response.headers) from None
        return response

    def read_event(self, event: Json) -> Delta:
        choice: Json = (event.get("choices") or [{}])[0]
        message = choice.get("delta") or choice.get("message") or {}
        content, thinking = message.get("content") or "", ""
        if isinstance(content, list):
            thinking = _text_in([part.get("thinking") for part in content])
        text = _text_in(content)
        thinking = thinking or message.get("reasoning") or message.get("reasoning_content") or ""
        finish = "refusal" if message.get("refusal") else choice.get("finish_reason")
        if not (usage := event.get("usage")):
            return Delta(text, thinking, finish)
        prompt, total = usage.get("prompt_tokens") or 0, usage.get("total_tokens")
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        # Some servers count thinking in the total only.
        output = total - prompt if total and prompt else usage.get("completion_tokens") or 0
        return Delta(text, thinking, finish, prompt, cached, output)

    async def aclose(self) -> None:
        await self._sdk.close()


def _sdk_client(server: Server) -> openai.AsyncOpenAI:
    options: Json = {
        "admin_api_key": "",
        "default_query": server.query,
        "http_client": http_client(openai.DefaultAioHttpClient, server),
        "max_retries": 0,
        "timeout": None,
    }
    if server.provider != "azure":
        return openai.AsyncOpenAI(api_key=server.key, base_url=server.base_url, **options)
    # People paste the resource's address, or any longer one that Azure's portal shows.
    resource = re.sub(r"(?<!/)/openai(/.*)?$", "", server.base_url)
    version = server.settings.get("OPENAI_API_VERSION") or server.query.get("api-version")
    if not version:
        # Azure's v1 API has the same paths as OpenAI's own.
        return openai.AsyncOpenAI(api_key=server.key, base_url=f"{resource}/openai/v1", **options)
    options["api_key" if "api-key" in server.headers else "azure_ad_token"] = server.key
    return openai.AsyncAzureOpenAI(azure_endpoint=resource, api_version=version, **options)


def _body(attempt: Attempt) -> Json:
    features = attempt.features
    limit = "max_tokens" if "max_tokens" in features else "max_completion_tokens"
    body: Json = {
        "model": attempt.model,
        "messages": _messages(attempt),
        limit: attempt.output_tokens,
    }
    if attempt.streams:
        body["stream"] = True
        if "usage" in features:
            body["stream_options"] = {"include_usage": True}
    if attempt.thinking:
        body["reasoning_effort"] = attempt.thinking
    if schema := attempt.schema:
        named = {"name": "reply", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    if "cache_key" in features and attempt.request.cache_key:
        body["prompt_cache_key"] = attempt.request.cache_key
    if "cache_marks" in features:
        # The implicit mark would pay to store the end of the prompt, which no later call repeats.
        body["prompt_cache_options"] = {"mode": "explicit"}
    return body


def _messages(attempt: Attempt) -> list[Json]:
    """Content is a plain string where it can be, since every server accepts that."""
    request, marks = attempt.request, attempt.marks_cache
    messages: list[Json] = []
    if request.system.strip():
        system = [_block(Text(request.system)) | _MARK] if marks else request.system
        messages.append({"role": "system", "content": system})
    marked: list[Json] = []
    for message in request.messages:
        content: str | list[Json] = message.text
        if marks or any(isinstance(part, Image) for part in message.parts):
            parts = nonblank_parts(message)
            content = [_block(part) for part in parts]
            marked += [it for it, part in zip(content, parts, strict=True) if is_marked(part)]
        messages.append({"role": message.role, "content": content})
    # OpenAI finds a stored prefix only at a mark, so the places where earlier calls ended need one.
    for block in marked[-_MARKS_KEPT:] if marks else ():
        block |= _MARK
    return messages


def _block(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    url = f"data:{part.media_type};base64,{b64encode(part.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _text_in(content: object) -> str:
    """Mistral sends content as a list of parts, and a thinking part holds a list of its own."""
    match content:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case list():
            return "".join(map(_text_in, content))
    return ""
