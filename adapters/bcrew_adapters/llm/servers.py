"""Where a provider's requests go and what they carry, worked out from the user's settings.

The SDKs would read the environment by themselves and send what they find to any address. So every
address, key and header is decided here, for one provider, and handed to the SDK.
"""

import asyncio
import re
import threading
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from bcrew_adapters.llm.catalog import PROVIDERS, Access, base_url
from bcrew_adapters.llm.errors import RequestError, redact
from bcrew_adapters.urls import is_url
from bcrew_engine.text import one_line
from bcrew_engine.types import Fault

if TYPE_CHECKING:
    from bcrew_adapters.llm.client import Client

# Some servers that check no key still refuse a request without one.
_PLACEHOLDER_KEY = "no-key"
_HEADER_OF_SETTING = {
    "OPENAI_ORG_ID": "OpenAI-Organization",
    "OPENAI_PROJECT_ID": "OpenAI-Project",
    "ANTHROPIC_WORKSPACE_ID": "anthropic-workspace-id",
}
# A region becomes part of a host's name, so it must not be able to name another host.
_REGIONS = {"AWS_REGION": r"[a-z]+(-[a-z]+)+-\d+", "CLOUD_ML_REGION": r"[a-z0-9-]+"}
_SECRET_SETTINGS = ("_TOKEN", "_KEY", "_KEY_ID")
_CLOUD_LIBRARY = {"bedrock": "boto3", "vertex": "google.auth"}
# Two threads that import one package at once can see it half made.
_IMPORTING = threading.Lock()


@dataclass(frozen=True, repr=False)
class Server:
    """Everything that an SDK's client is made from."""

    provider: str
    base_url: str
    """With no login and no query. Empty if the SDK works it out from a region."""
    query: Mapping[str, str]
    key: str | None
    """None if the SDK signs in by itself, as with a cloud's credentials."""
    headers: Mapping[str, str]
    settings: Mapping[str, str]
    extra_body: Mapping[str, object]


