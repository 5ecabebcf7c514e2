"""Downloads what a link leads to, if it is on the public internet.

Each hop of a redirect is a request of its own. Its host is looked up once, every address of it is
checked, and the connection is made to those addresses, so a second lookup cannot lead elsewhere.
A proxy looks the host up again, and there the check can only come first. No request carries a
token, a cookie or a login.
"""

import asyncio
import re
import socket
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import ClientError, ClientResponse, ClientSession, DummyCookieJar
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from bcrew_adapters.chat.download import read_up_to
from bcrew_adapters.network import NetworkConnector, goes_by_proxy
from bcrew_adapters.urls import host_entry
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.links import link_name
from bcrew_engine.text import one_line

Address = IPv4Address | IPv6Address

TIMEOUT_S = 15
_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; BrainstormCrew)",
    "Accept": "text/html,*/*;q=0.8",
}
_NAME = re.compile(r"(?:[a-z0-9_-]+\.)*(?!(?:\d+|0x[0-9a-f]*)\.?$)[a-z0-9_-]+\.?")
"""It does not end in a number. Such as `127.1` or `0x7f000001` is an address to some programs."""
_IPV6_INTERNET = ip_network("2000::/3")
_IPV4_INSIDE = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
_ISATAP = (b"\0\0\x5e\xfe", b"\2\0\x5e\xfe")
_NOT_PUBLIC = (
    ip_network("192.0.0.0/24"),  # `is_global` knows all of it only in later Python versions.
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("168.63.129.16/32"),  # Azure's host, as its virtual machines see it
    ip_network("2001::/23"),  # Teredo, among others
    ip_network("2002::/16"),  # 6to4
    ip_network("3fff::/20"),  # for documentation
)


@dataclass(frozen=True)
class Download:
    data: bytes
    media_type: str
    """The whole `Content-Type`, with its charset."""


async def fetch(link: str, max_bytes: int, private_hosts: Collection[str] = ()) -> Download:
    """Each of `private_hosts` is as `host_entry` spells it. `max_bytes` counts unpacked bytes."""
    name = link_name(link)
    try:
        async with asyncio.timeout(TIMEOUT_S):
            url = URL(link)
            for _ in range(_MOST_REDIRECTS + 1):
                found = await _get(name, url, max_bytes, private_hosts)
                if isinstance(found, Download):
                    return found
                url = found
    except TimeoutError:
        raise Unavailable("links.slow", link=name, seconds=TIMEOUT_S) from None
    except ValueError:
        raise BadInput("links.bad_address", link=name) from None
    raise Unavailable("links.redirects", link=name, limit=_MOST_REDIRECTS)


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        inside = IPv4Address(address.packed[-4:])
        if any(address in network for network in _IPV4_INSIDE):
            return is_public(inside)
        is_tunnel = address.packed[8:12] in _ISATAP
        if address not in _IPV6_INTERNET or (is_tunnel and not is_public(inside)):
            return False
    special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not special


async def look_up(host: str) -> list[Address]:
    ask = partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    found = await asyncio.get_running_loop().run_in_executor(_lookup_threads(), ask)
    return [ip_address(it[4][0]) for it in found]


@cache
def _lookup_threads() -> ThreadPoolExecutor:
    """A lookup cannot be cancelled, so slow ones must not fill the threads that debates need."""
    return ThreadPoolExecutor(32, "lookup")


async def _get(
    name: str, url: URL, max_bytes: int, private_hosts: Collection[str]
) -> Download | URL:
    """Return the download, or where it has moved to."""
    host = _host(name, url)
    may_be_private = any(host_entry(host, port) in private_hosts for port in (None, url.port))
    resolver = None
    if not (may_be_private and goes_by_proxy(url)):  # Only the proxy may know such a name.
        try:
            addresses = await look_up(host)
        except OSError:
            raise Unavailable("links.no_host", link=name, host=one_line(host, 100)) from None
        if not may_be_private and not all(map(is_public, addresses)):
            raise BadInput("links.private", link=name, host=one_line(host, 100))
        resolver = None if goes_by_proxy(url) else _Checked(addresses)
    connector = NetworkConnector(resolver)
    try:
        async with (
            ClientSession(connector=connector, cookie_jar=DummyCookieJar()) as session,
            session.get(url, headers=_HEADERS, allow_redirects=False) as response,
        ):
            if response.status in _REDIRECTS and "Location" in response.headers:
                return url.join(URL(response.headers["Location"]))
            return await _download(name, response, max_bytes)
    except ClientError:
        raise _failure(name, host, connector.fault) from None


def _host(name: str, url: URL) -> str:
    """Raises `ValueError` unless it is a plain name, or an address in its usual spelling."""
    host = url.raw_host or ""
    if url.scheme not in ("http", "https") or not url.port or "%" in host:
        raise ValueError
    if url.raw_user is not None or url.raw_password is not None:
        raise BadInput("links.has_login", link=name)
    return host if _NAME.fullmatch(host) else str(ip_address(host))


async def _download(name: str, response: ClientResponse, max_bytes: int) -> Download:
    if response.status in (401, 403):
        raise Unavailable("links.forbidden", link=name, status=response.status)
    if response.status not in (200, 203):
        raise Unavailable("links.status", link=name, status=response.status)
    too_big = BadInput("links.too_big", link=name, limit=max_bytes // 2**20)
    if (response.content_length or 0) > max_bytes:
        raise too_big
    if len(data := await read_up_to(response, max_bytes + 1)) > max_bytes:
        raise too_big
    return Download(data, response.headers.get("Content-Type") or "application/octet-stream")


def _failure(name: str, host: str, fault: BcrewError | None) -> Unavailable:
    if not fault:
        return Unavailable("links.no_answer", link=name)
    code = "file_certificate" if fault.code == "network.certificate" else "file_proxy"
    return Unavailable(f"network.{code}", file=name, host=one_line(host, 100))


@dataclass(frozen=True)
class _Checked(AbstractResolver):
    """Answers with the addresses that were checked, and asks nobody."""

    addresses: Sequence[Address]

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=str(it),
                port=port,
                family=socket.AF_INET if it.version == 4 else socket.AF_INET6,
                proto=0,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for it in self.addresses
        ]

    async def close(self) -> None:
        pass
