"""Where a provider's requests go and what they carry, worked out from the user's settings."""

import asyncio
import threading
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote, urlsplit

from bcrew_adapters.llm.catalog import PROVIDERS, Access
from bcrew_adapters.llm.errors import RequestError, redact
from bcrew_adapters.urls import is_url
from bcrew_engine.text import one_line
from bcrew_engine.types import Fault

if TYPE_CHECKING:
    from bcrew_adapters.llm.client import Client

# Some servers that check no key still refuse a request without one.
_PLACEHOLDER_KEY = "no-key"
# Two threads that import one package at once can see it half made.
_IMPORTING = threading.Lock()


@dataclass(frozen=True, repr=False)
class Server:
    """Everything that an SDK client is made from."""

    base_url: str
    """With no login and no query."""
    api_key: str
    headers: Mapping[str, str]
    query: Mapping[str, str]
    use_proxy: bool
    extra_body: Mapping[str, object] = field(default_factory=dict)


class Connection:
    """One provider's client, which all of its models share. The SDK is imported on first use."""

    def __init__(
        self, provider: str, access: Access, *, extra_body: Mapping[str, object] | None = None
    ) -> None:
        self._name = provider
        self._provider = PROVIDERS[provider]
        self._key = (access.api_key or "").strip()
        self._extra_body = extra_body or {}
        self._url = (access.base_url or self._provider.base_url).strip().rstrip("/")
        # Both are commonly written the other way.
        if provider == "anthropic":
            self._url = self._url.removesuffix("/v1")
        elif provider == "ollama":
            self._url = self._url.removesuffix("/v1") + "/v1"
        self._client: Client | None = None
        self._opening = asyncio.Lock()

    @property
    def official(self) -> bool:
        """Whether calls go to the provider's own address."""
        return self._url == self._provider.base_url

    async def open(self) -> "Client":
        """Raises `RequestError` if the settings cannot work. Nothing is sent."""
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(self._load, self._server())
            return self._client

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    def fault(self, error: RequestError, model: str) -> Fault:
        """`error` with no secret in it, and with the setting that the user should check."""
        cause, message, setting = error.cause, error.message, self._provider.key_setting
        if cause == "unreachable" and not message:
            message = f"the connection to {urlsplit(self._url).netloc.rpartition('@')[2]} failed"
        elif cause == "bad_key" and setting and not self._key:
            cause = "no_key"
        elif cause == "unknown_model" and self._name == "ollama":
            cause = "not_pulled"
        elif cause == "bad_address":
            setting = self._provider.url_setting
        detail = one_line(redact(one_line(message, 2_000), [self._key]), 200)
        return Fault(cause=cause, model=model, detail=detail, key_setting=error.setting or setting)

    def _server(self) -> Server:
        if self._provider.key_setting and self.official and not self._key:
            raise RequestError("no_key")
        if not (self._key.isascii() and self._key.isprintable()):
            raise RequestError("bad_key", "the key has a character that cannot be sent")
        if not (is_url(self._url, "http") and self._url.isprintable()):
            raise RequestError("bad_address", "it is not an http(s) address")
        url, key = urlsplit(self._url), self._key or _PLACEHOLDER_KEY
        headers = {"Authorization": f"Bearer {key}"}
        if url.username or url.password:
            login = unquote(f"{url.username or ''}:{url.password or ''}")
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        return Server(
            base_url=f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}",
            api_key=key,
            headers=headers,
            query=dict(parse_qsl(url.query)),
            use_proxy=self._provider.api != "local",
            extra_body=self._extra_body,
        )

    def _load(self, server: Server) -> "Client":
        with _IMPORTING:
            if self._provider.api == "messages":
                from bcrew_adapters.llm.anthropic import AnthropicClient

                return AnthropicClient(server)
            from bcrew_adapters.llm.openai import OpenAIClient

            return OpenAIClient(server)


def parse_headers(text: str) -> dict[str, str]:
    """Read one `Name: value` from each line, as the SDKs do."""
    lines = (line.partition(":") for line in text.split("\n"))
    return {name.strip(): value.strip() for name, colon, value in lines if colon}