class Connection:
    """One provider's client, which all of its models share. The SDK is imported on first use."""

    def __init__(
        self, provider: str, access: Access, *, extra_body: Mapping[str, object] | None = None
    ) -> None:
        self._name = provider
        self._provider = PROVIDERS[provider]
        self._access = access
        self._extra_body = extra_body or {}
        self._key_setting, self._key = self._provider.key_setting, (access.api_key or "").strip()
        if not self._key and (token := access.extras.get(self._provider.token_setting)):
            self._key_setting, self._key = self._provider.token_setting, token
        self._url = base_url(provider, access)
        self._client: Client | None = None
        self._opening = asyncio.Lock()

    @property
    def official(self) -> bool:
        """Whether calls go to the provider's own address."""
        return self._url == self._provider.base_url

    async def open(self) -> "Client":
        """Raises `RequestError` if the settings cannot work. Nothing is sent."""
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(_load_client, self._server())
            return self._client

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    def fault(self, error: RequestError, model: str) -> Fault:
        """`error` with no secret in it, and with the setting that the user should check."""
        cause, message, setting = error.cause, error.message, self._key_setting
        if cause == "unreachable" and not message:
            host = urlsplit(self._url).netloc.rpartition("@")[2] or self._name
            message = f"the connection to {host} failed"
        elif cause == "bad_key" and self._sdk_signs_in:
            cause = "no_login"
        elif cause == "bad_key" and setting and not self._key:
            cause = "no_key"
        elif cause == "unknown_model" and self._name == "ollama" and error.status == 404:
            cause = "not_pulled"
        elif cause in ("bad_address", "untrusted_address"):
            setting = self._provider.url_setting
        detail = one_line(redact(one_line(message, 2_000), self._secrets()), 200)
        return Fault(cause=cause, model=model, detail=detail, key_setting=error.setting or setting)

    @property
    def _sdk_signs_in(self) -> bool:
        logins = {"ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"} & self._access.extras.keys()
        return not self._key and bool(logins or self._name in _CLOUD_LIBRARY)

    def _server(self) -> Server:
        self._check()
        url, headers = urlsplit(self._url), self._headers()
        if login := _basic_login(url):
            headers["authorization"] = f"Basic {login}"
        return Server(
            provider=self._name,
            base_url=self._url and f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}",
            query=dict(parse_qsl(url.query)),
            key=None if self._sdk_signs_in else self._key or _PLACEHOLDER_KEY,
            headers=headers,
            settings=self._access.extras,
            extra_body=self._extra_body,
        )

    def _check(self) -> None:
        extras = self._access.extras
        if self._access.bad_setting:
            raise RequestError("bad_setting", setting=self._access.bad_setting)
        if self._name == "azure" and not self._url:
            raise RequestError("bad_setting", setting=self._provider.url_setting)
        if self._sdk_signs_in:
            has_own_keys = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} <= extras.keys()
            if self._access.untrusted_url and not has_own_keys:
                raise RequestError("untrusted_address")
        elif self._key_setting and not self._key and (self.official or self._provider.cloud):
            raise RequestError("no_key")
        if not _can_be_sent(self._key):
            raise RequestError("bad_key", "the key has a character that cannot be sent")
        if self._url and not (is_url(self._url, "http") and self._url.isprintable()):
            raise RequestError("bad_address", "it is not an http(s) address")
        for setting, pattern in _REGIONS.items():
            if setting in extras and not re.fullmatch(pattern, extras[setting]):
                raise RequestError("bad_setting", setting=setting)

    def _headers(self) -> dict[str, str]:
        """Their names are in lower case."""
        headers = {}
        if self._name == "azure" and self._key_setting == self._provider.key_setting:
            headers["api-key"] = self._key
        elif not self._sdk_signs_in:
            headers["authorization"] = f"Bearer {self._key or _PLACEHOLDER_KEY}"
        for setting, text in self._access.extras.items():
            for name, value in _headers_in(setting, text).items():
                valid_name = re.fullmatch(r"[\w.-]+", name, re.ASCII) and name.lower() != "host"
                if not (valid_name and _can_be_sent(value)):
                    raise RequestError("bad_setting", setting=setting)
                headers[name.lower()] = value
        return headers

    def _secrets(self) -> list[str]:
        secrets = [self._key]
        if is_url(self._url, "http"):
            url = urlsplit(self._url)
            # Some gateways take their key in the query, and many servers echo a path they lack.
            values = [value for name, value in parse_qsl(url.query) if name != "api-version"]
            secrets += [it for it in values if len(it) >= 8]
            secrets += [_basic_login(url), unquote(url.password or "")]
        for setting, text in self._access.extras.items():
            if setting.endswith(_SECRET_SETTINGS):
                secrets.append(text)
            elif setting.endswith("_HEADERS"):
                secrets += re.findall(r"\S{8,}", " ".join(parse_headers(text).values()))
        return secrets


def parse_headers(text: str) -> dict[str, str]:
    """Read one `Name: value` from each line, as the SDKs do."""
    lines = (line.partition(":") for line in text.split("\n"))
    return {name.strip(): value.strip() for name, colon, value in lines if colon}


def _headers_in(setting: str, text: str) -> dict[str, str]:
    if setting.endswith("_HEADERS"):
        return parse_headers(text)
    return {_HEADER_OF_SETTING[setting]: text} if setting in _HEADER_OF_SETTING else {}


def _basic_login(url: SplitResult) -> str:
    """The address's `user:password@` as HTTP sends it, or "" if it has none."""
    if not (url.username or url.password):
        return ""
    login = unquote(f"{url.username or ''}:{url.password or ''}")
    return b64encode(login.encode(errors="replace")).decode()


def _can_be_sent(header_value: str) -> bool:
    return header_value.isascii() and header_value.isprintable()


def _load_client(server: Server) -> "Client":
    with _IMPORTING:
        if (library := _CLOUD_LIBRARY.get(server.provider)) and not _is_installed(library):
            raise RequestError("no_package", f"uv tool install '.[{server.provider}]'")
        if PROVIDERS[server.provider].api == "messages":
            from bcrew_adapters.llm.anthropic import AnthropicClient

            return AnthropicClient(server)
        from bcrew_adapters.llm.openai import OpenAIClient

        return OpenAIClient(server)


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
