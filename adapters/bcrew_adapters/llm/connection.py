"""One provider's address and key, and the client that all of its models share."""

import asyncio
import threading
from urllib.parse import urlsplit

from bcrew_adapters.llm.catalog import PROVIDERS, Access, ModelRef
from bcrew_adapters.llm.failures import redact
from bcrew_adapters.llm.wire import Api, Failure
from bcrew_adapters.urls import is_url
from bcrew_engine.errors import ModelError
from bcrew_engine.text import one_line
from bcrew_engine.types import Fault

# Some servers that check no key still refuse a request without one.
_PLACEHOLDER_KEY = "no-key"
# Two threads that import one package at once can see it half made.
_IMPORTING = threading.Lock()


class Connection:
    def __init__(self, provider: str, access: Access) -> None:
        self._provider = PROVIDERS[provider]
        self._key = (access.api_key or "").strip()
        self._url = (access.base_url or self._provider.base_url).strip().rstrip("/")
        # Both are commonly written the other way.
        if provider == "anthropic":
            self._url = self._url.removesuffix("/v1")
        elif provider == "ollama":
            self._url = self._url.removesuffix("/v1") + "/v1"
        self._api: Api | None = None
        self._opening = asyncio.Lock()

    @property
    def official(self) -> bool:
        """Whether calls go to the provider's own address."""
        return self._url == self._provider.base_url

    async def open(self) -> Api:
        """Raise `Failure` if the key or the address cannot work. Nothing is sent."""
        async with self._opening:
            if self._api is None:
                self._check()
                try:
                    self._api = await asyncio.to_thread(self._load)
                except ValueError:
                    raise self._bad_address() from None
                except OSError:
                    said = "no certificate could be read from SSL_CERT_FILE"
                    raise Failure("unreachable", said) from None
            return self._api

    async def aclose(self) -> None:
        api, self._api = self._api, None
        if api:
            await api.aclose()

    def error(self, failure: Failure, model: ModelRef, *, waited_s: float = 0) -> ModelError:
        """Make `failure` safe to store and show."""
        said = failure.said
        if failure.cause == "unreachable" and not said:
            said = f"the connection to {urlsplit(self._url).netloc.rpartition('@')[2]} failed"
        keyless = failure.cause == "bad_key" and not self._key and self._provider.key_setting
        fault = Fault(
            cause="no_key" if keyless else failure.cause,
            model=str(model),
            detail=one_line(redact(one_line(said, 2_000), self._key), 200),
            key_setting=self._provider.key_setting,
            waited_s=waited_s,
        )
        return ModelError(fault, retry_after_s=failure.retry_after_s)

    def _check(self) -> None:
        if self._provider.key_setting and self.official and not self._key:
            raise Failure("no_key")
        if not (self._key.isascii() and self._key.isprintable()):
            raise Failure("bad_key", "the key has a character that cannot be sent")
        if not (is_url(self._url, "http") and self._url.isprintable()):
            raise self._bad_address()

    def _bad_address(self) -> Failure:
        return Failure("unreachable", f"{self._provider.url_setting} is not an http(s) address")

    def _load(self) -> Api:
        key = self._key or _PLACEHOLDER_KEY
        with _IMPORTING:
            if self._provider.api == "messages":
                from bcrew_adapters.llm.messages_api import MessagesApi

                return MessagesApi(key, self._url)
            from bcrew_adapters.llm.chat_api import ChatApi

            return ChatApi(key, self._url)
