"""The way out to Slack, Discord and their files: which proxy, and which certificates.

Each SDK has its own idea of both, so they are all given a `NetworkConnector`, which decides for
each request. It reads the same variables, and trusts the same authorities, as the models' client.
"""

import os
import ssl
import time
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from aiohttp.abc import AbstractResolver
from aiohttp.connector import Connection
from yarl import URL

from bcrew_adapters.findings import Finding, failure
from bcrew_adapters.urls import is_url
from bcrew_engine.errors import BadInput, Unavailable

_CERTIFICATE_SETTINGS = ("SSL_CERT_FILE", "SSL_CERT_DIR")
# Slack's SDK has always fallen back on HTTP_PROXY, so set-ups rely on that.
_PROXY_KINDS = {True: ("https", "all", "http"), False: ("http", "all")}
_RECENT_S = 60
_SUMMARIES = {
    "network.certificate": "certificate not trusted",
    "network.proxy_down": "proxy not answering",
    "network.proxy_refused": "refused by the proxy",
}


class NetworkConnector(aiohttp.TCPConnector):
    """Raises `BadInput` if the proxy's or the certificates' setting cannot be used."""

    def __init__(self, resolver: AbstractResolver | None = None) -> None:
        self._proxies = {secure: _proxy(secure=secure) for secure in (True, False)}
        self.fault: Unavailable | None = None
        """Set if a proxy or a certificate stopped the latest attempt to connect."""
        self._failed_at = 0.0
        super().__init__(ssl=_certificates(), limit=0, resolver=resolver)

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        proxy = self._proxies[req.is_ssl()]
        req.update_proxy(proxy if proxy and not _is_exempt(req.url) else None, None, None)
        try:
            connection = await super().connect(req, *args, **kwargs)
        except aiohttp.ClientError as error:
            self.fault, self._failed_at = network_fault(error), time.monotonic()
            raise
        self.fault = None
        return connection

    def problem(self, *, connected: bool) -> str | None:
        """`fault` in a few words. An idle bot may not try again, so while connected it lapses."""
        lapsed = connected and time.monotonic() - self._failed_at > _RECENT_S
        return _SUMMARIES[self.fault.code] if self.fault and not lapsed else None


def goes_by_proxy(url: URL) -> bool:
    return bool(_proxy(secure=url.scheme == "https")) and not _is_exempt(url)


def network_fault(error: BaseException) -> Unavailable | None:
    """Name the cause if it is a proxy or a certificate. A proxy's address may hold a password."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "")
            return Unavailable("network.certificate", host=error.host, detail=reason.rstrip("."))
        case aiohttp.ClientProxyConnectionError():
            return Unavailable("network.proxy_down")
        case aiohttp.ClientHttpProxyError():
            host = error.request_info.url.host
            return Unavailable("network.proxy_refused", host=host, status=error.status)
    return None


def check_network() -> list[Finding]:
    """Say which proxy and certificates are in use, unless there is nothing special about them."""
    found = []
    try:
        if proxy := _proxy(secure=True):
            found.append(Finding("ok", "network.proxy", {"proxy": f"{proxy.host}:{proxy.port}"}))
    except BadInput as error:
        found.append(failure(error))
    try:
        _certificates()
        if name := next(filter(os.environ.get, _CERTIFICATE_SETTINGS), None):
            found.append(Finding("ok", "network.certificates", {"setting": name}))
    except BadInput as error:
        found.append(failure(error))
    return found


def _proxy(*, secure: bool) -> URL | None:
    proxies = getproxies()
    for kind in filter(proxies.get, _PROXY_KINDS[secure]):
        address = proxies[kind].strip()
        address = address if "://" in address else f"http://{address}"
        if is_url(address, "http"):
            with suppress(ValueError):
                return URL(address)
        if kind != "all":  # A desktop often sets ALL_PROXY to a SOCKS proxy for other programs.
            raise BadInput("network.bad_proxy", setting=f"{kind.upper()}_PROXY")
    return None


def _is_exempt(url: URL) -> bool:
    """Whether NO_PROXY covers `url`. urllib knows neither networks nor `*.example.com`."""
    host = url.raw_host or ""
    for entry in map(str.strip, getproxies().get("no", "").lower().split(",")):
        if entry.startswith("*") and host.endswith(entry[1:]):
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return True
    return bool(proxy_bypass(f"{host}:{url.port}"))


def _certificates() -> ssl.SSLContext:
    try:
        return _load_certificates(*map(os.environ.get, _CERTIFICATE_SETTINGS))
    except OSError:
        raise BadInput("network.bad_certificates") from None


@cache
def _load_certificates(*_settings: str | None) -> ssl.SSLContext:
    """The system's store, unless a setting replaces it. Loading is slow, so it is done once."""
    return httpx2.create_ssl_context()
